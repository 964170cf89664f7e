"""Score the outputs of jobs in the driver, and write them to the workspace."""

from __future__ import annotations

from functools import cache, partial
from pathlib import Path

from msgspec.structs import replace

from cdsc_bench.evaluation.oracle import build_oracle_fit
from cdsc_bench.execution.job import Job, JobFailure, JobOutput
from cdsc_bench.execution.planner import PlannedEntry, RunPlan
from cdsc_bench.identity.checksums import find_file_conflict
from cdsc_bench.registry.discovery import Registry
from cdsc_bench.results.entry import Entry, TaskResult
from cdsc_bench.results.metric_scores import MetricScorer
from cdsc_bench.results.metrics import GroundTruth, get_stored_metrics
from cdsc_bench.results.rescoring import rescore_entry
from cdsc_bench.results.workspace import Workspace


class ResultRecorder:
    """Writes each fit of a plan as a fragment when it finishes, and merges them at the end.

    Attributes:
        failures: The jobs that failed, or whose output was rejected.
    """

    def __init__(self, plan: RunPlan, workspace: Workspace, registry: Registry) -> None:
        self.failures: list[JobFailure] = []
        self._plan = plan
        self._workspace = workspace
        self._registry = registry
        self._label_index = plan.benchmark.corpus.label_index
        self._get_truth = cache(partial(GroundTruth.from_task, self._label_index))
        self._input_files = {
            planned_entry.entry.id: planned_entry.entry.get_input_files()
            for planned_entry in plan.all_entries
        }
        workspace.save_label_index(self._label_index)

    def record_job(self, job: Job, output: JobOutput | JobFailure) -> None:
        """Store the scored `output`, unless the job failed or an input file changed meanwhile."""
        if isinstance(output, JobFailure):
            self.failures.append(output)
            return
        input_files = self._input_files[job.entry.id]
        if conflict := find_file_conflict(input_files, output.fit.input_files):
            self.failures.append(JobFailure(job, f"{conflict} during the run. Run again."))
            return
        input_files.update(output.fit.input_files)
        fit = replace(output.fit, results=self._score_output(job, output))
        self._workspace.save_fragment(replace(job.entry, fits=(fit,)))

    def finalize_entries(self) -> dict[Path, Entry]:
        """Derive the oracles, merge all fragments, and return the stored entries by path."""
        for planned_entry in self._plan.all_entries:
            if planned_entry.settings:
                self._record_oracle(planned_entry)
        stored_entries = {}
        for planned_entry in self._plan.all_entries:
            if planned_entry.superseded:
                self._keep_confirmed_fits(planned_entry.entry, planned_entry.superseded)
            path = self._workspace.get_entry_path(planned_entry.entry)
            if entry := self._workspace.merge_fragments(path):
                stored_entries[path] = entry
        return stored_entries

    def _score_output(self, job: Job, output: JobOutput) -> tuple[TaskResult, ...]:
        return tuple(
            TaskResult.from_probabilities(
                task,
                self._get_truth(job.entry.protocol, task),
                probabilities,
                get_stored_metrics(self._registry),
                output.evaluation.chosen_name,
            )
            for task, probabilities in output.evaluation.probabilities.items()
        )

    def _record_oracle(self, oracle: PlannedEntry) -> None:
        """Store each missing fit of `oracle` for which all its settings have results."""
        metric = self._registry.metrics[self._plan.benchmark.suite.rank_by]()
        scorer = MetricScorer(metric, partial(self._get_truth, oracle.entry.protocol))
        setting_entries = [
            rescore_entry(self._read_entry(setting.entry), self._label_index)
            for setting in oracle.settings
        ]
        fits = [
            fit
            for tasks, seed in oracle.get_missing_fits()
            if (fit := build_oracle_fit(setting_entries, tasks, seed, scorer))
        ]
        if fits:
            self._workspace.save_fragment(replace(oracle.entry, fits=tuple(fits)))

    def _keep_confirmed_fits(self, forced_entry: Entry, superseded_entry: Entry) -> None:
        """Copy the results that a forced run did not recompute, if it reproduced the others."""
        recomputed_entry = self._read_entry(forced_entry)
        if recomputed_entry.fits and recomputed_entry.agrees_with(superseded_entry):
            self._workspace.save_fragment(recomputed_entry.merge_fits(superseded_entry.fits))

    def _read_entry(self, entry: Entry) -> Entry:
        """Return `entry` with the fits that are on disk now."""
        return self._workspace.load_entry(self._workspace.get_entry_path(entry)) or entry
