"""Rank entries across several suites, by their mean rank.

Suites differ in their metric and difficulty, so scores are never averaged. They also differ in
their number of entries, so ranks are taken only among the entries that every suite has. Omitting
a suite therefore cannot improve an entry's rank.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from msgspec import Struct
from msgspec.structs import replace

from cdsc_bench.analysis.entry_set import EntrySet
from cdsc_bench.analysis.leaderboard_query import LeaderboardQuery
from cdsc_bench.analysis.leaderboard_row import LeaderboardRow
from cdsc_bench.analysis.ranking import build_leaderboard, list_input_paths
from cdsc_bench.analysis.report import Report
from cdsc_bench.analysis.titles import EntryTitles
from cdsc_bench.registry.model_cards import Contamination
from cdsc_bench.results.entry import Configuration
from cdsc_bench.results.metric_info import MetricInfo
from cdsc_bench.system.formatting import format_count


class SuiteResult(Struct, frozen=True):
    """The result of one entry on one suite, in the suite's ranking metric."""

    score: float | None
    rank: float | None
    """Among the entries that have every suite. Tied entries share the mean of their ranks."""
    gain: float | None
    stale: bool
    contamination: Contamination | None


class OverallRow(Struct, frozen=True, kw_only=True):
    """One entry of a ranking across suites. Only a complete entry has ranks."""

    name: str
    title: str
    rank: int | None = None
    mean_rank: float | None
    complete: bool
    """Whether the entry is ranked on every suite."""
    worst_gain: float | None
    """The lowest gain over its baseline on any suite. A negative value is its worst loss."""
    worst_suite: str | None
    uses_target: bool | None
    pretrained: str | None
    suites: dict[str, SuiteResult]
    external: bool


@dataclass(frozen=True, repr=False)
class OverallRanking(Report):
    """One ranking across several suites. `render` formats it.

    Attributes:
        entries: The rows: those that have every suite by mean rank, then the others.
        entry_sets: The measured entries of each suite.
        query: The query that selected the rows.
    """

    entries: list[OverallRow]
    entry_sets: Sequence[EntrySet]
    query: LeaderboardQuery

    @property
    def suites(self) -> dict[str, str]:
        """The ranking metric of each suite, by the suite's name."""
        suites = (entry_set.benchmark.suite for entry_set in self.entry_sets)
        return {suite.name: suite.rank_by for suite in suites}

    @property
    def metrics(self) -> dict[str, MetricInfo]:
        """The title, the direction and the format of each suite's ranking metric."""
        return {item.benchmark.suite.name: item.ranking_metric for item in self.entry_sets}

    @property
    def input_paths(self) -> list[Path]:
        """The user's plugin, data and suite files, which an output must not overwrite."""
        return [path for entry_set in self.entry_sets for path in list_input_paths(entry_set)]

    def __repr__(self) -> str:
        suites_text, entry_count = format_count(len(self.suites), "suite"), len(self.entries)
        return f"<OverallRanking: {suites_text}, {format_count(entry_count, 'entry')}>"


def build_overall_ranking(
    entry_sets: Sequence[EntrySet], query: LeaderboardQuery
) -> OverallRanking:
    """Rank the entries that a query selects across suites. Entries are matched by name.

    Args:
        entry_sets: The entries of each suite. There must be at least one set.
        query: The filters on the rows, and their display names.

    Returns:
        The ranking. Published results, and entries that are unranked on a suite, do not count.

    Raises:
        InputError: `query` names an unknown entry or pretrained model.
    """
    rows_by_name: dict[str, dict[str, LeaderboardRow]] = defaultdict(dict)
    configurations: dict[str, Configuration] = {}
    for entry_set in entry_sets:
        for row in _select_ranked_rows(entry_set, query):
            rows_by_name[row.name][entry_set.benchmark.suite.name] = row
            configurations[row.name] = entry_set.summaries[row.label].entry.configuration
    registry = entry_sets[0].registry
    titles = EntryTitles.from_configurations(configurations, registry)
    candidates = [
        replace(next(iter(rows.values())), label=name, title=titles.by_label[name])
        for name, rows in rows_by_name.items()
    ]
    selected_rows = query.select_rows(candidates, titles, registry.methods)

    metrics = {item.benchmark.suite.name: item.benchmark.suite.rank_by for item in entry_sets}
    complete_entries = [
        rows for row in selected_rows if len(rows := rows_by_name[row.name]) == len(metrics)
    ]
    suite_ranks = {
        suite: sorted(rows[suite].rank or 0 for rows in complete_entries) for suite in metrics
    }
    overall_rows = [
        _build_row(row.title, rows_by_name[row.name], metrics, suite_ranks) for row in selected_rows
    ]
    return OverallRanking(_assign_ranks(overall_rows), entry_sets, query)


def count_rankable_entries(entry_set: EntrySet) -> int:
    """Return the number of distinct entry names that are complete and used no target labels."""
    summaries = entry_set.summaries.values()
    entries = (summary.entry for summary in summaries if summary.complete)
    return len({entry.name for entry in entries if not entry.configuration.unranked})


def _select_ranked_rows(entry_set: EntrySet, query: LeaderboardQuery) -> list[LeaderboardRow]:
    """Return one ranked row per name: the first that is not stale, whatever its score."""
    leaderboard = build_leaderboard(entry_set, query.without_selection(), with_tests=False)
    rows = leaderboard.get_rows("measured")
    precedence = {label: index for index, label in enumerate(entry_set.summaries)}
    rows_by_name: dict[str, LeaderboardRow] = {}
    for row in sorted(rows, key=lambda row: (row.stale, precedence[row.label])):
        if row.rank:
            rows_by_name.setdefault(row.name, row)
    return list(rows_by_name.values())


def _build_row(
    title: str,
    rows: Mapping[str, LeaderboardRow],
    metrics: Mapping[str, str],
    suite_ranks: Mapping[str, Sequence[int]],
) -> OverallRow:
    """Combine an entry's `rows` by suite. `suite_ranks` are the complete entries' sorted ranks."""
    is_complete = len(rows) == len(metrics)
    results = {
        suite: SuiteResult(
            score=row.metrics[metrics[suite]],
            rank=_compute_midrank(row.rank or 0, suite_ranks[suite]) if is_complete else None,
            gain=row.gain,
            stale=row.stale,
            contamination=row.contamination,
        )
        for suite, row in rows.items()
    }
    gains = [(row.gain, suite) for suite, row in rows.items() if row.gain is not None]
    worst_gain, worst_suite = min(gains, default=(None, None))
    first_row = next(iter(rows.values()))
    return OverallRow(
        name=first_row.name,
        title=title,
        mean_rank=fmean(result.rank or 0 for result in results.values()) if is_complete else None,
        complete=is_complete,
        worst_gain=worst_gain,
        worst_suite=worst_suite,
        uses_target=first_row.uses_target,
        pretrained=first_row.pretrained,
        suites=results,
        external=any(row.external for row in rows.values()),
    )


def _compute_midrank(value: int, sorted_values: Sequence[int]) -> float:
    """Return the mean of the positions, counted from 1, at which `sorted_values` has `value`."""
    return (bisect_left(sorted_values, value) + 1 + bisect_right(sorted_values, value)) / 2


def _assign_ranks(rows: Sequence[OverallRow]) -> list[OverallRow]:
    mean_ranks = sorted(row.mean_rank for row in rows if row.mean_rank)
    return [
        replace(row, rank=1 + bisect_left(mean_ranks, row.mean_rank)) if row.mean_rank else row
        for row in sorted(rows, key=lambda row: (-len(row.suites), row.mean_rank or 0, row.title))
    ]
