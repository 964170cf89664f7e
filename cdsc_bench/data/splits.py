"""Grouped splits: every copy of a text is assigned to the same side or fold."""

from __future__ import annotations

import math
from collections.abc import Sequence

from cdsc_bench.numerics import Array, np


def assign_text_ids(texts: Sequence[str]) -> Array:
    """Return an id for each of `texts`, numbering distinct texts from 0 by first occurrence."""
    ids_by_text: dict[str, int] = {}
    return np.array([ids_by_text.setdefault(text, len(ids_by_text)) for text in texts], np.intp)


def assign_folds(text_ids: Array, fold_count: int) -> Array:
    """Return a fold index in `[0, fold_count)` for each of `text_ids`, round-robin by id."""
    folds: Array = np.unique(text_ids, return_inverse=True)[1] % fold_count
    return folds


def select_stratified_holdout(
    texts: Sequence[str], labels: Array, fold_count: int, seed: int
) -> Array:
    """Select one in `fold_count` of each class's distinct texts, with all of their copies.

    Args:
        texts: The text of each row.
        labels: The class index of each row. A text with conflicting labels counts under its last.
        fold_count: The reciprocal of the fraction to hold out.
        seed: The seed of the shuffle.

    Returns:
        A boolean mask of the held-out rows. Every class keeps at least one training text, so the
        mask is all false if no class has two distinct texts.
    """
    text_labels = np.array(list(dict(zip(texts, labels.tolist(), strict=True)).values()))
    shuffled_ids = np.random.default_rng(seed).permutation(len(text_labels))
    is_held_out = np.zeros(len(text_labels), bool)
    for label in np.unique(text_labels):
        class_ids = shuffled_ids[text_labels[shuffled_ids] == label]
        is_held_out[class_ids[1::fold_count]] = True
    mask: Array = is_held_out[assign_text_ids(texts)]
    return mask


def select_random_holdout(texts: Sequence[str], fraction: float, rng: np.random.Generator) -> Array:
    """Select a random fraction of the distinct texts, with all of their copies.

    Args:
        texts: The text of each row.
        fraction: The fraction of distinct texts to hold out, rounded up.
        rng: The generator. One permutation is drawn from it.

    Returns:
        A boolean mask of the held-out rows. At least one text is kept for training, so the mask
        is all false if there are fewer than two distinct texts.
    """
    text_count = len(set(texts))
    holdout_count = min(math.ceil(fraction * text_count), text_count - 1)
    mask: Array = rng.permutation(text_count)[assign_text_ids(texts)] < holdout_count
    return mask
