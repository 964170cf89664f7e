"""Rank one leaderboard's entries in every metric, and test every pair of them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from pathlib import Path

from cdsc_bench.analysis.baselines import select_baselines
from cdsc_bench.analysis.comparison import Comparison, run_paired_tests
from cdsc_bench.analysis.entry_set import EntrySet
from cdsc_bench.analysis.leaderboard_query import LeaderboardQuery
from cdsc_bench.analysis.ranking import Leaderboard, build_leaderboard
from cdsc_bench.errors import InputError, logger

MAX_TESTED_ENTRIES = 40
MAX_TESTED_PREDICTIONS = 1_500_000_000
"""The most predictions that the tests of all pairs may read in one metric."""
TEST_OVERHEAD_IN_PREDICTIONS = 20_000
"""The fixed cost of testing one task."""


@dataclass(frozen=True)
class MetricRanking:
    """A leaderboard in one metric, with its paired tests."""

    leaderboard: Leaderboard
    has_tests: bool
    """If false, there are no intervals, ties or comparisons."""
    comparisons: Sequence[Comparison] = ()
    """One for each tested pair of rows, in either order."""
    baseline_comparisons: Sequence[Comparison] = ()
    """Of a tested row, as `a`, with the baseline of its gain, which need not be a row."""


def select_tested_labels(leaderboard: Leaderboard) -> list[str]:
    """Return as many of the best measured rows as can be tested in pairs within the limits."""
    labels = [row.label for row in leaderboard.get_rows("measured")][:MAX_TESTED_ENTRIES]
    if not (labels and leaderboard.entry_set.calculator):
        return []
    pair_cost = max(
        sum(
            TEST_OVERHEAD_IN_PREDICTIONS + sum(item.predictions.count for item in results.values())
            for results in leaderboard.entry_set.summaries[label].results.values()
        )
        for label in labels
    )
    return labels[: max(math.isqrt(2 * MAX_TESTED_PREDICTIONS // pair_cost), 2)]


def rank_by_every_metric(
    leaderboard: Leaderboard, tested_labels: Sequence[str], *, test_all_metrics: bool
) -> Iterator[MetricRanking]:
    """Yield `leaderboard`, and then its rows ranked by each other metric.

    Args:
        leaderboard: The rows to rank.
        tested_labels: The rows of which every pair is tested.
        test_all_metrics: If false, or if `tested_labels` are not all measured rows, only the
            ranking metric has tests, and only stored or requested metrics are included.

    Yields:
        One ranking per metric. A metric that fails is skipped with a warning.
    """
    yield _test_pairs(leaderboard, tested_labels)
    entry_set = leaderboard.entry_set
    if not (measured_count := len(leaderboard.get_rows("measured"))):
        return
    has_tests = test_all_metrics and len(tested_labels) == measured_count
    names = [*entry_set.scorers, *(entry_set.registry.metrics.get_names() if has_tests else ())]
    query = leaderboard.query or LeaderboardQuery(entry_sources=(), workspace_root=Path())
    for name in dict.fromkeys(names):
        if name == entry_set.ranking_metric.name:
            continue
        try:
            other_entry_set = entry_set.select_metrics([name, "accuracy"])
            other = build_leaderboard(other_entry_set, query, with_tests=has_tests)
        except InputError as error:
            logger.warning(f"Skipping the metric {name} on {leaderboard.suite}: {error}")
            continue
        yield _test_pairs(other, tested_labels) if has_tests else MetricRanking(other, False)


def _test_pairs(leaderboard: Leaderboard, labels: Sequence[str]) -> MetricRanking:
    entry_set, metric_name = leaderboard.entry_set, leaderboard.benchmark.suite.rank_by
    rows = {row.label: row for row in leaderboard.get_rows("measured")}
    labels = [label for label in labels if rows[label].metrics[metric_name] is not None]
    compute_influence = cache(entry_set.compute_influence)

    baselines = {
        label: baseline
        for label in labels
        if rows[label].gain is not None and (baseline := _find_baseline(entry_set, label))
    }
    # A pair of an entry and its baseline is tested once, with the entry as `a`.
    pairs = [*baselines.items()]
    pairs += [(a, b) for a, b in combinations(labels, 2) if {(a, b), (b, a)}.isdisjoint(pairs)]
    comparisons = []
    for a, b in pairs:
        with suppress(InputError):  # The entries have no results in common.
            comparisons.append(run_paired_tests(entry_set, a, b, compute_influence))
    return MetricRanking(
        leaderboard,
        has_tests=True,
        comparisons=[item for item in comparisons if item.b in labels],
        baseline_comparisons=[item for item in comparisons if baselines.get(item.a) == item.b],
    )


def _find_baseline(entry_set: EntrySet, label: str) -> str | None:
    """Return the label of the entry over which the gain of the entry `label` is measured."""
    summary = entry_set.summaries[label]
    candidates = {
        other_label: version
        for other_label, version in entry_set.versions.items()
        if version.summary.entry.name == summary.entry.configuration.baseline
        and summary.results.keys() <= version.summary.results.keys()
    }
    for baseline in select_baselines(entry_set.versions[label], candidates.values()):
        return next(key for key, version in candidates.items() if version.summary is baseline)
    return None
