"""Measure the time, memory and cached features that a job uses."""

from __future__ import annotations

import os
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec
import psutil

from cdsc_bench.features.costs import FeatureCost, open_job_accumulator, set_importing

SAMPLE_INTERVAL_SECONDS = 0.02
SAVE_INTERVAL_SECONDS = 5


@dataclass
class ResourceUsage:
    """The cost of a job."""

    seconds: float = 0
    """Wall time, excluding library imports and building or waiting for a cache."""
    peak_memory_mb: float = 0
    features: tuple[FeatureCost, ...] = ()


@contextmanager
def measure_resources(
    checkpoint_directory: Path, on_sample: Callable[[], None] | None
) -> Iterator[ResourceUsage]:
    """Measure the block's own time, its cached features and this process's peak resident memory.

    Args:
        checkpoint_directory: If the job creates it, the usage is saved there periodically, so that
            a resumed job includes the usage of its earlier attempts.
        on_sample: Called from the monitoring thread after each sample.

    Yields:
        The usage, which is complete when the block ends.
    """
    usage_path = checkpoint_directory / "cost.json"
    previous_usage, usage = ResourceUsage(), ResourceUsage()
    with suppress(OSError, ValueError):
        previous_usage = msgspec.json.decode(usage_path.read_bytes(), type=ResourceUsage)
    usage.peak_memory_mb = previous_usage.peak_memory_mb
    process, job_thread_id = psutil.Process(), threading.get_ident()
    stop_event = threading.Event()

    def sample_memory() -> None:
        usage.peak_memory_mb = max(usage.peak_memory_mb, round(process.memory_info().rss / 1e6, 1))

    def update_times() -> None:
        usage.seconds = round(previous_usage.seconds + accumulator.stopwatch.get_seconds(), 4)
        usage.features = tuple(
            dict.fromkeys([*previous_usage.features, *accumulator.build_feature_costs()])
        )

    def monitor_job() -> None:
        next_save_time = time.perf_counter() + SAVE_INTERVAL_SECONDS
        while not stop_event.wait(SAMPLE_INTERVAL_SECONDS):
            set_importing(_is_importing(job_thread_id))
            sample_memory()
            if on_sample:
                on_sample()
            if time.perf_counter() > next_save_time:
                next_save_time = time.perf_counter() + SAVE_INTERVAL_SECONDS
                update_times()
                with suppress(OSError):
                    usage_path.write_bytes(msgspec.json.encode(usage))

    with open_job_accumulator(checkpoint_directory) as accumulator:
        monitor_thread = threading.Thread(target=monitor_job, daemon=True)
        monitor_thread.start()
        try:
            yield usage
        finally:
            stop_event.set()
            monitor_thread.join()
            update_times()
            sample_memory()


def get_core_count() -> int:
    """Return how many cores this process may use: its thread limit, or all that are available."""
    import loky

    return apply_thread_limit(int(loky.cpu_count()))


def apply_thread_limit(thread_count: int) -> int:
    """Return `thread_count`, capped by `OMP_NUM_THREADS` if that is set."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(max(int(limit), 1), thread_count) if limit.isdigit() else thread_count


def _is_importing(thread_id: int) -> bool:
    """Return whether the thread is inside an import that began within the job."""
    for frame, _ in traceback.walk_stack(sys._current_frames()[thread_id]):
        if frame.f_code.co_filename == "<frozen importlib._bootstrap>":
            return True
        if frame.f_globals.get("__name__") == "cdsc_bench.execution.job":
            break  # A script may call run() while it is itself being imported.
    return False
