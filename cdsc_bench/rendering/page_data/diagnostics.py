"""The reliability diagram and the confusion matrices of an entry."""

from __future__ import annotations

from cdsc_bench.analysis.diagnostics import (
    Reliability,
    build_confusion_matrix,
    build_reliability_diagram,
)
from cdsc_bench.analysis.leaderboard_row import LeaderboardRow
from cdsc_bench.analysis.ranking import Leaderboard
from cdsc_bench.rendering.diagnostic_panels import MAX_CLASS_COUNT, build_reliability_panels
from cdsc_bench.rendering.panels import assign_colors
from cdsc_bench.system.formatting import format_percent


def build_diagnostics(leaderboard: Leaderboard, row: LeaderboardRow) -> dict[str, object]:
    """Return the diagram of `row`, or None, and its matrices of at most `MAX_CLASS_COUNT` classes.

    Raises:
        InputError: The label index is missing, or the probabilities are corrupt.
    """
    entry_set = leaderboard.entry_set
    get_ground_truth = entry_set.require_calculator().get_ground_truth
    matrices = [
        build_confusion_matrix(entry_set, row, task)
        for task in entry_set.summaries[row.label].results
        if len(get_ground_truth(task).classes) <= MAX_CLASS_COUNT
    ]
    return {"reliability": _build_reliability(leaderboard, row), "matrices": matrices}


def _build_reliability(leaderboard: Leaderboard, row: LeaderboardRow) -> dict[str, object] | None:
    if not (diagram := build_reliability_diagram(leaderboard.entry_set, row)):
        return None
    panel = build_reliability_panels(Reliability(leaderboard.suite, [diagram], []))[0]
    return {
        "panel": panel,
        "colors": assign_colors([panel]),
        "summary": f"Over all tasks, the mean confidence is {format_percent(diagram.confidence)} "
        f"and the accuracy is {format_percent(diagram.accuracy)}.",
    }
