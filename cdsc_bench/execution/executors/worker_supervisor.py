"""Run jobs one at a time in a worker process, so that a crash or a hang fails only its job."""

from __future__ import annotations

import signal
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import BrokenExecutor
from dataclasses import replace
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path

from cdsc_bench.data.corpus import Corpus
from cdsc_bench.errors import format_exception
from cdsc_bench.execution.job import Job, JobFailure, JobOutput, run_job
from cdsc_bench.execution.job_inputs import check_library_versions, restore_spec
from cdsc_bench.execution.resource_monitor import apply_thread_limit
from cdsc_bench.execution.watchdog import IdleJobError, Watchdog, WatchdogClient
from cdsc_bench.registry.discovery import Registry
from cdsc_bench.system.output_relay import open_relay, redirect_output
from cdsc_bench.system.worker_process import WorkerProcess

THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
ALLOCATOR_ENV = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**26)}
"""Makes glibc reuse freed arrays. By default, it unmaps each, and the next one page-faults."""

# Set in each worker process by `_initialize_worker`.
_corpus: Corpus
_watchdog_client: WatchdogClient


class WorkerSupervisor:
    """Owns one worker process, which it starts on demand and replaces after a crash or a timeout.

    Args:
        corpus: The corpus, which is sent to each worker once.
        plugin_files: The plugin files that the worker loads.
        thread_count: The number of threads for numerical libraries, up to `OMP_NUM_THREADS`.
        device_environment: The environment variables that select the worker's device.
    """

    def __init__(
        self,
        corpus: Corpus,
        plugin_files: Sequence[Path],
        thread_count: int,
        device_environment: Mapping[str, str],
    ) -> None:
        self._environment = {
            **dict.fromkeys(THREAD_VARIABLES, str(apply_thread_limit(thread_count))),
            **ALLOCATOR_ENV,
            **device_environment,
            "PYTHONHASHSEED": "0",  # Makes the iteration order of a set of strings reproducible.
        }
        self._relay = open_relay()
        self._initializer = partial(_initialize_worker, corpus, plugin_files, self._relay)
        self._worker: WorkerProcess | None = None
        self._lock = threading.Lock()
        self._is_closed = False

    def try_run_job(self, job: Job, timeout: float | None) -> JobOutput | JobFailure:
        """Run `job` in the worker, for up to `timeout` seconds or, if `None`, until it is idle."""
        with self._lock:
            if self._is_closed:
                return JobFailure(job, "The run was stopped before the job started.")
            if self._worker is None:
                self._watchdog = Watchdog()
                initializer = partial(self._initializer, self._watchdog.client)
                self._worker = WorkerProcess(self._environment, initializer)
            worker = self._worker
        try:
            worker.ready.result()
            future = worker.submit(_run_job_in_worker, job, timeout is None)
            if timeout is None:
                self._watchdog.supervise_job(future)
            output = future.result(timeout)
            return JobFailure(job, output) if isinstance(output, str) else output
        except IdleJobError as error:
            reason = str(error)
        except TimeoutError:
            reason = f"Job exceeded --timeout {timeout:g} and was stopped. Increase --timeout."
        except BrokenExecutor as error:
            reason = _describe_crash(error, worker.get_exit_code())
        except Exception as error:
            reason = f"Job can't be sent to a worker process: {error.__cause__ or error}"
        with self._lock:
            self._worker = None
            worker.kill()
        return JobFailure(job, reason)

    def close(self) -> None:
        """Kill the worker, which fails its current job, and reject further jobs."""
        with self._lock:
            self._is_closed = True
            if self._worker:
                self._worker.kill()
            self._relay.close()


def _describe_crash(error: BrokenExecutor, exit_code: int | None) -> str:
    # Only an error in the worker's own protocol, such as unpickling the job, has a cause.
    if error.__cause__ or exit_code is None:
        return f"The worker process failed: {error.__cause__ or error}"
    if -exit_code in signal.Signals:
        status = f"was terminated by {signal.Signals(-exit_code).name}"
    else:
        status = f"exited with code {exit_code}"
    return (
        f"The worker process {status}. If it ran out of memory, lower --jobs; "
        "to debug it, pass --debug."
    )


def _initialize_worker(
    corpus: Corpus, plugin_files: Sequence[Path], relay: Connection, watchdog_client: WatchdogClient
) -> None:
    global _corpus, _watchdog_client
    _corpus, _watchdog_client = corpus, watchdog_client
    redirect_output(relay)
    if plugin_files:
        Registry(plugin_files)


def _run_job_in_worker(job: Job, use_watchdog: bool) -> JobOutput | str:
    """Return the job's output, or its error as text, since an exception may not be picklable."""
    on_sample = None
    if use_watchdog:
        _watchdog_client.start_job()
        on_sample = _watchdog_client.report_overhead
    try:
        check_library_versions(job.code, job.versions)
        spec = restore_spec(job.spec, job.backend, job.code, job.snapshot)
        return run_job(replace(job, spec=spec), _corpus, on_sample)
    except (Exception, SystemExit) as error:
        return format_exception(error)
