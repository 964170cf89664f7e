"""Metrics of the predicted probabilities."""

from __future__ import annotations

import math
import sys

from cdsc_bench import MeanMetric, Predictions
from cdsc_bench.numerics import Array, np
from cdsc_bench_plugins.metrics.labels import compute_rarest_class_weight

EPSILON = sys.float_info.epsilon
CALIBRATION_BIN_COUNT = 15


class LogLoss(MeanMetric):
    """The mean negative log-probability of the true class, in nats.

    Probabilities are clipped to [2^-52, 1 - 2^-52], so one document costs at most 36.04.
    """

    name = "log_loss"
    title = "Log loss"
    bounds = (0, math.inf)
    higher_is_better = False
    uses_probabilities = is_stored = True

    def compute_values(self, predictions: Predictions) -> Array:
        labels = predictions.labels
        true_probabilities = predictions.probabilities[np.arange(len(labels)), labels]
        losses: Array = -np.log(true_probabilities.clip(EPSILON, 1 - EPSILON))
        return losses


class Brier(MeanMetric):
    """The squared error of the probabilities, summed over classes; halved for two classes."""

    name = "brier"
    title = "Brier"
    bounds = (0, 2)
    higher_is_better = False
    uses_probabilities = is_stored = True

    def compute_values(self, predictions: Predictions) -> Array:
        errors = predictions.probabilities.copy()
        errors[np.arange(len(errors)), predictions.labels] -= 1
        squared_errors: Array = np.einsum("ij,ij->i", errors, errors)
        return squared_errors / 2 if len(predictions.classes) == 2 else squared_errors


class CalibrationError(MeanMetric):
    """Expected calibration error: the mean gap between confidence and accuracy in 15 bins.

    The confidence is the probability of the predicted class. The bins have equal widths, and
    include their upper edges (Guo et al., 2017). A document's value is its own gap, with the sign
    of its bin's.
    """

    name = "ece"
    title = "ECE"
    bounds = (0, 1)
    higher_is_better = False
    uses_probabilities = is_stored = True

    def compute_values(self, predictions: Predictions) -> Array:
        predicted = predictions.predicted
        confidences = predictions.probabilities[np.arange(len(predicted)), predicted]
        bin_indices = np.ceil(confidences * CALIBRATION_BIN_COUNT).astype(np.intp)
        gaps = confidences - (predicted == predictions.labels)
        values: Array = np.sign(np.bincount(bin_indices, gaps))[bin_indices] * gaps
        return values


class Auroc(MeanMetric):
    """The area under the ROC curve; for more than two classes, the one-vs-rest macro average.

    It is the probability that a positive document outranks a negative one, with ties counted as
    one half. A class that the target lacks is excluded. The values per document are the placement
    values of DeLong et al. (1988).
    """

    name = "auroc"
    title = "AUROC"
    bounds = (0, 1)
    uses_probabilities = is_stored = True

    def compute_values(self, predictions: Predictions) -> Array:
        labels, probabilities = predictions.labels, predictions.probabilities
        class_indices = [1] if len(predictions.classes) == 2 else np.unique(labels).tolist()
        values = np.zeros(len(labels))
        for index in class_indices:
            values += _linearize_auroc(probabilities[:, index], labels == index)
        return values / len(class_indices)

    def get_weights(self, labels: Array, clean_weights: Array) -> Array:
        has_several_classes = labels.min() < labels.max()
        return np.full(len(labels), float(has_several_classes))

    def compute_leverage(self, class_counts: Array) -> float:
        return 2 * compute_rarest_class_weight(class_counts[class_counts > 0])


def _linearize_auroc(scores: Array, is_positive: Array) -> Array:
    """Return per-document values with the area as their mean, and its first-order variance."""
    distinct_scores, ranks = np.unique(scores, return_inverse=True)
    positive_counts = np.bincount(ranks, is_positive, len(distinct_scores))
    negative_counts = np.bincount(ranks) - positive_counts
    negatives_below = (negative_counts.cumsum() - negative_counts / 2) / negative_counts.sum()
    positives_above = 1 - (positive_counts.cumsum() - positive_counts / 2) / positive_counts.sum()
    area = (positive_counts * negatives_below).sum() / positive_counts.sum()
    influence = np.where(
        is_positive,
        (negatives_below[ranks] - area) / positive_counts.sum(),
        (positives_above[ranks] - area) / negative_counts.sum(),
    )
    values: Array = area + len(scores) * influence
    return values
