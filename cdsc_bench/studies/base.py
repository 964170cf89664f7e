"""The base class of studies, and the context through which a study measures its points."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal

import msgspec
from msgspec import Struct

from cdsc_bench.analysis.significance import InfluenceCalculator
from cdsc_bench.contracts.method import Method
from cdsc_bench.contracts.metric import Metric
from cdsc_bench.data.benchmark import Benchmark
from cdsc_bench.data.corpus import Corpus
from cdsc_bench.data.protocol import Protocol
from cdsc_bench.data.suite import Task
from cdsc_bench.errors import InputError
from cdsc_bench.evaluation.entry_spec import EntrySpec, resolve_entry_specs
from cdsc_bench.execution.job import Job, JobFailure
from cdsc_bench.execution.runner import Runner
from cdsc_bench.registry.discovery import ComponentRegistry
from cdsc_bench.registry.method_spec import MethodLike, configure_method
from cdsc_bench.results.entry import Entry
from cdsc_bench.results.metric_info import MetricInfo
from cdsc_bench.results.summary import Summary
from cdsc_bench.studies.measurement import Measurement
from cdsc_bench.studies.result import StudyOutput
from cdsc_bench.tracking.tracked_run import run_and_upload


class StudyDefinition(Struct, frozen=True, forbid_unknown_fields=True):
    """The base class of studies. Fields are options, whose defaults a suite can override."""

    varied_field: ClassVar[str | None] = None
    """The protocol field that the study's `sizes` option sets."""
    methods: tuple[str, ...] = ()

    def run_study(self, context: StudyContext) -> StudyOutput:
        raise NotImplementedError


class JobsFailed(Exception):
    """Some jobs of a study failed. The results of the other jobs are stored.

    Attributes:
        failures: Each failed job, with its error message.
        jobs: All jobs that were started.
    """

    def __init__(self, failures: Sequence[JobFailure], jobs: Sequence[Job]) -> None:
        super().__init__(
            f"{len(failures)} of {len(jobs)} jobs failed. "
            f"The first is {failures[0].job}: {failures[0].reason}"
        )
        self.failures = failures
        self.jobs = jobs


@dataclass(frozen=True, eq=False)
class SweepPoint:
    """An entry to measure, and its overrides of the study's protocol."""

    spec: EntrySpec
    overrides: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def from_method(cls, method: Method, **overrides: Any) -> SweepPoint:
        return cls(EntrySpec.from_method(method), overrides)


Measurements = Mapping[SweepPoint, Measurement]


@dataclass(frozen=True)
class StudyContext:
    """The benchmark, methods, tasks and seeds of a study, and the runner for its jobs."""

    runner: Runner
    benchmark: Benchmark
    requests: Sequence[MethodLike]
    tasks: Sequence[Task]
    seed_count: int
    entries: list[Entry] = field(default_factory=list)
    """The entries that `measure_points` has produced so far."""

    @property
    def corpus(self) -> Corpus:
        return self.benchmark.corpus

    @property
    def method_registry(self) -> ComponentRegistry[type[Method]]:
        return self.runner.registry.methods

    @property
    def metric(self) -> MetricInfo:
        return MetricInfo.from_metric(self._create_metric())

    @property
    def has_published_metric(self) -> bool:
        """Whether published results, which are accuracies, are comparable with the scores."""
        return self.benchmark.suite.rank_by == "accuracy"

    @property
    def interval_note(self) -> str:
        scope = "and seeds" if self.seed_count > 1 else "only, since there is one seed"
        return f"{self.metric.caption}. ± is the 95% interval over documents {scope}."

    def resolve_specs(self, *requests: MethodLike) -> list[EntrySpec]:
        """Expand `requests`, by default the study's, to entry specs with distinct names."""
        specs = resolve_entry_specs(requests or self.requests, self.method_registry)
        return list({spec.name: spec for spec in specs}.values())

    def resolve_sizes(
        self,
        side: Literal["source", "target"],
        requested_sizes: Sequence[int],
        default_sizes: Iterable[int],
    ) -> list[int]:
        """Return ascending sample sizes that the `side` of every task can supply.

        Without `requested_sizes`, these are the feasible `default_sizes` and the maximum size.

        Raises:
            InputError: A requested size exceeds the document count of a task.
        """
        document_counts = {
            task: len(self.corpus.label_index.get_row_indices(getattr(task, side)))
            for task in self.tasks
        }
        smallest_task = min(document_counts, key=document_counts.__getitem__)
        max_size = document_counts[smallest_task]
        if not requested_sizes:
            return sorted({size for size in default_sizes if size < max_size} | {max_size})
        if max(requested_sizes) > max_size:
            raise InputError(
                f"--sizes includes {max(requested_sizes):,}, but the {side} of "
                f"{smallest_task.name} has only {max_size:,} documents. Pass smaller sizes, or "
                "choose other tasks with --task."
            )
        return sorted(set(requested_sizes))

    def measure_points(
        self, points: Iterable[SweepPoint], *, with_baselines: bool = False
    ) -> Measurements:
        """Run the missing jobs of `points`, and of their baselines if `with_baselines`.

        Raises:
            InputError: A task can't be scored with the suite's metric.
            JobsFailed: A job failed.
        """
        protocols = {
            point: msgspec.structs.replace(self.benchmark.protocol, **point.overrides)
            for point in points
        }
        specs_by_protocol: dict[Protocol, list[EntrySpec]] = defaultdict(list)
        baselines = {}
        for point, protocol in protocols.items():
            specs_by_protocol[protocol].append(point.spec)
            if with_baselines and point.spec.baseline:
                method = configure_method(point.spec.baseline, self.method_registry)
                baselines[point] = EntrySpec.from_method(method)
                specs_by_protocol[protocol].append(baselines[point])
        calculators = {
            protocol: self._create_calculator(protocol) for protocol in specs_by_protocol
        }
        entries = {
            (entry.protocol, entry.name): entry for entry in self._run_jobs(specs_by_protocol)
        }

        def build_measurement(
            protocol: Protocol, spec: EntrySpec, baseline_spec: EntrySpec | None = None
        ) -> Measurement:
            summary = Summary.from_entry(entries[protocol, spec.name], self.tasks)
            assert summary
            baseline = build_measurement(protocol, baseline_spec) if baseline_spec else None
            return Measurement(summary, calculators[protocol], baseline)

        return {
            point: build_measurement(protocol, point.spec, baselines.get(point))
            for point, protocol in protocols.items()
        }

    def _create_metric(self) -> Metric:
        return self.runner.registry.metrics[self.benchmark.suite.rank_by]()

    def _create_calculator(self, protocol: Protocol) -> InfluenceCalculator:
        metric = self._create_metric()
        calculator = InfluenceCalculator(self.corpus.label_index, protocol, metric)
        if unscorable_tasks := set(self.tasks) - set(calculator.filter_scorable_tasks(self.tasks)):
            raise InputError(
                f"The {self.metric.phrase} is undefined on the target of "
                f"{min(task.name for task in unscorable_tasks)}. Choose other tasks with --task."
            )
        return calculator

    def _run_jobs(self, specs_by_protocol: Mapping[Protocol, list[EntrySpec]]) -> Sequence[Entry]:
        requests = [
            (replace(self.benchmark, protocol=protocol), specs)
            for protocol, specs in specs_by_protocol.items()
        ]
        run_summary = run_and_upload(self.runner, requests, self.tasks, self.seed_count)
        if run_summary.failures:
            raise JobsFailed(run_summary.failures, run_summary.jobs)
        self.entries.extend(run_summary.entries)
        return run_summary.entries
