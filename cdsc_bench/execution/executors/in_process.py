"""Execute jobs in the driver's process, for `--debug`."""

from __future__ import annotations

from collections.abc import Sequence

from cdsc_bench.data.corpus import Corpus
from cdsc_bench.execution.executors.base import Executor, JobResults
from cdsc_bench.execution.job import Job, run_job


class InProcessExecutor(Executor):
    """Runs jobs sequentially. An exception propagates, so that a debugger can inspect it."""

    def execute_jobs(self, jobs: Sequence[Job], corpus: Corpus) -> JobResults:
        for job in jobs:
            yield job, run_job(job, corpus)
