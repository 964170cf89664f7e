"""Compute the reliability diagrams and the confusion matrices of a leaderboard."""

from __future__ import annotations

from typing import Literal

from cdsc_bench.analysis.diagnostics import (
    Confusion,
    Reliability,
    build_confusion_matrix,
    build_reliability_diagram,
)
from cdsc_bench.analysis.leaderboard_row import LeaderboardRow
from cdsc_bench.analysis.ranking import Leaderboard
from cdsc_bench.errors import InputError, make_unknown_name_error
from cdsc_bench.results.metric_scores import MISSING_PROBABILITIES_HINT


def compute_reliability(
    leaderboard: Leaderboard, *, per: Literal["entry", "task"] = "entry"
) -> Reliability:
    """Compare confidence with accuracy, as `cdsc-bench reliability` does. No corpus is needed.

    Args:
        leaderboard: The entries and tasks, from `leaderboard` for one suite or from `run`.
        per: Whether there is one diagram per "entry", over all its tasks, or per entry and "task".

    Returns:
        The diagrams of the measured entries that have probabilities.

    Raises:
        InputError: `per` is unknown, or no entry has probabilities.
    """
    if per not in ("entry", "task"):
        raise make_unknown_name_error("view", per, ["entry", "task"])
    diagrams, omitted_titles = [], []
    for row in _get_measured_rows(leaderboard):
        entry_set = leaderboard.entry_set
        tasks = entry_set.summaries[row.label].results if per == "task" else [None]
        candidates = [build_reliability_diagram(entry_set, row, task) for task in tasks]
        diagrams += [diagram for diagram in candidates if diagram]
        if not any(candidates):
            omitted_titles.append(row.title)
    if not diagrams:
        raise InputError(f"No entry has a reliability diagram. {MISSING_PROBABILITIES_HINT}")
    return Reliability(leaderboard.suite, diagrams, omitted_titles)


def compute_confusion(leaderboard: Leaderboard) -> Confusion:
    """Count predictions by true and predicted class, as `cdsc-bench confusion` does.

    Args:
        leaderboard: The entries and tasks, from `leaderboard` for one suite or from `run`.

    Returns:
        One matrix per measured entry and task.

    Raises:
        InputError: `leaderboard` has no measured entry.
    """
    matrices = [
        build_confusion_matrix(leaderboard.entry_set, row, task)
        for row in _get_measured_rows(leaderboard)
        for task in leaderboard.entry_set.summaries[row.label].results
    ]
    return Confusion(leaderboard.suite, matrices)


def _get_measured_rows(leaderboard: Leaderboard) -> list[LeaderboardRow]:
    if not isinstance(leaderboard, Leaderboard):
        raise InputError(
            f"leaderboard must be the Leaderboard of one suite, not {type(leaderboard).__name__}."
        )
    if rows := leaderboard.get_rows("measured"):
        return rows
    raise InputError(f"The leaderboard of {leaderboard.suite} has no measured entry.")
