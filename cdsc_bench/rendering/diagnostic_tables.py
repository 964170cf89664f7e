"""Format reliability diagrams and confusion matrices as text tables and records."""

from __future__ import annotations

from msgspec.structs import asdict

from cdsc_bench.analysis.diagnostics import (
    Confusion,
    ConfusionMatrix,
    Reliability,
    ReliabilityDiagram,
)
from cdsc_bench.rendering.text_table import Bold, Column, TextTable
from cdsc_bench.system.formatting import format_percent

MAX_DETAILED_DIAGRAMS = 4
"""With more diagrams than this, their bins appear only in CSV and JSON."""


def build_reliability_tables(report: Reliability) -> list[TextTable]:
    """Return the mean confidence and accuracy of each diagram, followed by the bins of a few."""
    diagrams = report.diagrams
    columns = [
        Column("Entry", [diagram.title for diagram in diagrams], "left"),
        Column("Task", [diagram.task or "" for diagram in diagrams], "left"),
        *_build_gap_columns([(diagram.confidence, diagram.accuracy) for diagram in diagrams]),
    ]
    notes = [
        "Confidence: the mean probability of the predicted class, in percent. "
        "A positive gap means that the entry is overconfident."
    ]
    if report.omitted:
        notes.append(f"Without probabilities: {'; '.join(report.omitted)}.")
    tables = [TextTable(f"{report.suite}: confidence and accuracy", columns, notes)]
    if len(diagrams) <= MAX_DETAILED_DIAGRAMS:
        tables += map(_build_bin_table, diagrams)
    return tables


def build_reliability_records(report: Reliability) -> list[dict[str, object]]:
    """Return one record per diagram and bin."""
    return [
        {"entry": diagram.entry, "task": diagram.task, **asdict(interval)}
        for diagram in report.diagrams
        for interval in diagram.bins
    ]


def build_confusion_tables(report: Confusion) -> list[TextTable]:
    """Return one table per entry and task."""
    return list(map(_build_matrix_table, report.matrices))


def build_confusion_records(report: Confusion) -> list[dict[str, object]]:
    """Return one record per entry, task, true class and predicted class."""
    return [
        {
            "entry": matrix.entry,
            "task": matrix.task,
            "label": label,
            "predicted_label": predicted_label,
            "count": count,
            "seeds": matrix.seeds,
        }
        for matrix in report.matrices
        for label, counts in zip(matrix.classes, matrix.counts, strict=True)
        for predicted_label, count in zip(matrix.classes, counts, strict=True)
    ]


def _build_gap_columns(pairs: list[tuple[float, float]]) -> list[Column]:
    return [
        Column("Confidence", [format_percent(confidence) for confidence, _ in pairs]),
        Column("Accuracy", [format_percent(accuracy) for _, accuracy in pairs]),
        Column(
            "Gap", [format_percent(confidence - accuracy, "+") for confidence, accuracy in pairs]
        ),
    ]


def _build_bin_table(diagram: ReliabilityDiagram) -> TextTable:
    bins = diagram.bins
    columns = [
        Column("Bin", [f"{100 * item.low:.1f} to {100 * item.high:.1f}" for item in bins], "left"),
        Column("Predictions", [f"{item.count:,}" for item in bins]),
        *_build_gap_columns([(item.confidence, item.accuracy) for item in bins]),
    ]
    return TextTable(f"{diagram.title}: {diagram.task or 'all tasks'}", columns)


def _build_matrix_table(matrix: ConfusionMatrix) -> TextTable:
    columns = [Column("True class", matrix.classes, "left")]
    for index, name in enumerate(matrix.classes):
        cells = [f"{counts[index]:,}" for counts in matrix.counts]
        cells[index] = Bold(cells[index])
        columns.append(Column(name, cells))
    recalls = [
        counts[index] / sum(counts) if any(counts) else None
        for index, counts in enumerate(matrix.counts)
    ]
    columns.append(Column("Recall", list(map(format_percent, recalls))))
    note = "A column per predicted class."
    if matrix.seeds > 1:
        note += f" The counts are summed over {matrix.seeds} seeds."
    return TextTable(f"{matrix.title}: {matrix.task}", columns, [note], wrap_cells=False)
