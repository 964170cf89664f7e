"""Cross-fitted pseudo-labelling, for any features and any classifier.

Each round selects the target's most confident predictions as pseudo-labels, and scores every row
again with a fit that excludes the row's fold. A wrong pseudo-label then cannot reinforce itself.

Pseudo-labels are arrays of shape (rows, classes), in which a row is one-hot, or zero if it is not
selected. The rows must be distinct texts, or a duplicate would leak into another fold.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable

from cdsc_bench.numerics import Array, np

type OutOfFoldScorer = Callable[[Array, Array], Array]
"""Maps pseudo-labels and each row's fold index to scores. A row's scores come from a fit without
the pseudo-labels of its fold."""


def cross_fit_scores(
    scores: Array,
    select_labels: Callable[[Array, float], Array],
    score_out_of_fold: OutOfFoldScorer,
    *,
    fractions: Iterable[float],
    fold_count: int,
    rng: np.random.Generator,
    momentum: float = 0.0,
) -> Array:
    """Run the rounds of pseudo-labelling.

    Args:
        scores: A source-only classifier's scores of the target, of shape (rows, classes).
        select_labels: Maps scores and a fraction of the rows to pseudo-labels.
        score_out_of_fold: Refits the classifier once for each fold.
        fractions: The fraction of the rows to pseudo-label, for each round.
        fold_count: The number of folds, which are drawn again in each round.
        rng: The generator that draws the folds.
        momentum: The weight of the previous round's scores in the new ones.

    Returns:
        The out-of-fold scores after the last round.
    """
    for fraction in fractions:
        folds = rng.permutation(len(scores)) % fold_count
        new_scores = score_out_of_fold(select_labels(scores, fraction), folds)
        scores = momentum * scores + (1 - momentum) * new_scores
    return scores


def score_folds_separately(fit_predict: Callable[[Array, Array], Array]) -> OutOfFoldScorer:
    """Build a scorer from a function that fits one fold.

    Args:
        fit_predict: Takes pseudo-labels, which are zero in the held-out fold, and that fold's
            boolean mask. Returns the scores of the fold's rows.

    Returns:
        The `score_out_of_fold` argument of `cross_fit_scores`.
    """

    def score_out_of_fold(pseudo_labels: Array, folds: Array) -> Array:
        scores = np.empty(pseudo_labels.shape)
        for fold in np.unique(folds):
            is_held_out = folds == fold
            visible_labels = np.where(is_held_out[:, None], 0, pseudo_labels)
            scores[is_held_out] = fit_predict(visible_labels, is_held_out)
        return scores

    return score_out_of_fold


def select_most_confident(probabilities: Array, fraction: float) -> Array:
    """Pseudo-label the most confident rows of each predicted class. No class prior is needed.

    Args:
        probabilities: Class probabilities, of shape (rows, classes).
        fraction: The fraction of each predicted class to select, rounded up.

    Returns:
        The pseudo-labels.
    """
    predictions = probabilities.argmax(axis=1)
    pseudo_labels = np.zeros(probabilities.shape)
    for class_index in np.unique(predictions):
        rows = np.flatnonzero(predictions == class_index)
        ranked_rows = rows[np.argsort(-probabilities[rows, class_index], kind="stable")]
        pseudo_labels[ranked_rows[: int(np.ceil(fraction * len(rows)))], class_index] = 1
    return pseudo_labels
