"""Execute jobs in worker processes on this machine."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue

import loky
import psutil

from cdsc_bench.data.corpus import Corpus
from cdsc_bench.execution.executors.base import Executor, JobResults
from cdsc_bench.execution.executors.worker_supervisor import WorkerSupervisor
from cdsc_bench.execution.job import Job, JobFailure, JobOutput


@dataclass(frozen=True)
class ProcessPoolExecutor(Executor):
    """Runs jobs in a pool of supervised worker processes.

    Attributes:
        plugin_files: The plugin files that each worker loads.
        worker_count: The number of workers. If `None`, as many as the devices, cores and memory
            allow.
        timeout: The time limit of a job in seconds. If `None`, only idle jobs are stopped.
    """

    plugin_files: Sequence[Path]
    worker_count: int | None
    timeout: float | None

    def execute_jobs(self, jobs: Sequence[Job], corpus: Corpus) -> JobResults:
        # Each set of requirements gets its own pool, so that a large model does not limit the
        # parallelism of small ones.
        jobs_by_requirements: dict[tuple[str, int, float], list[Job]] = defaultdict(list)
        for job in sorted(jobs, key=_get_locality_key):
            jobs_by_requirements[job.backend.name, job.spec.cores, job.spec.memory_gb].append(job)
        for group in jobs_by_requirements.values():
            yield from self._run_pool(group, self._create_supervisors(group, corpus))

    def _create_supervisors(self, jobs: Sequence[Job], corpus: Corpus) -> list[WorkerSupervisor]:
        """Size the pool for `jobs`, which have equal requirements."""
        spec, devices = jobs[0].spec, jobs[0].backend.devices
        core_count = int(loky.cpu_count())
        compute_limit = len(devices) or core_count // spec.cores
        memory_limit = int(psutil.virtual_memory().available / 1e9 / spec.memory_gb)
        default_count = max(min(compute_limit, memory_limit), 1)
        worker_count = min(self.worker_count or default_count, len(jobs))
        device_environments = devices[:worker_count] or tuple({} for _ in range(worker_count))
        thread_count = max(core_count // len(device_environments), 1)
        return [
            WorkerSupervisor(corpus, self.plugin_files, thread_count, device_environment)
            for device_environment in device_environments
        ]

    def _run_pool(self, jobs: Sequence[Job], supervisors: Sequence[WorkerSupervisor]) -> JobResults:
        idle_supervisors: SimpleQueue[WorkerSupervisor] = SimpleQueue()
        for supervisor in supervisors:
            idle_supervisors.put(supervisor)

        def dispatch_job(job: Job) -> tuple[Job, JobOutput | JobFailure]:
            supervisor = idle_supervisors.get()
            try:
                return job, supervisor.try_run_job(job, self.timeout)
            finally:
                idle_supervisors.put(supervisor)

        thread_pool = ThreadPoolExecutor(len(supervisors))
        try:
            # No list of the futures is kept, so each output is freed once it has been consumed.
            for future in as_completed(thread_pool.submit(dispatch_job, job) for job in jobs):
                yield future.result()
        finally:
            for supervisor in supervisors:
                supervisor.close()
            thread_pool.shutdown(cancel_futures=True)


def _get_locality_key(job: Job) -> tuple[str, ...]:
    """Order sparse methods by task, so that a worker reuses the task's features from memory.

    Other methods keep their order, so that each entry finishes as early as it can.
    """
    if job.spec.method_class.uses_backend:
        return ()
    return job.tasks[0].source + job.tasks[0].target
