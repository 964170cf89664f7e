"""The metadata of a pretrained model. It is shown in reports, and is not part of an identity."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class ModelCard:
    """The display name and the training data of a pretrained model.

    A dataset that no card of the model lists is reported as unknown. Several plugins may each
    register a card for one model, and a dataset is seen if any of them lists it.
    """

    model: str
    """The name that `Method.pretrained` returns."""
    title: str = ""
    """A short name for entry titles, such as `"BERT-base"`."""
    training_data: str = ""
    """A description of the corpora that the model was trained on."""
    seen_datasets: Collection[str] = ()
    """The names of the datasets whose texts or labels are in the training data."""
    unseen_datasets: Collection[str] = ()
    """The names of the datasets that are known not to be in the training data."""

    def __post_init__(self) -> None:
        for name in ("seen_datasets", "unseen_datasets"):
            if isinstance(value := getattr(self, name), str):
                raise TypeError(f"{name}={value!r} must be a list of names, such as [{value!r}].")
