"""Format a comparison of two entries as text tables and records."""

from __future__ import annotations

from msgspec.structs import asdict

from cdsc_bench.analysis.comparison import Comparison, Example
from cdsc_bench.analysis.inference import SIGNIFICANCE_LEVEL, Estimate
from cdsc_bench.rendering.text_table import Bold, Column, TextTable
from cdsc_bench.results.metric_info import MetricInfo


def build_tables(comparison: Comparison) -> list[TextTable]:
    """Return the table of differences, followed by one table without columns per example."""
    metric, differences = comparison.metric, [*comparison.tasks.values(), comparison.mean]
    estimates = [difference.estimate for difference in differences]
    columns = [
        Column("Task", [*comparison.tasks, metric.aggregate_heading], "left"),
        Column("A", [metric.format_value(difference.a) for difference in differences]),
        Column("B", [metric.format_value(difference.b) for difference in differences]),
        Column("A - B", [_format_difference(metric, estimate) for estimate in estimates]),
        Column("95% interval", [_format_interval(metric, estimate) for estimate in estimates]),
        Column("p", [format_p_value(estimate.p) for estimate in estimates]),
    ]
    metric_title = metric.phrase + metric.direction_note
    title = f"{comparison.suite}: {metric_title} of {comparison.a} (A) and {comparison.b} (B)"
    return [
        TextTable(title, columns, _build_notes(comparison)),
        *map(_build_example_table, comparison.examples),
    ]


def build_records(comparison: Comparison) -> list[dict[str, object]]:
    """Return one CSV record per task, and one for the mean."""
    return [
        {"task": task, "a": difference.a, "b": difference.b, **asdict(difference.estimate)}
        for task, difference in [*comparison.tasks.items(), ("mean", comparison.mean)]
    ]


def _build_notes(comparison: Comparison) -> list[str]:
    a, b, mean = comparison.a, comparison.b, comparison.mean.estimate
    if not mean.significant:
        conclusion = f"{a} is not significantly different from {b}"
    elif comparison.metric.sign * mean.value > 0:
        conclusion = f"{a} is significantly better than {b}"
    else:
        conclusion = f"{b} is significantly better than {a}"
    samples = f"documents and {comparison.seeds} seeds" if comparison.seeds > 1 else "documents"
    notes = [
        f"{conclusion}: p {format_p_value(mean.p, '= ')} in the paired test on {samples}.",
        f"Wins, ties and losses of A: {comparison.wins}, {comparison.ties}, {comparison.losses}. "
        f"A tie is a task with p of {SIGNIFICANCE_LEVEL} or more, after Holm's correction.",
    ]
    if comparison.t_test is not None:
        notes.append(
            "Paired t-test over tasks, as in Xu et al.: "
            f"p {format_p_value(comparison.t_test, '= ')}. "
            "It assumes independent tasks, although they share documents."
        )
    return notes + comparison.caveats


def _build_example_table(example: Example) -> TextTable:
    title = f"{example.task}: {example.label}. A predicts {example.a}, B predicts {example.b}"
    return TextTable(title, [], [example.text])


def _format_difference(metric: MetricInfo, estimate: Estimate) -> str:
    text = metric.format_value(estimate.value, "+")
    return Bold(text) if estimate.significant else text


def _format_interval(metric: MetricInfo, estimate: Estimate) -> str:
    return " to ".join(metric.format_value(limit, "+") for limit in (estimate.low, estimate.high))


def format_p_value(p: float, equality_prefix: str = "") -> str:
    """Return "< 0.001", or else `equality_prefix` followed by `p` with three decimals."""
    return "< 0.001" if p < 0.001 else f"{equality_prefix}{p:.3f}"
