"""Detect a hung job, which unlike a slow job uses no CPU time and reports no progress.

The worker's parent does the check, so it also detects a hang in native code that holds the GIL.
"""

from __future__ import annotations

import faulthandler
import os
import re
import signal
import time
import traceback
from concurrent.futures import Future, wait
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any

import psutil

from cdsc_bench.system.progress import Pace

IDLE_TIMEOUT_SECONDS = 300
MIN_CPU_SECONDS = 0.05
"""Above the resolution of the kernel's counters, and below the cost of polling a lock."""
POLL_SECONDS = 0.25
STACK_TIMEOUT_SECONDS = 1
CORE_DIRECTORY = Path(__file__).parents[1]


class IdleJobError(Exception):
    """A job used under `MIN_CPU_SECONDS` of CPU time in `IDLE_TIMEOUT_SECONDS`."""


class WatchdogClient:
    """The worker's end of a `Watchdog`."""

    def __init__(self, report_pipe: Connection, stack_pipe: Connection) -> None:
        self._report_pipe, self._stack_pipe = report_pipe, stack_pipe
        self._next_report_time = 0.0

    def start_job(self) -> None:
        """Send this process's id, and make SIGUSR1 dump the stack, which needs no GIL."""
        faulthandler.register(signal.SIGUSR1, self._stack_pipe.fileno(), all_threads=False)
        self._report_pipe.send((os.getpid(), 0.0, Pace.last_update_time))

    def report_overhead(self) -> None:
        """Send the CPU time of the calling monitor thread, which does not count as job activity."""
        if time.monotonic() >= self._next_report_time:
            self._next_report_time = time.monotonic() + POLL_SECONDS
            self._report_pipe.send((os.getpid(), time.thread_time(), Pace.last_update_time))


class Watchdog:
    """Supervises the jobs of one worker from its parent process."""

    def __init__(self) -> None:
        self._report_pipe, report_sender = Pipe(duplex=False)
        self._stack_pipe, stack_sender = Pipe(duplex=False)
        self.client = WatchdogClient(report_sender, stack_sender)

    def supervise_job(self, future: Future[Any]) -> None:
        """Return when `future`, whose job has called `WatchdogClient.start_job`, is done.

        Raises:
            IdleJobError: The worker and its descendants used under `MIN_CPU_SECONDS` of CPU time
                in `IDLE_TIMEOUT_SECONDS`, and no `Pace` was updated. The caller must kill the
                worker.
        """
        pid, overhead_seconds, last_cpu_seconds, poll_count = None, 0.0, 0.0, 0
        update_time, last_update_time = 0.0, 0.0
        while True:
            is_done = bool(wait([future], POLL_SECONDS).done)
            while self._report_pipe.poll():
                pid, overhead_seconds, update_time = self._report_pipe.recv()
            if is_done:
                return
            if pid is None:
                continue
            # Count polls, since elapsed time also advances while the process is suspended.
            if poll_count % round(IDLE_TIMEOUT_SECONDS / POLL_SECONDS) == 0:
                cpu_seconds = _measure_cpu_seconds(pid) - overhead_seconds
                has_computed = abs(cpu_seconds - last_cpu_seconds) >= MIN_CPU_SECONDS
                if poll_count and not has_computed and update_time == last_update_time:
                    raise IdleJobError(self._describe_hang(pid))
                last_cpu_seconds, last_update_time = cpu_seconds, update_time
            poll_count += 1

    def _describe_hang(self, pid: int) -> str:
        return (
            f"Job used under {MIN_CPU_SECONDS:g} s of CPU time in {IDLE_TIMEOUT_SECONDS:g} s and "
            "was stopped as idle. Pass --timeout SECONDS to replace the idle check with a time "
            "limit.\n" + "".join(traceback.format_list(self._request_stack(pid)))
        ).rstrip()

    def _request_stack(self, pid: int) -> list[traceback.FrameSummary]:
        """Return the job's frames, outermost first, or none if the worker does not respond."""
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGUSR1)
        stack_dump = b""
        while self._stack_pipe.poll(POLL_SECONDS if stack_dump else STACK_TIMEOUT_SECONDS):
            stack_dump += os.read(self._stack_pipe.fileno(), 1 << 16)
        frames = []
        # faulthandler writes non-ASCII characters of a path as backslash escapes.
        for path, line, name in re.findall(rb'File "(.*)", line (\d+) in (.*)', stack_dump):
            filename, function = path.decode("unicode_escape"), name.decode("unicode_escape")
            if Path(filename).parent == Path(__file__).parent:
                break  # This frame and its callers belong to the executor.
            if CORE_DIRECTORY not in Path(filename).parents:
                frames.append(traceback.FrameSummary(filename, int(line), function))
        return frames[::-1]


def _measure_cpu_seconds(pid: int) -> float:
    """Return the CPU time of a process and its descendants, running or finished."""
    seconds = 0.0
    with suppress(psutil.Error):
        worker = psutil.Process(pid)
        for process in [worker, *worker.children(recursive=True)]:
            with suppress(psutil.Error):
                seconds += sum(process.cpu_times()[:4])
    return seconds
