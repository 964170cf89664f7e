"""Plan a run, execute its jobs, and summarize its results."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from cdsc_bench.data.corpus import LabelIndex
from cdsc_bench.data.suite import Suite, Task
from cdsc_bench.errors import logger
from cdsc_bench.execution.executors.base import Executor
from cdsc_bench.execution.executors.in_process import InProcessExecutor
from cdsc_bench.execution.executors.process_pool import ProcessPoolExecutor
from cdsc_bench.execution.job import Job, JobFailure
from cdsc_bench.execution.planner import EntryRequests, Planner, RunPlan
from cdsc_bench.execution.progress_bars import show_progress
from cdsc_bench.execution.recorder import ResultRecorder
from cdsc_bench.execution.run_options import RunOptions, validate_positive
from cdsc_bench.execution.usage_estimate import log_usage_estimates
from cdsc_bench.registry.discovery import Registry
from cdsc_bench.results.entry import Entry
from cdsc_bench.results.rescoring import rescore_entry
from cdsc_bench.results.workspace import Workspace
from cdsc_bench.system.paths import StrPath
from cdsc_bench.system.progress import show_info_logs


@dataclass(frozen=True)
class RunSummary:
    """The results of a run.

    Attributes:
        entries: The requested entries that have results, on the requested tasks and seeds.
        jobs: The jobs that the workspace lacked.
        failures: The jobs that failed.
        label_index: The labels of the corpus.
        reused_count: The number of requested (entry, task, seed) results that were already stored.
        stored_entries: Every entry of the plan in full, by its path in the workspace.
    """

    entries: list[Entry]
    jobs: list[Job]
    failures: list[JobFailure]
    label_index: LabelIndex
    reused_count: int
    stored_entries: dict[Path, Entry]


@dataclass(frozen=True)
class Runner:
    """Computes the results that `workspace` lacks."""

    registry: Registry
    workspace: Workspace
    options: RunOptions

    @contextmanager
    def open_executor(self, requests: EntryRequests) -> Iterator[Executor]:
        """Yield the executor that `options` selects, and close it on exit.

        Raises:
            InputError: Ray is requested, but is not installed or its cluster is unreachable.
        """
        with (
            show_info_logs(self.options.progress),
            closing(self._create_executor(requests)) as executor,
        ):
            yield executor

    def build_plan(
        self, executor: Executor, requests: EntryRequests, tasks: Sequence[Task], seed_count: int
    ) -> RunPlan:
        """List the jobs that complete `requests` on `tasks` and `seed_count` seeds."""
        planner = Planner(self.registry, self.workspace, executor, self.options, tasks, seed_count)
        return planner.build_plan(requests)

    def execute_plan(self, executor: Executor, plan: RunPlan) -> RunSummary:
        """Run the jobs of `plan` and store their results. Under `dry_run`, write nothing."""
        log_usage_estimates(plan.jobs, plan.benchmark.corpus)
        if self.options.dry_run:
            entries = (planned_entry.entry for planned_entry in plan.all_entries)
            stored_entries = {self.workspace.get_entry_path(entry): entry for entry in entries}
            return self._summarize_run(plan, stored_entries, failures=[])
        recorder = ResultRecorder(plan, self.workspace, self.registry)
        for planned_entry in plan.all_entries:
            if planned_entry.copied_fits:
                self.workspace.save_fragment(
                    replace(planned_entry.entry, fits=planned_entry.copied_fits)
                )
        with ExitStack() as stack:
            job_results = executor.execute_jobs(plan.jobs, plan.benchmark.corpus)
            stack.enter_context(closing(job_results))
            if self.options.progress and plan.jobs:
                job_results = stack.enter_context(closing(show_progress(job_results, plan.jobs)))
            for job, output in job_results:
                recorder.record_job(job, output)
        return self._summarize_run(plan, recorder.finalize_entries(), recorder.failures)

    def _create_executor(self, requests: EntryRequests) -> Executor:
        options, backends = self.options, self.registry.backends
        if options.debug:
            return InProcessExecutor()
        if not options.ray:
            return ProcessPoolExecutor(self.registry.files, options.jobs, options.timeout)
        from cdsc_bench.execution.executors.ray_cluster import RayExecutor

        classes: list[type] = [spec.method_class for _, specs in requests for spec in specs]
        classes += [backends[name] for name in backends.get_names()]
        return RayExecutor(options.ray, classes, options.jobs, options.timeout)

    def _summarize_run(
        self, plan: RunPlan, stored_entries: dict[Path, Entry], failures: list[JobFailure]
    ) -> RunSummary:
        label_index = plan.benchmark.corpus.label_index
        entries, reused_count = [], 0
        for planned_entry in plan.requested_entries:
            reused_count += len(plan.filter_results(planned_entry.entry).cells())
            stored_entry = stored_entries.get(self.workspace.get_entry_path(planned_entry.entry))
            if stored_entry and (entry := plan.filter_results(stored_entry)).fits:
                entries.append(rescore_entry(entry, label_index))
        return RunSummary(entries, plan.jobs, failures, label_index, reused_count, stored_entries)


def load_registry(plugins: Iterable[StrPath]) -> Registry:
    """Load the installed plugins and the files `plugins`, with a warning for each that fails."""
    registry = Registry(plugins)
    for plugin, reason in registry.load_errors.items():
        logger.warning(f"Plugin {plugin} failed to load: {reason.splitlines()[0]}")
    return registry


def resolve_seed_count(suite: Suite, seeds: int | None) -> int:
    """Return `seeds`, or the suite's seed count if it is None.

    Raises:
        InputError: `seeds` is not positive.
    """
    validate_positive("seeds", seeds)
    return seeds or suite.seeds
