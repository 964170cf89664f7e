"""A child process that can crash, hang or be killed without affecting its parent."""

from __future__ import annotations

import logging
import os
import signal
import subprocess
import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection, Pipe
from multiprocessing.process import BaseProcess
from typing import Any

import loky
from loky.backend.context import LokyContext

from cdsc_bench.errors import logger
from cdsc_bench.system.progress import enable_info_logging

NO_TELEMETRY_ENV = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "DO_NOT_TRACK": "1",
}


class _RecordingContext(LokyContext):  # type: ignore[misc]
    """Keeps the latest process, since loky reports an exit code only inside an error message."""

    latest_process: BaseProcess

    def Process(self, *arguments: Any, **options: Any) -> BaseProcess:
        process: BaseProcess = super().Process(*arguments, **options)
        self.latest_process = process
        return process


class WorkerProcess:
    """A single worker process, which starts immediately and calls `initializer` first.

    Each worker has a separate executor, so a crash fails only the call that it was running. The
    worker and its descendants are killed when the parent exits.
    """

    def __init__(self, environment: Mapping[str, str], initializer: Callable[[], object]) -> None:
        # loky restarts a worker whose memory use has grown, and warns of a leak. The restart is
        # intended, so suppress the warning.
        warnings.filterwarnings("ignore", "A worker was restarted", module="loky")
        self._parent_pipe = Pipe(duplex=False)
        self._context = _RecordingContext()
        self._executor = loky.ProcessPoolExecutor(
            max_workers=1,
            context=self._context,
            env={**NO_TELEMETRY_ENV, **environment},
            initializer=_initialize_worker,
            initargs=(self._parent_pipe[0], logger.isEnabledFor(logging.INFO), initializer),
        )
        # Only the parent handles SIGINT, so the child inherits the signal blocked. Starting the
        # resource tracker unblocks it, so start the tracker first.
        resource_tracker.ensure_running()
        previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            self.ready: Future[int] = self.submit(os.getpid)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)

    def submit[T](self, function: Callable[..., T], *arguments: Any) -> Future[T]:
        """Schedule `function(*arguments)` in the worker."""
        future: Future[T] = self._executor.submit(function, *arguments)
        return future

    def get_exit_code(self) -> int | None:
        """Return the worker's exit code, which is `-N` after signal N, or `None` if it is alive."""
        return self._context.latest_process.exitcode

    def kill(self) -> None:
        """Kill the worker and its descendants."""
        self._executor.shutdown(kill_workers=True)
        for connection in self._parent_pipe:
            connection.close()


def _initialize_worker(
    parent_pipe: Connection, log_info: bool, initializer: Callable[[], object]
) -> None:
    os.setsid()
    os.dup2(2, 1)  # Standard output is reserved for results.
    # `parent_pipe` reaches EOF however the parent exits, and the shell then kills the process
    # group. A thread could not do this reliably, since native code may hold the GIL.
    subprocess.Popen(["sh", "-c", "read line; kill -9 0"], stdin=parent_pipe.fileno())
    if log_info:
        enable_info_logging()
    initializer()
