"""Score predictions against the ground truth."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from msgspec import Struct

from cdsc_bench.contracts.metric import Metric, Predictions
from cdsc_bench.data.corpus import LabelIndex
from cdsc_bench.data.protocol import Protocol
from cdsc_bench.data.suite import Task
from cdsc_bench.errors import InputError, format_exception
from cdsc_bench.numerics import Array, np
from cdsc_bench.registry.discovery import Registry

EXACT_MATCH_VERSION = 1
"""The scoring version in which only identical texts are duplicates."""
SCORING_VERSION = 2
"""The current version: texts that differ in case, whitespace or punctuation are duplicates too."""
METRIC_TOLERANCE = 0.001
"""The maximum difference between a stored metric and its value on the quantized probabilities."""


def get_scoring_version(label_index: LabelIndex) -> int:
    """Return the latest scoring version that `label_index` supports."""
    return EXACT_MATCH_VERSION if label_index.text_group is None else SCORING_VERSION


class Scores(Struct, frozen=True):
    """The value of each metric, as a fraction."""

    accuracy: float
    clean_accuracy: float | None
    """Accuracy on the distinct target texts that are not in the source. None if there are none."""
    macro_f1: float


def average_scores(scores: Sequence[Scores]) -> Scores:
    """Return the mean of each metric over `scores`, ignoring undefined values."""
    clean_accuracies = [item.clean_accuracy for item in scores if item.clean_accuracy is not None]
    return Scores(
        fmean([item.accuracy for item in scores]),
        fmean(clean_accuracies) if clean_accuracies else None,
        fmean([item.macro_f1 for item in scores]),
    )


@dataclass(frozen=True, eq=False)
class GroundTruth:
    """The labels of one task's scored documents, in the order of its predictions."""

    classes: tuple[str, ...]
    """The classes of the source. Predictions and `labels` are indices into them."""
    labels: Array
    text_ids: Array
    """The corpus-wide id of each document's text."""
    group_ids: Array
    """Like `text_ids`, but equal for texts that differ only in case, whitespace or punctuation."""
    clean_weights: Array
    """0 for a text that is in the source, and otherwise 1 / the number of its duplicates."""
    scoring_version: int
    """The definition of a duplicate that `group_ids` and `clean_weights` use."""

    @classmethod
    def from_task(cls, label_index: LabelIndex, protocol: Protocol, task: Task) -> GroundTruth:
        """Look up in `label_index` the documents that `protocol` scores for `task`."""
        source_rows = label_index.get_row_indices(task.source)
        target_rows = protocol.get_target_rows(label_index, task)
        class_ids = np.unique(label_index.label[source_rows])
        group_ids = label_index.get_group_ids(target_rows)
        is_in_source = np.isin(group_ids, label_index.get_group_ids(source_rows))
        return cls(
            classes=tuple(label_index.classes[class_id] for class_id in class_ids),
            labels=np.searchsorted(class_ids, label_index.label[target_rows]),
            text_ids=label_index.text[target_rows],
            group_ids=group_ids,
            clean_weights=np.where(is_in_source, 0, 1 / np.bincount(group_ids)[group_ids]),
            scoring_version=get_scoring_version(label_index),
        )

    def build_predictions(
        self, predicted: Array, probabilities: Array | None = None
    ) -> Predictions:
        """Return the input of a metric, as read-only views that it cannot corrupt."""
        if probabilities is None:
            probabilities = np.empty((len(self.labels), 0))
        arrays = self.labels, predicted, probabilities, self.clean_weights
        views = [array.view() for array in arrays]
        for view in views:
            view.flags.writeable = False
        return Predictions(self.classes, *views)

    def compute_scores(self, predicted: Array) -> Scores:
        """Return the scores of `predicted`, which has one class index per document."""
        is_correct = predicted == self.labels
        class_count, clean_weight = len(self.classes), self.clean_weights.sum()
        true_positives = np.bincount(self.labels[is_correct], minlength=class_count)
        f1_denominators = np.bincount(self.labels, minlength=class_count)
        f1_denominators += np.bincount(predicted, minlength=class_count)
        is_present = f1_denominators > 0
        return Scores(
            float(is_correct.mean()),
            float(self.clean_weights[is_correct].sum() / clean_weight) if clean_weight else None,
            float(np.mean(2 * true_positives[is_present] / f1_denominators[is_present])),
        )


def list_stored_metrics(registry: Registry) -> list[type[Metric]]:
    """Return the metrics whose values are part of a result, in the order of their registration."""
    return [
        metric
        for registrations in registry.metrics.registrations.values()
        for metric in registrations.values()
        if metric.is_stored
    ]


def get_stored_metrics(registry: Registry) -> list[Metric]:
    """Return the metrics whose exact values a result stores beside its probabilities."""
    return [metric() for metric in list_stored_metrics(registry) if metric.uses_probabilities]


def compute_metric(metric: Metric, predictions: Predictions) -> float | None:
    """Return the value of `metric` on one task, or None if it is undefined there.

    Raises:
        InputError: `metric.compute` raises, or returns something other than a number or None.
    """
    try:
        output = metric.compute(predictions)
        value = math.nan if output is None else float(output)
    except Exception as error:
        hint = ""
        if not metric.uses_probabilities:
            hint = " If it reads probabilities, set uses_probabilities = True."
        raise InputError(
            f"The metric {metric.name!r} failed: {format_exception(error)}{hint}"
        ) from error
    return value if math.isfinite(value) else None


def is_same_value(left: float | None, right: float | None, tolerance: float) -> bool:
    """Return whether two metric values are both undefined, or differ by at most `tolerance`."""
    if left is None or right is None:
        return left is right
    return abs(left - right) <= tolerance
