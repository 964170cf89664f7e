"""Reliability diagrams and confusion matrices of the entries of a leaderboard."""

from __future__ import annotations

from msgspec import Struct

from cdsc_bench.analysis.entry_set import EntrySet
from cdsc_bench.analysis.leaderboard_row import LeaderboardRow
from cdsc_bench.analysis.report import Report
from cdsc_bench.data.suite import Task
from cdsc_bench.numerics import Array, np
from cdsc_bench.system.formatting import format_count

BIN_COUNT = 15


class ReliabilityBin(Struct, frozen=True):
    """The predictions whose confidence, the predicted class's probability, is in (low, high]."""

    low: float
    high: float
    count: int
    confidence: float
    """Their mean confidence."""
    accuracy: float


class ReliabilityDiagram(Struct, frozen=True):
    """An entry's accuracy as a function of its confidence."""

    entry: str
    title: str
    task: str | None
    """None for all tasks together."""
    confidence: float
    """The mean confidence. The entry is overconfident if it exceeds `accuracy`."""
    accuracy: float
    bins: list[ReliabilityBin]
    """The non-empty ones of 15 bins of equal width, over all seeds that have probabilities."""


class ConfusionMatrix(Struct, frozen=True):
    """An entry's predictions on one task, by true and predicted class."""

    entry: str
    title: str
    task: str
    classes: tuple[str, ...]
    seeds: int
    counts: list[list[int]]
    """A row per true class and a column per predicted class, summed over `seeds` seeds."""


class Reliability(Report, Struct, frozen=True):
    """The reliability diagrams of a leaderboard's entries. `render` and `save_figure` take it."""

    suite: str
    diagrams: list[ReliabilityDiagram]
    omitted: list[str]
    """The titles of the entries that have no probabilities."""

    def __repr__(self) -> str:
        return f"<Reliability on {self.suite}: {format_count(len(self.diagrams), 'diagram')}>"


class Confusion(Report, Struct, frozen=True):
    """The confusion matrices of a leaderboard's entries. `render` and `save_figure` take it."""

    suite: str
    matrices: list[ConfusionMatrix]

    def __repr__(self) -> str:
        return f"<Confusion on {self.suite}: {len(self.matrices)} by entry and task>"


def build_reliability_diagram(
    entry_set: EntrySet, row: LeaderboardRow, task: Task | None = None
) -> ReliabilityDiagram | None:
    """Bin the predictions of an entry by their confidence.

    Args:
        entry_set: The set that contains the entry.
        row: The entry's row.
        task: One of the entry's tasks, or None to pool all of them.

    Returns:
        The diagram, or None if the entry has no probabilities.

    Raises:
        InputError: The label index is missing, or the probabilities are corrupt.
    """
    results, calculator = entry_set.summaries[row.label].results, entry_set.require_calculator()
    totals = np.zeros((3, BIN_COUNT))
    for pooled_task in [task] if task else results:
        labels = calculator.get_ground_truth(pooled_task).labels
        task_totals = [
            _sum_by_bin(probabilities, result.predictions.unpack(), labels)
            for result in results[pooled_task].values()
            if (probabilities := result.unpack_probabilities()) is not None
        ]
        if not task_totals:
            return None
        totals += np.sum(task_totals, axis=0)
    bins = [
        ReliabilityBin(
            low=index / BIN_COUNT,
            high=(index + 1) / BIN_COUNT,
            count=int(count),
            confidence=confidence_sum / count,
            accuracy=correct_count / count,
        )
        for index, (count, confidence_sum, correct_count) in enumerate(totals.T.tolist())
        if count
    ]
    count, confidence_sum, correct_count = totals.sum(axis=1).tolist()
    return ReliabilityDiagram(
        entry=row.label,
        title=row.title,
        task=task.name if task else None,
        confidence=confidence_sum / count,
        accuracy=correct_count / count,
        bins=bins,
    )


def build_confusion_matrix(entry_set: EntrySet, row: LeaderboardRow, task: Task) -> ConfusionMatrix:
    """Count the predictions of an entry on one task.

    Args:
        entry_set: The set that contains the entry.
        row: The entry's row.
        task: One of the entry's tasks.

    Returns:
        The counts over all seeds.

    Raises:
        InputError: The label index is missing.
    """
    results = entry_set.summaries[row.label].results[task].values()
    truth = entry_set.require_calculator().get_ground_truth(task)
    class_count = len(truth.classes)
    cells = [truth.labels * class_count + result.predictions.unpack() for result in results]
    counts = np.bincount(np.concatenate(cells), minlength=class_count**2).reshape(-1, class_count)
    return ConfusionMatrix(
        row.label, row.title, task.name, truth.classes, len(results), counts.tolist()
    )


def _sum_by_bin(probabilities: Array, predicted: Array, labels: Array) -> Array:
    """Return each bin's number of predictions, sum of confidences and number of correct ones."""
    confidences = probabilities[np.arange(len(predicted)), predicted]
    indices = np.ceil(confidences * BIN_COUNT).astype(np.intp).clip(1, BIN_COUNT) - 1
    weights = None, confidences, predicted == labels
    return np.array([np.bincount(indices, weight, BIN_COUNT) for weight in weights])
