"""A leaderboard's scores per task, optionally tested against a reference entry."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from cdsc_bench.analysis.comparison import run_paired_tests
from cdsc_bench.analysis.inference import Estimate
from cdsc_bench.analysis.leaderboard_row import LeaderboardRow
from cdsc_bench.analysis.ranking import Leaderboard
from cdsc_bench.analysis.significance import apply_holm_correction
from cdsc_bench.data.suite import Task
from cdsc_bench.results.metric_scores import MetricScores
from cdsc_bench.results.summary import Summary

TaskName = str | None
"""The name of a task, or None for the mean over all tasks."""


@dataclass(frozen=True)
class TaskBreakdown:
    """The values of one leaderboard row, by task."""

    row: LeaderboardRow
    scores: dict[TaskName, float | None]
    """In the requested metric. The mean of an incomplete entry is absent."""
    seed_stds: dict[TaskName, float | None]
    """The standard deviation of each score over seeds. Empty for a published row."""
    differences: dict[TaskName, Estimate]
    """The differences from the reference entry. Empty if the row was not tested."""


def build_task_breakdowns(
    leaderboard: Leaderboard, metric: str, against: str | None
) -> list[TaskBreakdown]:
    """Break each row of a leaderboard down by task.

    Args:
        leaderboard: The rows and their predictions.
        metric: The metric of `scores` and `seed_stds`. Tests use the suite's ranking metric.
        against: The name of the reference entry, or None for no tests. Holm's correction is
            applied over each entry's tasks, and separately over the entries' means.

    Returns:
        One breakdown per row, in the leaderboard's order.

    Raises:
        InputError: `against` is unknown or ambiguous, or the label index is missing.
    """
    differences = {} if against is None else _test_against(leaderboard, against)
    breakdowns = []
    for row in leaderboard.entries:
        scores: dict[TaskName, float | None] = {
            name: task_scores.get(metric) for name, task_scores in row.tasks.items()
        }
        if row.complete:
            scores[None] = row.metrics.get(metric)
        if row.origin == "published":
            breakdowns.append(TaskBreakdown(row, scores, {}, {}))
        else:
            summary = leaderboard.entry_set.summaries[row.label]
            seed_stds = _compute_seed_stds(
                leaderboard.entry_set.scorers[metric].score_entry(summary)
            )
            breakdowns.append(TaskBreakdown(row, scores, seed_stds, differences.get(row.label, {})))
    return breakdowns


def estimate_task_scores(leaderboard: Leaderboard, row: LeaderboardRow) -> dict[TaskName, Estimate]:
    """Return the intervals of the ranking metric of `row`. A published row has none."""
    entry_set = leaderboard.entry_set
    if row.origin == "published" or not entry_set.calculator:
        return {}
    summary = entry_set.summaries[row.label]
    scores = entry_set.calculator.scorer.score_entry(summary)
    tasks = entry_set.calculator.filter_scorable_tasks(list(scores.values))
    if not entry_set.calculator.list_decodable_seeds(summary, tasks):
        return {}
    task_groups: dict[TaskName, tuple[Task, ...]] = {task.name: (task,) for task in tasks}
    task_groups[None] = tuple(tasks)
    return {
        name: entry_set.compute_influence(row.label, group).compute_estimate()
        for name, group in task_groups.items()
    }


def _compute_seed_stds(scores: MetricScores) -> dict[TaskName, float | None]:
    task_groups: dict[TaskName, Sequence[Task]] = {task.name: [task] for task in scores.values}
    task_groups[None] = list(scores.values)
    return {name: scores.compute_seed_std(tasks) for name, tasks in task_groups.items()}


def _test_against(leaderboard: Leaderboard, against: str) -> dict[str, dict[TaskName, Estimate]]:
    entry_set = leaderboard.entry_set
    reference_label = leaderboard.resolve_label(against)
    reference_tasks = entry_set.summaries[reference_label].results.keys()

    def is_comparable(summary: Summary) -> bool:
        shared_tasks = [task for task in summary.results if task in reference_tasks]
        return bool(entry_set.require_calculator().list_decodable_seeds(summary, shared_tasks))

    comparisons = [
        run_paired_tests(entry_set, row.label, reference_label)
        for row in leaderboard.get_rows("measured")
        if row.label != reference_label and is_comparable(entry_set.summaries[row.label])
    ]
    means = apply_holm_correction([comparison.mean.estimate for comparison in comparisons])
    return {
        comparison.a: {None: mean}
        | {name: difference.estimate for name, difference in comparison.tasks.items()}
        for comparison, mean in zip(comparisons, means, strict=True)
    }
