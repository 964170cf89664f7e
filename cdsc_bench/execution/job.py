"""A job is one fit with its predictions. Every executor runs it through `run_job`."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime

from cdsc_bench.contracts.backend import Backend
from cdsc_bench.data.corpus import Corpus
from cdsc_bench.data.suite import Task
from cdsc_bench.evaluation.entry_spec import EntrySpec
from cdsc_bench.evaluation.evaluator import EvaluationResult, evaluate_spec
from cdsc_bench.evaluation.fitting import open_fit_context
from cdsc_bench.execution.checkpoints import open_checkpoint_directory
from cdsc_bench.execution.job_inputs import track_input_files
from cdsc_bench.execution.resource_monitor import get_core_count, measure_resources
from cdsc_bench.identity.code_digest import CodeDigest
from cdsc_bench.results.entry import Entry, FitRecord


@dataclass(frozen=True, eq=False)
class Job:
    """One fit of an entry.

    Attributes:
        entry: The entry that the fit belongs to, with no fits.
        spec: The method's settings and rule.
        backend: The backend to compute on.
        code: The digest of the code that the job was planned with.
        tasks: The tasks to predict. There are several if they share a fit, as for a source-only
            method.
        seed: The seed, or `None` if the fit does not depend on one.
        versions: The library versions that the entry's fits must share.
        reason: Why no stored result is reused.
        snapshot: `spec`, pickled with the driver's state of the user's modules.
    """

    entry: Entry
    spec: EntrySpec
    backend: Backend
    code: CodeDigest
    tasks: tuple[Task, ...]
    seed: int | None
    versions: dict[str, str]
    reason: str
    snapshot: bytes | None = field(repr=False)

    def __str__(self) -> str:
        task_names = ", ".join(task.name for task in self.tasks)
        seed_suffix = "" if self.seed is None else f", seed {self.seed}"
        return f"{self.entry.name} on {task_names}{seed_suffix}"


@dataclass(frozen=True, eq=False)
class JobOutput:
    """What a finished job returns to the driver.

    Attributes:
        evaluation: The predicted probabilities.
        fit: The cost and provenance of the fit. It has no `results` until the driver scores it.
    """

    evaluation: EvaluationResult
    fit: FitRecord


@dataclass(frozen=True)
class JobFailure:
    """A job that raised, crashed or timed out, with the error message as `reason`."""

    job: Job
    reason: str


def run_job(job: Job, corpus: Corpus, on_sample: Callable[[], None] | None = None) -> JobOutput:
    """Fit and predict in this process.

    Args:
        job: The job to run.
        corpus: The corpus of the job's tasks.
        on_sample: Called from the resource monitor's thread after each of its samples.
    """
    with (
        open_checkpoint_directory(job.entry.id, job.tasks, job.seed) as checkpoint_directory,
        track_input_files(job.spec, job.code) as input_files,
        measure_resources(checkpoint_directory, on_sample) as usage,
        open_fit_context(job.seed or 0, job.backend, checkpoint_directory) as context,
    ):
        evaluation = evaluate_spec(job.spec, corpus, job.entry.protocol, job.tasks, context)
    fit = FitRecord(
        seed=job.seed,
        source_labels=evaluation.source_label_count,
        results=(),
        seconds=usage.seconds,
        peak_memory_mb=usage.peak_memory_mb,
        device=job.backend.device_name(),
        versions=job.versions,
        finished=datetime.now(UTC),
        log=tuple(record for record in context.records if math.isfinite(record[1])),
        scoring_seconds=evaluation.scoring_seconds,
        features=usage.features,
        cores=get_core_count(),
        input_files=tuple(input_files),
    )
    return JobOutput(evaluation, fit)
