"""The per-task scores and paired tests of one suite in one metric, formatted as in `compare`."""

from __future__ import annotations

from collections.abc import Mapping

from cdsc_bench.analysis.comparison import Comparison, Difference
from cdsc_bench.analysis.metric_rankings import MetricRanking
from cdsc_bench.rendering.comparison_tables import format_p_value
from cdsc_bench.rendering.page_data.rows import get_row_id


def get_outcome(comparison: Comparison, difference: Difference) -> int:
    """Return 1 if `a` is significantly better, -1 if it is significantly worse, and else 0."""
    if not difference.estimate.significant:
        return 0
    return 1 if comparison.metric.sign * difference.estimate.value > 0 else -1


def build_pair_tests(ranking: MetricRanking, indices: Mapping[str, int]) -> dict[str, object]:
    """Return each row's score by task, and the test of each pair under the key "INDEX,INDEX".

    Args:
        ranking: The rows and tests in one metric.
        indices: By row id, the index of each row that the page has.
    """
    leaderboard = ranking.leaderboard
    metric, tasks = leaderboard.entry_set.ranking_metric, leaderboard.tasks
    return {
        "taskScores": {
            indices[row_id]: [
                metric.format_value(row.tasks.get(task, {}).get(metric.name)) for task in tasks
            ]
            for row in leaderboard.entries
            if (row_id := get_row_id(row)) in indices
        },
        "pairs": {
            f"{indices[comparison.a]},{indices[comparison.b]}": {
                "tasks": [_format_test(comparison, comparison.tasks.get(task)) for task in tasks],
                "mean": _format_test(comparison, comparison.mean),
                "seeds": comparison.seeds,
                "caveats": comparison.caveats,
            }
            for comparison in ranking.comparisons
        },
    }


def _format_test(comparison: Comparison, difference: Difference | None) -> list[object] | None:
    """Return the two scores, their difference, its interval's bounds, p and the outcome."""
    if difference is None:
        return None
    metric, estimate = comparison.metric, difference.estimate
    return [
        metric.format_value(difference.a),
        metric.format_value(difference.b),
        *(metric.format_value(item, "+") for item in (estimate.value, estimate.low, estimate.high)),
        format_p_value(estimate.p),
        get_outcome(comparison, difference),
    ]
