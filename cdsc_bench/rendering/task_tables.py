"""Format a leaderboard with one row per task, or per task and seed."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import asdict

from cdsc_bench.analysis.ranking import Leaderboard
from cdsc_bench.analysis.task_breakdown import TaskBreakdown, TaskName
from cdsc_bench.rendering.leaderboard_columns import (
    SINGLE_SEED_NOTE,
    format_row_title,
    has_single_seed_row,
    list_missing_value_notes,
)
from cdsc_bench.rendering.leaderboard_tables import format_title
from cdsc_bench.rendering.resource_use import format_contamination_mark, list_contamination_notes
from cdsc_bench.rendering.text_table import Bold, Column, TextTable
from cdsc_bench.results.metric_info import MetricInfo
from cdsc_bench.results.metrics import Scores


def build_table(
    leaderboard: Leaderboard, breakdowns: Sequence[TaskBreakdown], against: str | None
) -> TextTable:
    """Build the table with one row per task and one column per entry.

    Args:
        leaderboard: Its published rows are shown if it names its entries or has no measured row.
        breakdowns: The leaderboard's values in the ranking metric.
        against: The name of the reference entry, if the entries were tested against one.

    Returns:
        The table, with the best ranked score of each task in bold.
    """
    breakdowns = select_breakdowns(leaderboard, breakdowns)
    task_names = list_task_names(leaderboard, breakdowns)
    metric = leaderboard.entry_set.ranking_metric
    best_scores = {name: _format_best_score(metric, breakdowns, name) for name in task_names}
    columns = [Column("Task", [name or metric.aggregate_heading for name in task_names], "left")]
    for breakdown in breakdowns:
        heading = format_row_title(breakdown.row, len(leaderboard.tasks))
        if breakdown.row.contamination == "seen":
            heading += format_contamination_mark("seen")
        cells = [_format_cell(metric, breakdown, name, best_scores[name]) for name in task_names]
        columns.append(Column(heading, cells))

    rows = [breakdown.row for breakdown in breakdowns]
    notes = [f"{metric.caption}, with the best ranked entry in bold."]
    notes += list_missing_value_notes(leaderboard, [metric.name])
    if any(row.spread is not None for row in rows):
        notes.append("± is the standard deviation over seeds.")
    if against:
        reference = leaderboard.get_title(leaderboard.resolve_label(against))
        notes.append(f"*: significantly different from {reference} (paired test, Holm, 5%).")
        if has_single_seed_row(rows):
            notes.append(SINGLE_SEED_NOTE)
    notes += list_contamination_notes("seen" for row in rows if row.contamination == "seen")
    notes += [
        f"{row.title}: {row.citation}. {row.protocol or ''}".strip() for row in rows if row.citation
    ]
    return TextTable(format_title(leaderboard), columns, notes, wrap_cells=False)


def select_breakdowns(
    leaderboard: Leaderboard, breakdowns: Sequence[TaskBreakdown]
) -> Sequence[TaskBreakdown]:
    """Omit the published rows, unless `leaderboard` names its entries or has no measured row."""
    if leaderboard.has_named_entries:
        return breakdowns
    return [item for item in breakdowns if item.row.origin == "measured"] or breakdowns


def list_task_names(
    leaderboard: Leaderboard, breakdowns: Sequence[TaskBreakdown]
) -> list[TaskName]:
    """Return the tasks that one of `breakdowns` has, and None if there is a mean to show."""
    names: list[TaskName] = [*leaderboard.tasks]
    if len(names) > 1 or not all(item.row.tasks for item in breakdowns):
        names.append(None)
    return [name for name in names if any(name in item.scores for item in breakdowns)]


def build_task_records(
    leaderboard: Leaderboard, breakdowns: Sequence[TaskBreakdown]
) -> list[dict[str, object]]:
    """Return one record per entry and task of `leaderboard`, from its accuracy `breakdowns`."""
    task_names = leaderboard.tasks
    return [
        {
            "entry": breakdown.row.label,
            "origin": breakdown.row.origin,
            "stale": breakdown.row.stale,
            "external": breakdown.row.external,
            "task": name,
            **dict.fromkeys(Scores.__struct_fields__),  # Fixes the positions of their columns.
            "spread": breakdown.seed_stds.get(name),
            "difference": asdict(estimate) if (estimate := breakdown.differences.get(name)) else {},
            "title": breakdown.row.title,
            **breakdown.row.tasks[name],
        }
        for breakdown in breakdowns
        for name in task_names
        if name in breakdown.row.tasks
    ]


def build_seed_records(leaderboard: Leaderboard) -> list[dict[str, object]]:
    """Return one record per measured entry, task and seed. The seed is None if it is unused."""
    entry_set = leaderboard.entry_set
    records: list[dict[str, object]] = []
    for row in leaderboard.get_rows("measured"):
        summary = entry_set.summaries[row.label]
        values_by_metric = {
            name: entry_set.scorers[name].score_entry(summary).values
            for name in entry_set.task_metric_names
        }
        records += [
            {
                "entry": row.label,
                "task": task.name,
                "seed": seed,
                **asdict(results[seed].scores),
                "stale": row.stale,
                "title": row.title,
                **{
                    name: values.get(task, {}).get(seed)
                    for name, values in values_by_metric.items()
                },
            }
            for task, results in summary.results.items()
            for seed in sorted(results, key=lambda seed: seed or 0)
        ]
    return records


def _format_best_score(
    metric: MetricInfo, breakdowns: Sequence[TaskBreakdown], task_name: TaskName
) -> str:
    scores = (breakdown.scores.get(task_name) for breakdown in breakdowns if breakdown.row.rank)
    select = max if metric.higher_is_better else min
    return metric.format_value(
        select((score for score in scores if score is not None), default=None)
    )


def _format_cell(
    metric: MetricInfo, breakdown: TaskBreakdown, task_name: TaskName, best_score: str
) -> str:
    text = score = metric.format_value(breakdown.scores.get(task_name))
    if score and (seed_std := breakdown.seed_stds.get(task_name)) is not None:
        text += f" ±{metric.format_value(seed_std)}"
    if score and breakdown.differences:
        estimate = breakdown.differences.get(task_name)
        text += "*" if estimate and estimate.significant else " "
    return Bold(text) if score and breakdown.row.rank and score == best_score else text
