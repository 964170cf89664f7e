"""Look up a pretrained model in the registered model cards."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import PureWindowsPath
from typing import Literal

from cdsc_bench.contracts.model_card import ModelCard
from cdsc_bench.errors import InputError

Contamination = Literal["seen", "unseen", "unknown"]
"""Whether a dataset is in the training data of a pretrained model."""


@dataclass
class ModelCardRegistry:
    """The model cards of all plugins."""

    _cards_by_model: dict[str, list[ModelCard]] = field(default_factory=dict)

    def add_card(self, card: ModelCard) -> None:
        """Register `card`, or raise `InputError` if it is not a `ModelCard`."""
        if not isinstance(card, ModelCard):
            raise InputError(f"{card!r} is not an instance of cdsc_bench.ModelCard.")
        self._cards_by_model.setdefault(card.model, []).append(card)

    def get_title(self, model: str) -> str:
        """Return the declared title of `model`, or else the last component of its name."""
        return "|".join(map(self._get_single_title, _split_sweep(model)))

    def get_training_data(self, model: str) -> str | None:
        """Return the description of the training data of `model`, or None if there is none."""
        cards = (card for name in _split_sweep(model) for card in self._get_cards(name))
        descriptions = dict.fromkeys(card.training_data for card in cards if card.training_data)
        return "; ".join(descriptions) or None

    def get_contamination(self, model: str, dataset: str) -> Contamination:
        """Return whether `dataset` is in the training data of `model`."""
        card_lists = [self._get_cards(name) for name in _split_sweep(model)]
        if any(dataset in card.seen_datasets for cards in card_lists for card in cards):
            return "seen"
        if all(any(dataset in card.unseen_datasets for card in cards) for cards in card_lists):
            return "unseen"
        return "unknown"

    def _get_cards(self, model: str) -> list[ModelCard]:
        return self._cards_by_model.get(model, [])

    def _get_single_title(self, model: str) -> str:
        titles = (card.title for card in self._get_cards(model) if card.title)
        # A Windows path is split at both kinds of slash.
        return next(titles, PureWindowsPath(model).name or model)


def _split_sweep(model: str) -> list[str]:
    """An entry that selects among several models stores their names joined with `|`."""
    return model.split("|")
