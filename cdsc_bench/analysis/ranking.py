"""Rank the measured entries of one benchmark, and list its published results."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from msgspec.structs import replace

from cdsc_bench.analysis.baselines import EntryVersion, select_baselines
from cdsc_bench.analysis.entry_set import EntrySet
from cdsc_bench.analysis.labels import resolve_label
from cdsc_bench.analysis.leaderboard_query import LeaderboardQuery
from cdsc_bench.analysis.leaderboard_row import (
    LeaderboardRow,
    build_measured_row,
    build_published_rows,
)
from cdsc_bench.analysis.prediction_frame import build_prediction_frame
from cdsc_bench.analysis.report import Report
from cdsc_bench.analysis.significance import apply_holm_correction
from cdsc_bench.data.benchmark import Benchmark
from cdsc_bench.data.corpus import LabelIndex
from cdsc_bench.data.protocol import Protocol
from cdsc_bench.registry.discovery import Registry
from cdsc_bench.results.entry import Entry
from cdsc_bench.results.rescoring import rescore_entry
from cdsc_bench.results.summary import Summary
from cdsc_bench.results.workspace import read_shipped_entries
from cdsc_bench.system.arguments import ensure_list
from cdsc_bench.system.formatting import format_count

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False)
class Leaderboard(Report):
    """The ranked entries of one benchmark. `render` formats it.

    Attributes:
        entries: The rows: ranked, then unranked, then incomplete, then published.
        entry_set: The predictions of the measured rows.
        query: The query that selected the rows, or None if they are the entries of one run.
    """

    entries: list[LeaderboardRow]
    entry_set: EntrySet
    query: LeaderboardQuery | None = None

    @property
    def benchmark(self) -> Benchmark:
        """The suite and its protocol."""
        return self.entry_set.benchmark

    @property
    def suite(self) -> str:
        """The name of the suite."""
        return self.benchmark.suite.name

    @property
    def protocol(self) -> Protocol:
        """The protocol that all measured entries share."""
        return self.benchmark.protocol

    @property
    def synthetic(self) -> bool:
        """Whether the dataset is generated."""
        return self.benchmark.dataset.synthetic

    @property
    def tasks(self) -> list[str]:
        """The names of the suite's tasks."""
        return [task.name for task in self.benchmark.suite.tasks]

    @property
    def input_paths(self) -> list[Path]:
        """The user's plugin, data and suite files, which an output must not overwrite."""
        return list_input_paths(self.entry_set)

    def get_rows(self, origin: Literal["measured", "published"]) -> list[LeaderboardRow]:
        """Return the rows of one `origin`.

        Args:
            origin: "measured" for entries, or "published" for the results of papers.
        """
        return [row for row in self.entries if row.origin == origin]

    @property
    def has_named_entries(self) -> bool:
        """Whether the query selected the rows by name."""
        return bool(self.query and self.query.entry_names)

    def resolve_label(self, name: str) -> str:
        """Return the label of a measured entry, which need not be shown.

        Args:
            name: Its name, title or display name.

        Raises:
            InputError: `name` matches no entry, or several.
        """
        if name not in self.entry_set.summaries:
            for row in self.get_rows("measured"):
                if row.title == name:
                    return row.label
        return resolve_label(name, self.entry_set.titles, self.entry_set.registry.methods)

    def get_title(self, label: str) -> str:
        """Return the display name or the title of the entry `label`, or else `label` itself.

        Args:
            label: The `label` of a row.
        """
        titles = (row.title for row in self.get_rows("measured") if row.label == label)
        return next(titles, None) or self.entry_set.titles.by_label.get(label, label)

    def to_pandas(
        self, per: Literal["entry", "task", "seed"] = "entry", against: str | None = None
    ) -> pd.DataFrame:
        """Return the rows and columns of `--format csv`, with scores as fractions.

        Args:
            per: Whether there is one row per "entry", per "task", or per task and "seed".
            against: An entry against which the others are tested on each task.

        Raises:
            InputError: `per` or `against` is unknown.
        """
        return self._build_frame(per, against)

    def get_predictions(self, entries: str | Iterable[str] = ()) -> pd.DataFrame:
        """Return one row per entry, task, seed and target document. This loads the corpus.

        Args:
            entries: Names or titles. By default, all measured rows.

        Returns:
            The columns `entry`, `task`, `seed`, `domain`, `text`, `label`, `predicted_label`,
            `is_correct` and `is_in_source`. If an entry has probabilities, also
            `predicted_probability`, and `probability_CLASS` for each class.

        Raises:
            InputError: An entry is unknown, or the local corpus is not the one that it ran on.
        """
        labels = list(map(self.resolve_label, ensure_list(entries)))
        labels = labels or [row.label for row in self.get_rows("measured")]
        summaries = {label: self.entry_set.summaries[label] for label in labels}
        return build_prediction_frame(self.benchmark, summaries)

    def __repr__(self) -> str:
        entries = format_count(len(self.get_rows("measured")), "entry")
        return f"<Leaderboard of {self.suite}: {format_count(len(self.tasks), 'task')}, {entries}>"


def list_input_paths(entry_set: EntrySet) -> list[Path]:
    """Return the plugin, data and suite files that `entry_set` was loaded with."""
    return [*entry_set.registry.files, *entry_set.benchmark.input_paths]


def build_leaderboard(
    entry_set: EntrySet, query: LeaderboardQuery, *, with_tests: bool = True
) -> Leaderboard:
    """Rank the entries that a query selects.

    Args:
        entry_set: All entries of the benchmark. Any of them can be a baseline.
        query: The filters on the rows.
        with_tests: Whether to compute the intervals and the ties.

    Returns:
        The leaderboard, with ranks among the selected rows.

    Raises:
        InputError: `query` names an unknown entry or pretrained model.
    """
    rows = _build_measured_rows(entry_set) + build_published_rows(entry_set)
    selected_rows = query.select_rows(rows, entry_set.titles, entry_set.registry.methods)
    return Leaderboard(_rank_rows(selected_rows, entry_set, with_tests), entry_set, query)


def rank_entries(
    benchmark: Benchmark,
    registry: Registry,
    entries: Sequence[Entry],
    stored_entries: Sequence[Entry],
    label_index: LabelIndex,
) -> Leaderboard:
    """Rank the entries of one run.

    Args:
        benchmark: The benchmark of the run.
        registry: The installed components.
        entries: The entries to rank.
        stored_entries: The workspace's entries. A baseline is looked up in `entries`, then in
            these, then in the shipped entries.
        label_index: The labels of the corpus.

    Returns:
        A leaderboard with a row for each of `entries`.
    """
    sourced_entries = (("workspace", entry) for entry in entries)
    entry_set = EntrySet.from_entries(benchmark, registry, sourced_entries, label_index)
    baseline_names = {entry.configuration.baseline for entry in entries}
    candidates_by_source = {
        "workspace": stored_entries,
        "shipped": read_shipped_entries(registry.entry_directories, benchmark.suite.name),
    }
    stored_baselines = [
        entry_set.check_version(summary, [entry_source])
        for entry_source, candidates in candidates_by_source.items()
        for entry in candidates
        if entry.name in baseline_names and entry.protocol == benchmark.protocol
        if (summary := Summary.from_entry(rescore_entry(entry, label_index), benchmark.suite.tasks))
    ]
    rows = _build_measured_rows(entry_set, stored_baselines)
    return Leaderboard(_rank_rows(rows, entry_set), entry_set)


def _build_measured_rows(
    entry_set: EntrySet, stored_baselines: Iterable[EntryVersion] = ()
) -> list[LeaderboardRow]:
    versions_by_name: dict[str | None, list[EntryVersion]] = defaultdict(list)
    for version in [*entry_set.versions.values(), *stored_baselines]:
        versions_by_name[version.summary.entry.name].append(version)
    rows = []
    for label, version in entry_set.versions.items():
        candidates = versions_by_name[version.summary.entry.configuration.baseline]
        rows.append(build_measured_row(entry_set, label, select_baselines(version, candidates)))
    return rows


def _rank_rows(
    rows: Sequence[LeaderboardRow], entry_set: EntrySet, with_tests: bool = True
) -> list[LeaderboardRow]:
    """Assign ranks and intervals, and sort the rows as `Leaderboard.entries` specifies."""
    metric = entry_set.ranking_metric
    measured_rows = [row for row in rows if row.origin == "measured"]
    published_rows = [row for row in rows if row.origin == "published"]
    # Rounding keeps equal scores tied whatever the order of summation.
    scores = {
        row.label: round(metric.sign * value, 12)
        for row in measured_rows
        if (value := row.metrics[metric.name]) is not None
    }
    eligible_labels = [
        row.label
        for row in measured_rows
        if row.complete and not row.unranked and row.label in scores
    ]
    sorted_scores = sorted(scores[label] for label in eligible_labels)
    ranks = {
        label: 1 + len(sorted_scores) - bisect_right(sorted_scores, scores[label])
        for label in eligible_labels
    }
    ranked_rows = sorted(
        (replace(row, rank=ranks.get(row.label)) for row in measured_rows),
        key=lambda row: (
            not row.rank,
            not row.complete,
            -scores.get(row.label, -math.inf),
            row.label,
        ),
    )
    if with_tests:
        ranked_rows = _add_significance(ranked_rows, entry_set)
    return ranked_rows + published_rows


def _add_significance(rows: list[LeaderboardRow], entry_set: EntrySet) -> list[LeaderboardRow]:
    """Set `margin` and `tied` on sorted `rows`, testing each ranked row against the first."""
    calculator = entry_set.calculator
    tasks = calculator.filter_scorable_tasks(entry_set.benchmark.suite.tasks) if calculator else []
    if not (calculator and tasks):
        return rows
    leader_influence, margins, differences = None, {}, {}
    for row in rows:
        summary = entry_set.summaries[row.label]
        if not (row.complete and calculator.list_decodable_seeds(summary, tasks)):
            continue
        influence = calculator.compute_influence(summary, tasks)
        margins[row.label] = influence.compute_estimate().margin
        if row.rank and leader_influence:
            differences[row.label] = (leader_influence - influence).compute_estimate()
        elif row.rank:
            leader_influence = influence
    corrected_differences = zip(
        differences, apply_holm_correction(list(differences.values())), strict=True
    )
    is_tied_by_label = {
        label: not difference.significant for label, difference in corrected_differences
    }
    return [
        replace(row, margin=margins.get(row.label), tied=is_tied_by_label.get(row.label))
        for row in rows
    ]
