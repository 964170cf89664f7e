"""Progress bars on stderr, one per entry."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Sequence
from datetime import timedelta

from cdsc_bench.execution.executors.base import JobResults
from cdsc_bench.execution.job import Job, JobOutput
from cdsc_bench.system.remaining_time import RemainingTimeEstimator


class Countdown:
    """The estimated time until the last of an entry's `job_count` jobs ends."""

    def __init__(self, job_count: int) -> None:
        self._estimator = RemainingTimeEstimator(job_count)
        self._completed_count = 0
        self.end_time: float | None = None

    def record_job(self, timestamp: float, job_seconds: float) -> None:
        """Update `end_time` for a job that took `job_seconds` and ended at `timestamp`."""
        self._completed_count += 1
        self._estimator.add_sample(timestamp, self._completed_count)
        # Concurrent jobs end almost together, and the intervals between them overstate the rate.
        remaining_seconds = self._estimator.estimate_seconds(min_interval=job_seconds / 2)
        if remaining_seconds is not None:
            self.end_time = timestamp + remaining_seconds

    def __str__(self) -> str:
        remaining_seconds = round(self.end_time - time.monotonic()) if self.end_time else 0
        return f"{timedelta(seconds=remaining_seconds)} left" if remaining_seconds > 0 else ""


def show_progress(job_results: JobResults, jobs: Sequence[Job]) -> JobResults:
    """Yield `job_results` unchanged, advancing the bar of each job's entry."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
    from rich.table import Column

    columns = (
        # The names of a sweep differ only in their suffixes, so long names wrap.
        TextColumn("{task.description}", markup=False, table_column=Column(overflow="fold")),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.fields[countdown]}", style="progress.remaining"),
    )
    job_counts = Counter(job.entry.name for job in jobs)
    countdowns = {name: Countdown(job_count) for name, job_count in job_counts.items()}
    with Progress(*columns, console=Console(stderr=True)) as progress:
        bar_ids = {
            name: progress.add_task(name, total=job_count, countdown=countdowns[name])
            for name, job_count in job_counts.items()
        }
        for job, output in job_results:
            job_seconds = output.fit.seconds if isinstance(output, JobOutput) else None
            countdowns[job.entry.name].record_job(time.monotonic(), job_seconds or 0)
            progress.advance(bar_ids[job.entry.name])
            yield job, output
