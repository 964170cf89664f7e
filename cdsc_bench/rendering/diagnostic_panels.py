"""The figures of reliability diagrams and confusion matrices."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from cdsc_bench.analysis.diagnostics import Confusion, Reliability, ReliabilityDiagram
from cdsc_bench.errors import InputError
from cdsc_bench.rendering.panels import COLORS, HeatmapPanel, Panel, Series

MAX_PANEL_COUNT = 30
MAX_ENTRY_COUNT = len(COLORS) - 1
"""One color is that of the diagonal."""
MAX_CLASS_COUNT = 30
CONFIDENCE_LABEL = "Confidence (%)"


def build_reliability_panels(report: Reliability) -> list[Panel]:
    """Plot accuracy against confidence, in one panel per task.

    A single panel is followed by the distribution of the confidence.

    Raises:
        InputError: `report` has too many entries or tasks for one figure.
    """
    diagrams_by_task = defaultdict(list)
    for diagram in report.diagrams:
        diagrams_by_task[diagram.task].append(diagram)
    _validate_count(len({item.entry for item in report.diagrams}), MAX_ENTRY_COUNT, "entries")
    _validate_count(len(diagrams_by_task), MAX_PANEL_COUNT, "panels")
    panels = [_build_accuracy_panel(task, items) for task, items in diagrams_by_task.items()]
    if len(panels) == 1:
        panels.append(_build_distribution_panel(report.diagrams))
    return panels


def build_confusion_panels(report: Confusion) -> list[Panel]:
    """Draw each matrix, shaded by the fraction of its true class.

    Raises:
        InputError: `report` has too many matrices or classes for one figure.
    """
    _validate_count(len(report.matrices), MAX_PANEL_COUNT, "panels")
    if (class_count := max(len(matrix.classes) for matrix in report.matrices)) > MAX_CLASS_COUNT:
        raise InputError(
            f"A figure shows at most {MAX_CLASS_COUNT} classes, not {class_count}. "
            "Use --format csv."
        )
    has_several_entries = len({matrix.entry for matrix in report.matrices}) > 1
    return [
        HeatmapPanel(
            title=f"{matrix.title}: {matrix.task}" if has_several_entries else matrix.task,
            x_label="Predicted class",
            y_label="True class",
            series=[],
            tick_labels=matrix.classes,
            counts=matrix.counts,
        )
        for matrix in report.matrices
    ]


def format_confusion_title(report: Confusion) -> str:
    """Return the suite's name, and the entry's title if all matrices are of one entry."""
    titles = {matrix.title for matrix in report.matrices}
    return f"{report.suite}: {titles.pop() if len(titles) == 1 else 'confusion matrices'}"


def _build_accuracy_panel(task: str | None, diagrams: Sequence[ReliabilityDiagram]) -> Panel:
    series = [
        Series(item.title, "line", _list_confidences(item), _list_accuracies(item))
        for item in diagrams
    ]
    diagonal = [100 * min(diagram.bins[0].low for diagram in diagrams), 100]
    series.append(Series("Perfect calibration", "dashed", diagonal, diagonal))
    return Panel(task or "", CONFIDENCE_LABEL, "Accuracy (%)", series)


def _build_distribution_panel(diagrams: Sequence[ReliabilityDiagram]) -> Panel:
    series = []
    for diagram in diagrams:
        total_count = sum(item.count for item in diagram.bins)
        percentages = [100 * item.count / total_count for item in diagram.bins]
        series.append(Series(diagram.title, "line", _list_confidences(diagram), percentages))
    return Panel("", CONFIDENCE_LABEL, "Predictions in the bin (%)", series)


def _list_confidences(diagram: ReliabilityDiagram) -> list[float]:
    return [100 * item.confidence for item in diagram.bins]


def _list_accuracies(diagram: ReliabilityDiagram) -> list[float]:
    return [100 * item.accuracy for item in diagram.bins]


def _validate_count(count: int, max_count: int, plural_noun: str) -> None:
    if count > max_count:
        raise InputError(
            f"A figure shows at most {max_count} {plural_noun}, not {count}. "
            "Select fewer with --entry or --task."
        )
