"""Estimate the accuracy on an unlabelled target, with an interval that covers domain shift.

A predicted label's *support* is its mean probability under the two reference models, which are
temperature-scaled on the held-out folds. The estimate is the mean of two estimators on that score:

    average thresholded confidence (Garg et al. 2022)   the fraction of the target above the
                                                        threshold that gives the folds' accuracy
    difference of confidences (Guillory et al. 2021)    the folds' accuracy, plus the difference in
                                                        mean support between target and folds

Its variance pools the errors of estimating each fold from the others with a prior that grows with
the target's fraction of novel words. Sampling error and extrapolation error are added to that. The
constants were chosen on amazon-dev, its label-shifted copies and the 2012 events of crisislex.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median_low

from cdsc_bench.contracts.documents import Documents
from cdsc_bench.models.calibration import Calibration
from cdsc_bench.numerics import Array, np, scipy
from cdsc_bench.training.candidates import HeldOutFold
from cdsc_bench.training.final_fit import FinalFit
from cdsc_bench.training.reference_models import ReferenceScores, compute_reference_scores
from cdsc_bench.training.result import CONFIDENCE_LEVEL

MAX_BLOCK_COUNT = 500
"""Bounds the time when the target is far smaller than the folds, or far larger."""
MIN_PRIOR_STD = 0.02
PRIOR_STD_PER_NOVELTY = 0.3
PRIOR_FOLD_COUNT = 4
"""The weight of the prior, as a number of folds."""
EXTRAPOLATION_STD = 0.5
"""The added standard deviation for a target that has only novel words, if the folds have none."""


@dataclass(frozen=True)
class AccuracyEstimate:
    """An accuracy and the bounds of its interval at `CONFIDENCE_LEVEL`, as fractions."""

    accuracy: float
    interval: tuple[float, float]


@dataclass(frozen=True, eq=False)
class _ScoredFold:
    support: Array
    accuracy: float


def estimate_target_accuracy(fit: FinalFit, folds: Sequence[HeldOutFold]) -> AccuracyEstimate:
    """Estimate the accuracy of `fit` on its target, given the same method's held-out `folds`."""
    block_size = min(len(set(fit.target.texts)), median_low(len(fold.labels) for fold in folds))
    max_count = MAX_BLOCK_COUNT * block_size

    def score_labels(item: FinalFit | HeldOutFold, documents: Documents) -> ReferenceScores:
        predicted = item.probabilities[:max_count].argmax(axis=1)
        sample = documents.take(np.arange(len(predicted)))
        return compute_reference_scores(item.source, sample, predicted, block_size)

    return estimate_accuracy(
        [(score_labels(fold, fold.documents), fold.labels[:max_count]) for fold in folds],
        score_labels(fit, fit.target),
    )


def estimate_accuracy(
    folds: Sequence[tuple[ReferenceScores, Array]], target: ReferenceScores
) -> AccuracyEstimate:
    """Estimate the fraction of `target.predicted` that is correct.

    Args:
        folds: For each held-out fold, its scores and its true class indices.
        target: The scores of the target, under the method that was fitted on all folds.
    """
    calibrations = [
        Calibration.fit([(scores.probabilities[index], labels) for scores, labels in folds])
        for index in range(len(target.probabilities))
    ]
    scored_folds = [
        _ScoredFold(_compute_support(scores, calibrations), np.mean(scores.predicted == labels))
        for scores, labels in folds
    ]
    accuracy = _transfer_accuracy(scored_folds, _compute_support(target, calibrations))

    # The estimate is less reliable if `target.novelty` exceeds that of the folds.
    fold_novelty = fmean(scores.novelty for scores, _ in folds)
    excess_novelty = 0.0
    if target.novelty > fold_novelty:
        excess_novelty = (target.novelty - fold_novelty) / (1 - fold_novelty)
    chance_accuracy = 1 / target.probabilities[0].shape[1]
    accuracy += excess_novelty**2 * (chance_accuracy - accuracy)

    errors = _cross_validate_estimator(scored_folds)
    fold_weight = PRIOR_FOLD_COUNT + len(errors)
    prior_std = max(MIN_PRIOR_STD, PRIOR_STD_PER_NOVELTY * target.novelty)
    variance = (PRIOR_FOLD_COUNT * prior_std**2 + np.square(errors).sum()) / fold_weight
    variance += (EXTRAPOLATION_STD * excess_novelty) ** 2
    variance += _compute_sampling_variance(accuracy, len(target.predicted))
    variance += _compute_sampling_variance(accuracy, sum(len(labels) for _, labels in folds))
    quantile = scipy.special.stdtrit(fold_weight, (1 + CONFIDENCE_LEVEL) / 2)
    margin = float(quantile * np.sqrt(variance))
    return AccuracyEstimate(accuracy, (max(accuracy - margin, 0.0), min(accuracy + margin, 1.0)))


def _compute_support(scores: ReferenceScores, calibrations: Sequence[Calibration]) -> Array:
    probabilities = np.mean(
        list(map(Calibration.apply, calibrations, scores.probabilities)), axis=0
    )
    support: Array = probabilities[np.arange(len(probabilities)), scores.predicted]
    return support


def _transfer_accuracy(folds: Sequence[_ScoredFold], target_support: Array) -> float:
    """Return the mean of the two estimators. All folds have the same weight."""
    accuracy = fmean(fold.accuracy for fold in folds)
    support = np.concatenate([fold.support for fold in folds])
    weights = np.concatenate([np.full(len(fold.support), 1 / len(fold.support)) for fold in folds])
    threshold = np.quantile(support, 1 - accuracy, weights=weights, method="inverted_cdf")
    # The offset is near 0 unless many texts are tied at the threshold.
    offset = accuracy - np.average(support >= threshold, weights=weights)
    threshold_estimate = offset + np.mean(target_support >= threshold)
    shift_estimate = accuracy + target_support.mean() - np.average(support, weights=weights)
    return float(np.clip((threshold_estimate + shift_estimate) / 2, 0, 1))


def _cross_validate_estimator(folds: list[_ScoredFold]) -> list[float]:
    """Return the error of estimating each fold's accuracy from the other folds."""
    if len(folds) < 2:
        return []
    return [
        _transfer_accuracy(folds[:index] + folds[index + 1 :], fold.support) - fold.accuracy
        for index, fold in enumerate(folds)
    ]


def _compute_sampling_variance(accuracy: float, document_count: int) -> float:
    """Return the Agresti-Coull variance of a proportion, which is positive at 0 and 1."""
    adjusted_accuracy = (accuracy * document_count + 2) / (document_count + 4)
    return adjusted_accuracy * (1 - adjusted_accuracy) / (document_count + 4)
