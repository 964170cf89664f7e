"""The contract of a metric."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import ClassVar

from cdsc_bench.numerics import Array, np


@dataclass(frozen=True, eq=False)
class Predictions:
    """The output of one fit on one task's target, with the true labels. Arrays are read-only.

    Attributes:
        classes: The class names. `labels` and `predicted` are indices into them.
        labels: The true class of each document.
        predicted: The predicted class of each document.
        probabilities: A row per document and a column per class. It has no columns unless the
            metric sets `uses_probabilities`.
        clean_weights: 0 for a text that is in the source, otherwise 1 / the number of its copies.
    """

    classes: tuple[str, ...]
    labels: Array
    predicted: Array
    probabilities: Array
    clean_weights: Array


class Metric(ABC):
    """A score that is computed from stored predictions, so adding one needs no rerun.

    Its interval and paired test come from a bootstrap over texts. `cdsc-bench list` shows the first
    line of a subclass's docstring.
    """

    name: ClassVar[str]
    """The value of `--metric` and `rank_by` that selects this metric."""
    title: ClassVar[str] = ""
    """The heading in tables and figures. The default is `name`."""
    higher_is_better: ClassVar[bool] = True
    """The direction in which entries are ranked."""
    uses_probabilities: ClassVar[bool] = False
    """Whether `compute` reads `probabilities`. An entry without them then has no value."""
    is_percentage: ClassVar[bool] = False
    """Whether tables show the value multiplied by 100."""
    bounds: ClassVar[tuple[float, float]] = (-math.inf, math.inf)
    """The lowest and the highest possible value."""
    is_stored: ClassVar[bool] = False
    """Whether a run stores the exact value, computed before the probabilities are quantized.

    A stored value is never recomputed, so such a metric needs a new name if its definition changes.
    """
    task_metric: ClassVar[str | None] = None
    """The name of a stored metric that has the same value on a single task, if there is one."""

    @abstractmethod
    def compute(self, predictions: Predictions) -> float | None:
        """Score one fit on one task.

        Args:
            predictions: The labels and the predictions of the task's documents, or of a resample.

        Returns:
            The value, or None (or NaN) if the metric is undefined on these documents.
        """

    def aggregate(self, task_scores: Sequence[float]) -> float:
        """Combine the scores of a suite's tasks. The default is their mean.

        Args:
            task_scores: For each task on which the metric is defined, its mean over seeds.

        Returns:
            The score on the suite.
        """
        return fmean(task_scores)


class MeanMetric(Metric):
    """A metric that is a weighted mean over documents, exactly or to first order.

    Its interval and paired test have a closed form, which is faster than the bootstrap and also
    valid on few documents.
    """

    accepts_seed_axis: ClassVar[bool] = False
    """Whether `compute_values` also accepts `predicted` with a row per seed, which is faster.

    Both `predicted` and `labels` may then have any unsigned integer type.
    """

    @abstractmethod
    def compute_values(self, predictions: Predictions) -> Array:
        """Score each document.

        Args:
            predictions: The labels and the predictions of one task's documents.

        Returns:
            One value per document. Their mean under `get_weights` is the metric.
        """

    def get_weights(self, labels: Array, clean_weights: Array) -> Array:
        """Weight the documents of a task. The default is equal weights.

        Args:
            labels: The true class of each document.
            clean_weights: As in `Predictions`.

        Returns:
            One non-negative weight per document. All are 0 if the metric is undefined on the task.
        """
        return np.ones(len(labels))

    def compute_leverage(self, class_counts: Array) -> float:
        """Bound the effect of a single document, for intervals on few documents.

        Args:
            class_counts: The number of the task's documents in each class.

        Returns:
            The largest effect of one document on the metric, relative to its effect on a mean.
        """
        return 1

    def compute(self, predictions: Predictions) -> float | None:
        """Score one fit on one task.

        Args:
            predictions: The labels and the predictions of the task's documents.

        Returns:
            The weighted mean of `compute_values`, or None if all weights are 0.
        """
        weights = self.get_weights(predictions.labels, predictions.clean_weights)
        if not weights.any():
            return None
        return float(np.average(self.compute_values(predictions), weights=weights))
