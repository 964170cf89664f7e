"""Merge the entries of one benchmark from several entry sources, and give each a unique label."""

from __future__ import annotations

import dataclasses
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from cdsc_bench.analysis.baselines import EntryVersion
from cdsc_bench.analysis.commands import format_benchmark_arguments
from cdsc_bench.analysis.inference import ScoreSample
from cdsc_bench.analysis.significance import InfluenceCalculator
from cdsc_bench.analysis.titles import EntryTitles
from cdsc_bench.data.benchmark import Benchmark
from cdsc_bench.data.corpus import LabelIndex
from cdsc_bench.data.suite import Task
from cdsc_bench.errors import InputError, logger
from cdsc_bench.execution.reuse import StalenessChecker
from cdsc_bench.registry.discovery import Registry
from cdsc_bench.results.entry import Entry, TaskResult, find_prediction_error
from cdsc_bench.results.metric_info import MetricInfo
from cdsc_bench.results.metric_scores import MetricScorer
from cdsc_bench.results.metrics import list_stored_metrics
from cdsc_bench.results.migrations import migrate_code_digest
from cdsc_bench.results.rescoring import rescore_entry
from cdsc_bench.results.summary import Summary


class _SourcedEntry(NamedTuple):
    entry: Entry
    entry_sources: list[str]


@dataclass(frozen=True)
class EntrySet:
    """The measured entries of one benchmark."""

    benchmark: Benchmark
    registry: Registry
    summaries: dict[str, Summary]
    """By label: the entry's name, followed by `@SOURCE[.CODE]` if the name is not unique."""
    entry_sources: dict[str, list[str]]
    """By label, the entry sources that contain the entry."""
    calculator: InfluenceCalculator | None
    """None if the label index is missing."""
    label_index: LabelIndex | None

    @classmethod
    def from_entries(
        cls,
        benchmark: Benchmark,
        registry: Registry,
        sourced_entries: Iterable[tuple[str, Entry]],
        label_index: LabelIndex | None,
    ) -> EntrySet:
        """Merge entries that have equal names and predictions.

        Args:
            benchmark: Entries of another protocol are ignored.
            registry: The installed components.
            sourced_entries: Pairs of an entry source and an entry, in order of precedence.
            label_index: Used to validate and rescore the entries, if it is available.

        Returns:
            The set. An entry with invalid predictions is skipped with a warning.
        """
        tasks, calculator = benchmark.suite.tasks, None
        if label_index:
            metric = registry.metrics[benchmark.suite.rank_by]()
            calculator = InfluenceCalculator(label_index, benchmark.protocol, metric)
        task_set = set(tasks)
        entries_by_name: dict[str, list[_SourcedEntry]] = defaultdict(list)
        for entry_source, entry in sourced_entries:
            if entry.protocol != benchmark.protocol:
                continue
            if not (entry := _drop_other_tasks(entry, task_set)).fits:
                continue
            if calculator and label_index:
                if error := find_prediction_error(entry, tasks, calculator.get_ground_truth):
                    logger.warning(
                        f"Skipping {entry.name!r} from {entry_source}: "
                        f"the entry is corrupt ({error})."
                    )
                    continue
                entry = rescore_entry(entry, label_index)
            _add_entry(entries_by_name[entry.name], entry, entry_source)
        summaries, sources_by_label = {}, {}
        for same_name_entries in entries_by_name.values():
            for label, (entry, entry_sources) in _assign_labels(same_name_entries).items():
                if summary := Summary.from_entry(entry, tasks):
                    summaries[label], sources_by_label[label] = summary, entry_sources
        return cls(benchmark, registry, summaries, sources_by_label, calculator, label_index)

    def select_metrics(self, names: Sequence[str]) -> EntrySet:
        """Return the same entries, ranked and tested by the first of the metrics `names`."""
        benchmark, calculator = self.benchmark.select_metrics(names, self.registry), None
        if self.label_index:
            metric = self.registry.metrics[benchmark.suite.rank_by]()
            calculator = InfluenceCalculator(self.label_index, benchmark.protocol, metric)
        entry_set = dataclasses.replace(self, benchmark=benchmark, calculator=calculator)
        # These cached properties do not depend on the metric.
        vars(entry_set).update(titles=self.titles, versions=self.versions)
        return entry_set

    @cached_property
    def scorers(self) -> dict[str, MetricScorer]:
        """By name, the stored metrics, which need no computation, and the requested ones."""
        benchmark, calculator = self.benchmark, self.calculator
        requested_names = benchmark.suite.rank_by, *benchmark.metric_names
        metrics = list_stored_metrics(self.registry)
        metrics += [self.registry.metrics[name] for name in requested_names]
        get_ground_truth = calculator.get_ground_truth if calculator else None
        scorers = {metric.name: MetricScorer(metric(), get_ground_truth) for metric in metrics}
        if calculator:
            scorers[calculator.metric.name] = calculator.scorer
        return scorers

    @cached_property
    def task_metric_names(self) -> list[str]:
        """The `scorers` that are reported by task: all but unrequested copies of another one."""
        requested_names = self.benchmark.suite.rank_by, *self.benchmark.metric_names
        return [
            name
            for name, scorer in self.scorers.items()
            if name in requested_names or not scorer.metric.task_metric
        ]

    @cached_property
    def ranking_metric(self) -> MetricInfo:
        """The metric of ranks, intervals, gains and tests."""
        return self.describe_metric(self.benchmark.suite.rank_by)

    def describe_metric(self, name: str) -> MetricInfo:
        """Return the title, the direction and the format of the metric `name`."""
        return MetricInfo.from_metric(self.registry.metrics[name]())

    @cached_property
    def cli_arguments(self) -> list[str]:
        """The command-line arguments that select the benchmark and load the plugin files."""
        return format_benchmark_arguments(self.benchmark, self.registry.files)

    @cached_property
    def titles(self) -> EntryTitles:
        """The entries' titles, which differ from the names of the published results."""
        configurations = {label: item.entry.configuration for label, item in self.summaries.items()}
        published_names = {result.name for result in self.benchmark.full_suite.published}
        return EntryTitles.from_configurations(configurations, self.registry, published_names)

    @cached_property
    def versions(self) -> dict[str, EntryVersion]:
        """By label, each entry with its staleness."""
        return {
            label: self.check_version(summary, self.entry_sources[label])
            for label, summary in self.summaries.items()
        }

    def check_version(self, summary: Summary, entry_sources: Sequence[str]) -> EntryVersion:
        """Compare `summary`, which was found in `entry_sources`, with the installed code."""
        is_local = list(entry_sources) == ["workspace"]
        is_stale = self._staleness_checker.is_stale(summary.entry, is_local=is_local)
        return EntryVersion(summary, entry_sources, is_stale)

    def compute_influence(self, label: str, tasks: tuple[Task, ...]) -> ScoreSample:
        """Return each text's influence on the mean score of the entry `label` over `tasks`."""
        return self.require_calculator().compute_influence(self.summaries[label], tasks)

    def require_calculator(self) -> InfluenceCalculator:
        """Return `calculator`.

        Raises:
            InputError: The label index is missing.
        """
        if self.calculator is None:
            raise InputError(
                f"The label index keys/{self.benchmark.protocol.digest}.json is missing. "
                f"To restore it, run any method: cdsc-bench run {shlex.join(self.cli_arguments)}"
            )
        return self.calculator

    @cached_property
    def _staleness_checker(self) -> StalenessChecker:
        return StalenessChecker(self.registry)


def _drop_other_tasks(entry: Entry, tasks: set[Task]) -> Entry:
    """Restrict `entry` to `tasks`, so that results of other tasks can't prevent a merge."""
    if all(result.task in tasks for fit in entry.fits for result in fit.results):
        return entry
    return entry.filter_results(tasks)


def _add_entry(same_name_entries: list[_SourcedEntry], entry: Entry, entry_source: str) -> None:
    """Merge `entry` into the first compatible item of `same_name_entries`, or append it."""
    for index, (other_entry, entry_sources) in enumerate(same_name_entries):
        if merged_entry := _try_merge(other_entry, entry):
            merged_sources = list(dict.fromkeys([*entry_sources, entry_source]))
            same_name_entries[index] = _SourcedEntry(merged_entry, merged_sources)
            return
    same_name_entries.append(_SourcedEntry(entry, [entry_source]))


def _try_merge(left: Entry, right: Entry) -> Entry | None:
    """Return one entry that covers both, or None if they disagree or would mix code versions."""
    if not left.agrees_with(right):
        return None
    left, right = _add_probabilities(left, right), _add_probabilities(right, left)
    if left.id == right.id and not left.has_input_conflict(right):
        return left.merge_fits(right.fits)
    left_cells, right_cells = left.cells().keys(), right.cells().keys()
    if left_cells >= right_cells:
        return left
    return right if right_cells >= left_cells else None


def _add_probabilities(entry: Entry, other: Entry) -> Entry:
    """Fill in the probabilities that only `other` has, if the same code made both entries."""
    codes = {migrate_code_digest(item.configuration.code) for item in (entry, other)}
    if len(codes) > 1:
        return entry
    other_cells = other.cells()

    def complete_result(result: TaskResult, seed: int | None) -> TaskResult:
        if result.probabilities or not (source := other_cells.get((result.task, seed))):
            return result
        metrics = source.metrics or result.metrics
        return replace(result, metrics=metrics, probabilities=source.probabilities)

    fits = (
        replace(fit, results=tuple(complete_result(result, fit.seed) for result in fit.results))
        for fit in entry.fits
    )
    return replace(entry, fits=tuple(fits))


def _assign_labels(same_name_entries: Sequence[_SourcedEntry]) -> dict[str, _SourcedEntry]:
    if len(same_name_entries) == 1:
        return {same_name_entries[0].entry.name: same_name_entries[0]}
    source_counts = Counter(item.entry_sources[0] for item in same_name_entries)
    entries_by_label: dict[str, _SourcedEntry] = {}
    for index, item in enumerate(same_name_entries, start=1):
        label = f"{item.entry.name}@{item.entry_sources[0]}"
        if source_counts[item.entry_sources[0]] > 1:
            label += f".{item.entry.configuration.code[:6]}"
        if label in entries_by_label:
            label += f".{index}"
        entries_by_label[label] = item
    return entries_by_label
