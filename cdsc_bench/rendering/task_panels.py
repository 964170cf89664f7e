"""The figure that compares a leaderboard's entries by task."""

from __future__ import annotations

from collections.abc import Sequence

from cdsc_bench.analysis.ranking import Leaderboard
from cdsc_bench.analysis.task_breakdown import (
    TaskBreakdown,
    TaskName,
    build_task_breakdowns,
    estimate_task_scores,
)
from cdsc_bench.errors import InputError
from cdsc_bench.rendering.leaderboard_columns import format_row_title
from cdsc_bench.rendering.panels import COLORS, Panel, Series
from cdsc_bench.rendering.task_tables import list_task_names, select_breakdowns

GROUP_WIDTH = 0.6
"""The width of one task's group of points, as a fraction of the distance between two ticks."""


def build_task_panel(leaderboard: Leaderboard) -> Panel:
    """Plot each entry's score and its 95% interval, for each task and for the mean.

    Args:
        leaderboard: Unless `has_named_entries`, only its first `len(COLORS)` entries are drawn.

    Raises:
        InputError: `leaderboard` has no row.
    """
    metric = leaderboard.entry_set.ranking_metric
    breakdowns = select_breakdowns(
        leaderboard, build_task_breakdowns(leaderboard, metric.name, None)
    )
    breakdowns = [item for item in breakdowns if set(item.scores.values()) - {None}]
    if not breakdowns:
        raise InputError(f"The leaderboard of {leaderboard.suite} has no entry to draw.")
    title = ""
    if len(breakdowns) > len(COLORS) and not leaderboard.has_named_entries:
        title = f"The first {len(COLORS)} of {len(breakdowns)} entries"
        breakdowns = breakdowns[: len(COLORS)]
    task_names = list_task_names(leaderboard, breakdowns)
    step = GROUP_WIDTH / len(breakdowns)
    series = [
        _build_series(leaderboard, breakdown, task_names, step * (index + 0.5) - GROUP_WIDTH / 2)
        for index, breakdown in enumerate(breakdowns)
    ]
    tick_labels = [(name or metric.aggregate_heading).replace("->", " → ") for name in task_names]
    return Panel(title, "", metric.axis_label, series, tick_labels=tick_labels)


def _build_series(
    leaderboard: Leaderboard,
    breakdown: TaskBreakdown,
    task_names: Sequence[TaskName],
    x_offset: float,
) -> Series:
    estimates = estimate_task_scores(leaderboard, breakdown.row)
    scale = leaderboard.entry_set.ranking_metric.scale
    x, y, margins, lower_errors, upper_errors = [], [], [], [], []
    for index, name in enumerate(task_names):
        if (score := breakdown.scores.get(name)) is None:
            continue
        estimate = estimates.get(name)
        x.append(index + x_offset)
        y.append(scale * score)
        margins.append(scale * estimate.margin if estimate else 0)
        lower_errors.append(scale * max(score - estimate.low, 0) if estimate else 0)
        upper_errors.append(scale * max(estimate.high - score, 0) if estimate else 0)
    label = format_row_title(breakdown.row, len(leaderboard.tasks))
    return Series(label, "points", x, y, margins, lower_errors, upper_errors)
