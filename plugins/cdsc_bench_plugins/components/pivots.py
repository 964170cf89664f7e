"""Select pivots: features that are frequent in both domains and predict the same class in each."""

from __future__ import annotations

from collections.abc import Sequence

from cdsc_bench.numerics import Array, Sparse, np
from cdsc_bench_plugins.components.sparse_features import select_top_k

NEGATORS = frozenset({"cant", "didnt", "doesnt", "dont", "hardly", "isnt", "wasnt", "wont"})
"""Negation words that are missing from scikit-learn's stop words."""
NO_PIVOT = -1


def find_shared_features(x_source: Sparse, x_target: Sparse, threshold: int) -> Array:
    """Find the features that are frequent in both domains.

    Args:
        x_source: Binary features of the source.
        x_target: The same features of the target.
        threshold: The document frequency that a feature must exceed in each domain.

    Returns:
        Column indices, in ascending order.
    """
    return np.flatnonzero(np.minimum(x_source.sum(axis=0), x_target.sum(axis=0)) > threshold)


def compute_weighted_log_likelihood_ratios(x: Sparse, labels: Array, class_count: int) -> Array:
    """Compute p(w|y) log(p(w|y) / p(w|not y)), with add-one smoothing.

    Args:
        x: Binary features, of shape (documents, features).
        labels: Class index of each document.
        class_count: Number of classes.

    Returns:
        An array of shape (features, classes).
    """
    class_counts = x.T @ np.eye(class_count)[labels]
    complement_counts = class_counts.sum(axis=1, keepdims=True) - class_counts
    likelihoods, complement_likelihoods = (
        (counts + 1) / (counts + 1).sum(axis=0) for counts in (class_counts, complement_counts)
    )
    ratios: Array = likelihoods * np.log(likelihoods / complement_likelihoods)
    return ratios


def assign_pivot_classes(
    words: Sequence[str], candidates: Array, scores: Array, fraction: float
) -> Array:
    """Assign each candidate to its highest-scoring class, and keep the top ones of each class.

    Stop words, negators, numbers and punctuation are never pivots.

    Args:
        words: The vocabulary.
        candidates: Indices into `words`.
        scores: An array of shape (words, classes).
        fraction: The fraction of each class's candidates to keep.

    Returns:
        For each word, the index of the class that it is a pivot of, or `NO_PIVOT`.
    """
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    excluded_words = ENGLISH_STOP_WORDS | NEGATORS
    is_eligible = [
        words[index].isalpha() and words[index] not in excluded_words for index in candidates
    ]
    candidates = candidates[np.array(is_eligible, bool)]
    pivot_classes = np.full(len(words), NO_PIVOT)
    for label, class_scores in enumerate(scores.T):
        class_candidates = candidates[scores[candidates].argmax(axis=1) == label]
        pivot_count = int(np.ceil(fraction * len(class_candidates)))
        pivot_classes[select_top_k(class_candidates, class_scores, pivot_count)] = label
    return pivot_classes
