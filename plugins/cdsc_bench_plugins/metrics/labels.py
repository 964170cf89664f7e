"""Metrics of the predicted class."""

from __future__ import annotations

from collections.abc import Sequence

from cdsc_bench import MeanMetric, Predictions
from cdsc_bench.numerics import Array, np


class Accuracy(MeanMetric):
    """The fraction of documents whose predicted class is correct."""

    name = "accuracy"
    title = "Accuracy"
    bounds = (0, 1)
    is_percentage = is_stored = accepts_seed_axis = True

    def compute_values(self, predictions: Predictions) -> Array:
        is_correct: Array = predictions.predicted == predictions.labels
        return is_correct


class CleanAccuracy(Accuracy):
    """Accuracy on the distinct target texts that are not in the source."""

    name = "clean_accuracy"
    title = "Clean accuracy"

    def get_weights(self, labels: Array, clean_weights: Array) -> Array:
        return clean_weights


class MacroF1(MeanMetric):
    """The mean F1 of the classes that occur in the labels or the predictions.

    A class's F1 is 2 * true positives / (documents labelled as it + documents predicted as it).
    """

    name = "macro_f1"
    title = "Macro-F1"
    bounds = (0, 1)
    is_percentage = is_stored = True

    def compute_values(self, predictions: Predictions) -> Array:
        labels, predicted = predictions.labels, predictions.predicted
        class_count, is_correct = len(predictions.classes), predicted == labels
        denominators = np.bincount(np.concatenate([labels, predicted]), minlength=class_count)
        scales = 1 / np.maximum(denominators, 1)
        f1 = 2 * np.bincount(labels[is_correct], minlength=class_count) * scales
        influence = (np.where(is_correct, 2, 0) - f1[labels]) * scales[labels]
        influence -= (f1 * scales)[predicted]
        values: Array = (f1.sum() + len(labels) * influence) / np.count_nonzero(denominators)
        return values

    def compute_leverage(self, class_counts: Array) -> float:
        return compute_rarest_class_weight(class_counts)


class WorstTaskAccuracy(Accuracy):
    """The lowest accuracy on any task of the suite, after averaging over seeds."""

    name = "worst_task_accuracy"
    title = "Worst-task accuracy"
    task_metric = "accuracy"

    def aggregate(self, task_scores: Sequence[float]) -> float:
        return min(task_scores)


def compute_rarest_class_weight(class_counts: Array) -> float:
    """Return the weight in a macro average of a document of the rarest class, over the mean."""
    return max(float(class_counts.mean() / (class_counts.min() + 1)), 1)
