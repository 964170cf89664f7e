"""Compare the requested entries with the workspace, and list the jobs that are missing."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property, partial

from msgspec.structs import replace

from cdsc_bench.data.benchmark import Benchmark
from cdsc_bench.data.suite import Suite, Task
from cdsc_bench.errors import InputError, logger
from cdsc_bench.evaluation.entry_spec import EntrySpec, resolve_entry_specs
from cdsc_bench.evaluation.evaluator import get_fit_key
from cdsc_bench.execution.configured_entry import ConfiguredEntry, configure_entries
from cdsc_bench.execution.executors.base import Executor
from cdsc_bench.execution.job import Job
from cdsc_bench.execution.job_inputs import compute_code_digest
from cdsc_bench.execution.reuse import StalenessChecker, find_change, resolve_entry
from cdsc_bench.execution.run_options import RunOptions
from cdsc_bench.execution.shared_fits import find_shared_fits
from cdsc_bench.registry.discovery import Registry
from cdsc_bench.results.entry import Entry, FitRecord
from cdsc_bench.results.workspace import Workspace

EntryRequests = Sequence[tuple[Benchmark, Sequence[EntrySpec]]]
"""The entries to compute under each of some protocols of one suite."""


@dataclass(eq=False)
class PlannedEntry:
    """An entry as the workspace holds it, with the results that it lacks.

    Attributes:
        configured: Its spec, backend and identity.
        entry: The stored entry that is reused, or a new entry with no fits.
        versions: The library versions of its jobs.
        reason: Why results are missing.
        superseded: Under `force`, the entry that would have been reused.
        get_shared_fits: Returns the reusable fits of other suites.
        copied_fits: Those of them that were added to `entry`, and are yet to be stored with it.
        missing_cells: The (task, seed) pairs to compute, as an ordered set.
        settings: For an oracle with missing cells, the entry of each setting.
    """

    configured: ConfiguredEntry
    entry: Entry
    versions: dict[str, str]
    reason: str
    superseded: Entry | None
    get_shared_fits: Callable[[], Sequence[FitRecord]] = tuple
    copied_fits: tuple[FitRecord, ...] = ()
    missing_cells: dict[tuple[Task, int | None], None] = field(default_factory=dict)
    settings: list[PlannedEntry] = field(default_factory=list)

    def require_cells(self, cells: Iterable[tuple[Task, int | None]]) -> None:
        """Add those of the (task, seed) pairs that no suite has stored to `missing_cells`."""
        spec = self.configured.spec
        samples_source = spec.uses_source and self.entry.protocol.source_size is not None
        is_seeded = spec.uses_seed or samples_source
        stored_cells = self.entry.cells()
        for task, seed in cells:
            cell = task, (seed if is_seeded else None)
            if cell not in stored_cells:
                self.missing_cells[cell] = None
        if self.missing_cells:
            self._copy_shared_fits()

    def _copy_shared_fits(self) -> None:
        """Copy each fit that has a missing cell, whole, so that its time is counted only once."""
        for fit in self.get_shared_fits():
            cells = {(result.task, fit.seed) for result in fit.results}
            if required_cells := cells & self.missing_cells.keys():
                self.copied_fits += (fit,)
                for cell in required_cells:
                    del self.missing_cells[cell]
        self.entry = self.entry.merge_fits(self.copied_fits)

    def get_missing_fits(self) -> list[tuple[tuple[Task, ...], int | None]]:
        """Group `missing_cells` into the fewest fits, and return the tasks and seed of each."""
        tasks_by_fit: dict[tuple[Hashable, int | None], list[Task]] = defaultdict(list)
        for task, seed in self.missing_cells:
            tasks_by_fit[get_fit_key(self.configured.spec, task), seed].append(task)
        return [(tuple(tasks), seed) for (_, seed), tasks in tasks_by_fit.items()]

    def build_jobs(self) -> list[Job]:
        """Return a job for each missing fit. An oracle has none: its `settings` have the jobs."""
        if self.settings:
            return []
        return [
            Job(
                entry=replace(self.entry, fits=()),
                spec=self.configured.spec,
                backend=self.configured.backend,
                code=self.configured.code,
                tasks=tasks,
                seed=seed,
                versions=self.versions,
                reason=self.reason,
                snapshot=self.configured.snapshot,
            )
            for tasks, seed in self.get_missing_fits()
        ]


@dataclass(frozen=True)
class RunPlan:
    """The entries of a run, and the jobs that complete them.

    Attributes:
        benchmark: The first requested benchmark, loaded. The others share its suite and corpus.
        tasks: The requested tasks.
        seed_count: The requested number of seeds.
        requested_entries: The entries that the run returns.
        all_entries: Those, the settings of their oracles, and their stale baselines.
    """

    benchmark: Benchmark
    tasks: Sequence[Task]
    seed_count: int
    requested_entries: list[PlannedEntry]
    all_entries: list[PlannedEntry]

    @cached_property
    def jobs(self) -> list[Job]:
        return [job for planned_entry in self.all_entries for job in planned_entry.build_jobs()]

    def filter_results(self, entry: Entry) -> Entry:
        """Restrict `entry` to the requested tasks and seeds."""
        return entry.filter_results(self.tasks, range(self.seed_count))


@dataclass
class Planner:
    """Builds the plan of one run on `tasks` with `seed_count` seeds."""

    registry: Registry
    workspace: Workspace
    executor: Executor
    options: RunOptions
    tasks: Sequence[Task]
    seed_count: int
    _entries_by_id: dict[str, PlannedEntry] = field(default_factory=dict, init=False)
    _stored_by_name: dict[str, list[Entry]] = field(default_factory=dict, init=False)

    def build_plan(self, requests: EntryRequests) -> RunPlan:
        """Plan the requested entries, then the entries that they depend on.

        Raises:
            InputError: A spec cannot be configured, or a task is invalid under a protocol.
        """
        benchmarks, requested_entries = [], []
        for unloaded_benchmark, specs in requests:
            # Configuring first reports a wrong backend before a dataset is downloaded.
            configured_entries = self._configure_entries(unloaded_benchmark, specs)
            benchmark = unloaded_benchmark.load(self.tasks)
            benchmarks.append(benchmark)
            requested_entries += self._plan_requested_entries(benchmark, configured_entries)
            self._plan_stale_baselines(benchmark, configured_entries)
        all_entries = list(self._entries_by_id.values())
        return RunPlan(benchmarks[0], self.tasks, self.seed_count, requested_entries, all_entries)

    def _configure_entries(
        self, benchmark: Benchmark, specs: Sequence[EntrySpec]
    ) -> list[ConfiguredEntry]:
        backends, rank_by = self.registry.backends, benchmark.suite.rank_by
        return configure_entries(specs, self.options.backend, backends, self.executor, rank_by)

    def _get_requested_cells(self) -> list[tuple[Task, int | None]]:
        return [(task, seed) for seed in range(self.seed_count) for task in self.tasks]

    def _plan_requested_entries(
        self, benchmark: Benchmark, configured_entries: Sequence[ConfiguredEntry]
    ) -> list[PlannedEntry]:
        planned_entries = []
        for configured_entry in configured_entries:
            planned_entry = self._plan_entry(benchmark, configured_entry, force=self.options.force)
            planned_entry.require_cells(self._get_requested_cells())
            planned_entries.append(planned_entry)
        for planned_entry in planned_entries:
            if planned_entry.configured.spec.rule == "oracle" and planned_entry.missing_cells:
                self._plan_oracle_settings(benchmark, planned_entry)
        return planned_entries

    def _plan_oracle_settings(self, benchmark: Benchmark, oracle: PlannedEntry) -> None:
        """Plan each setting as an entry without a rule, on the cells that `oracle` lacks."""
        for setting in oracle.configured.spec.settings:
            configured_entry = ConfiguredEntry.from_spec(
                EntrySpec.from_method(setting), oracle.configured.backend, benchmark.suite.rank_by
            )
            planned_entry = self._plan_entry(benchmark, configured_entry, force=self.options.force)
            planned_entry.require_cells(oracle.missing_cells)
            oracle.settings.append(planned_entry)

    def _plan_stale_baselines(
        self, benchmark: Benchmark, configured_entries: Sequence[ConfiguredEntry]
    ) -> None:
        """Plan the unrequested baselines that would otherwise give a gain over a stale entry."""
        configurations = [configured_entry.configuration for configured_entry in configured_entries]
        baseline_names = {configuration.baseline for configuration in configurations}
        baseline_names -= {configuration.name for configuration in configurations}
        for name in sorted(filter(None, baseline_names)):
            if baseline := self._configure_stale_baseline(benchmark, name):
                logger.warning(f"Also running the baseline {name}, whose stored result is stale.")
                planned_entry = self._plan_entry(benchmark, baseline, force=False)
                planned_entry.require_cells(self._get_requested_cells())

    def _plan_entry(
        self, benchmark: Benchmark, configured_entry: ConfiguredEntry, *, force: bool
    ) -> PlannedEntry:
        """Find the stored entry to extend. Equal configurations share one `PlannedEntry`."""
        baseline_code = self._compute_baseline_code(configured_entry)
        configuration = replace(configured_entry.configuration, baseline_code=baseline_code)
        expected = Entry(benchmark.protocol, configuration)
        if expected.id not in self._entries_by_id:
            code = configured_entry.code
            versions = self.executor.get_library_versions(code, configured_entry.backend)
            stored_entries = self.workspace.read_entries(benchmark.suite.name, expected.name)
            arguments = expected, configured_entry.spec.method_class, code, versions, stored_entries
            entry, reason = resolve_entry(*arguments, force=False)
            superseded_entry = None
            if force:
                superseded_entry = entry
                entry, reason = resolve_entry(*arguments, force=True)
            planned_entry = PlannedEntry(
                configured_entry, entry, versions, reason, superseded_entry
            )
            if not force:
                find_fits = partial(self._find_shared_fits, benchmark.full_suite, planned_entry)
                planned_entry.get_shared_fits = cache(find_fits)
            self._entries_by_id[expected.id] = planned_entry
        return self._entries_by_id[expected.id]

    def _find_shared_fits(self, suite: Suite, planned_entry: PlannedEntry) -> list[FitRecord]:
        entry, configured_entry = planned_entry.entry, planned_entry.configured
        if entry.name not in self._stored_by_name:
            self._stored_by_name[entry.name] = self.workspace.read_entries(None, entry.name)

        def is_reusable(stored_entry: Entry) -> bool:
            expected = replace(entry, configuration=configured_entry.configuration)
            method_class = configured_entry.spec.method_class
            return not find_change(
                stored_entry, expected, method_class, configured_entry.code, planned_entry.versions
            )

        return find_shared_fits(entry, suite, self._stored_by_name[entry.name], is_reusable)

    def _compute_baseline_code(self, configured_entry: ConfiguredEntry) -> str | None:
        method_name = (configured_entry.configuration.baseline or "").partition(":")[0]
        if method_name not in self.registry.methods.get_names():
            return None
        method_class = self.registry.methods[method_name]
        return compute_code_digest(method_class, type(configured_entry.backend)).digest

    def _configure_stale_baseline(self, benchmark: Benchmark, name: str) -> ConfiguredEntry | None:
        """Configure the baseline `name` if all its stored results on some task are stale."""
        checker = StalenessChecker(self.registry)
        workspaces = [self.workspace, *map(Workspace, self.registry.entry_directories)]
        stale_flags_by_task: dict[Task, list[bool | None]] = defaultdict(list)
        for workspace in workspaces:
            for entry in workspace.read_entries(benchmark.suite.name, name):
                if entry.protocol == benchmark.protocol:
                    is_stale = checker.is_stale(entry, is_local=workspace is self.workspace)
                    for task, _ in entry.filter_results(self.tasks).cells():
                        stale_flags_by_task[task].append(is_stale)
        if any(map(all, stale_flags_by_task.values())):
            with suppress(InputError):  # Its parameters no longer exist, so it gives no gain.
                specs = resolve_entry_specs([name], self.registry.methods)
                return self._configure_entries(benchmark, specs)[0]
        return None
