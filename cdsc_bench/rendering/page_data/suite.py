"""Everything that the page has about one suite."""

from __future__ import annotations

import shlex
from dataclasses import dataclass

from cdsc_bench.analysis.metric_rankings import rank_by_every_metric, select_tested_labels
from cdsc_bench.analysis.ranking import Leaderboard
from cdsc_bench.data.benchmark import get_overrides
from cdsc_bench.rendering.leaderboard_tables import format_subtitle
from cdsc_bench.rendering.page_data.diagnostics import build_diagnostics
from cdsc_bench.rendering.page_data.pair_tests import build_pair_tests
from cdsc_bench.rendering.page_data.ranking_table import build_ranking_table
from cdsc_bench.rendering.page_data.rows import build_row, describe_record, get_row_id


@dataclass(frozen=True)
class SuiteData:
    """The values of one suite."""

    summary: dict[str, object]
    """What the page needs to show the ranking in any metric."""
    details: dict[str, object]
    """By name, the values that the page decompresses on first use."""


def build_suite_data(leaderboard: Leaderboard, *, test_all_metrics: bool) -> SuiteData:
    """Rank the rows of `leaderboard` in every metric, and test them.

    Args:
        leaderboard: The rows to show.
        test_all_metrics: If false, only the ranking metric has tests.
    """
    benchmark, tested_labels = leaderboard.benchmark, select_tested_labels(leaderboard)
    indices = {get_row_id(row): index for index, row in enumerate(leaderboard.entries)}
    details: dict[str, object] = {
        "diagnostics": {
            indices[row.label]: build_diagnostics(leaderboard, row)
            for row in leaderboard.get_rows("measured")
            if row.label in tested_labels
        }
    }
    tables = []
    for ranking in rank_by_every_metric(
        leaderboard, tested_labels, test_all_metrics=test_all_metrics
    ):
        tables.append(build_ranking_table(ranking, indices))
        details[f"tests/{tables[-1]['name']}"] = build_pair_tests(ranking, indices)
    overrides = get_overrides(leaderboard.protocol).items()
    changes = [] if benchmark.is_standard else [f"{name}={value}" for name, value in overrides]
    summary = {
        "id": ",".join([leaderboard.suite, *changes]),
        "name": leaderboard.suite,
        "subtitle": format_subtitle(leaderboard),
        "description": benchmark.suite.description,
        "citation": benchmark.dataset.citation,
        "arguments": shlex.join(leaderboard.entry_set.cli_arguments),
        "tasks": benchmark.suite.tasks,
        "rows": [build_row(leaderboard, row) for row in leaderboard.entries],
        "testedCount": len(tested_labels),
        "record": describe_record(leaderboard),
        "metrics": tables,
    }
    return SuiteData(summary, details)
