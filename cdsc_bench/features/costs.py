"""Separate a job's exclusive time from the cost of the cached features that it uses.

A cache records how long each item took to build. A job's clock stops while it builds an item or
waits for one, and the job is charged the recorded time whether or not it was the builder.
"""

from __future__ import annotations

import heapq
import struct
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from math import sumprod
from pathlib import Path
from statistics import fmean

from msgspec import Struct

SKETCH_SIZE = 64
HASH_BYTES = 4


class FeatureCost(Struct, frozen=True):
    """The recorded build time of the items that one fit used from one cache."""

    cache: str
    """A digest that is equal for uses of the same cache."""
    seconds: float
    sketch: bytes
    """The `SKETCH_SIZE` smallest hashes of the items' keys: a uniform sample of the items."""


def sum_feature_costs(costs: Iterable[FeatureCost]) -> float:
    """Return the seconds that it takes to build every item of `costs` once.

    The result is exact for uses whose items are identical or disjoint. A partial overlap is
    estimated from the sketches.
    """
    uses_by_cache: dict[str, dict[bytes, float]] = defaultdict(dict)
    for cost in costs:
        cache_uses = uses_by_cache[cost.cache]
        cache_uses[cost.sketch] = max(cost.seconds, cache_uses.get(cost.sketch, 0))
    return sum(map(_estimate_union_seconds, uses_by_cache.values()))


def _estimate_union_seconds(seconds_by_sketch: Mapping[bytes, float]) -> float:
    sketches = tuple(sorted(seconds_by_sketch))
    seconds = [seconds_by_sketch[sketch] for sketch in sketches]
    return max(sumprod(seconds, _estimate_cost_fractions(sketches)), *seconds)


@lru_cache(maxsize=256)  # The seeds and the entries of a suite use the same items.
def _estimate_cost_fractions(sketches: tuple[bytes, ...]) -> tuple[float, ...]:
    """Divide the cost of each sampled item among the uses that contain it."""
    samples = [struct.unpack(f">{len(sketch) // HASH_BYTES}I", sketch) for sketch in sketches]
    use_counts = Counter(key_hash for sample in samples for key_hash in sample)
    # Above the end of a full sketch, an item's absence from it carries no information.
    threshold = min(
        (sample[-1] for sample in samples if len(sample) == SKETCH_SIZE), default=float("inf")
    )
    fractions = []
    for sample in samples:
        comparable_hashes = [key_hash for key_hash in sample if key_hash <= threshold] or sample[:1]
        fractions.append(fmean([1 / use_counts[key_hash] for key_hash in comparable_hashes] or [1]))
    return tuple(fractions)


class Stopwatch:
    """Elapsed time on `clock`, excluding the intervals in which any pause is active."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock, self._lock = clock, threading.Lock()
        self._pauses: set[object] = set()
        self._seconds, self._last_time = 0.0, clock()

    def get_seconds(self) -> float:
        """Return the unpaused time so far."""
        with self._lock:
            return self._update_seconds()

    def set_paused(self, reason: object, is_paused: bool) -> None:
        """Start or end the pause that `reason` identifies."""
        with self._lock:
            self._update_seconds()
            if is_paused:
                self._pauses.add(reason)
            else:
                self._pauses.discard(reason)

    def _update_seconds(self) -> float:
        now = self._clock()
        if not self._pauses:
            self._seconds += now - self._last_time
        self._last_time = now
        return self._seconds


_process_clock = Stopwatch(time.perf_counter)
"""Wall time excluding library imports, which occur only in the first job of a process."""


def set_importing(is_importing: bool) -> None:
    """Stop or restart the clock of every accumulator."""
    _process_clock.set_paused("import", is_importing)


class CostAccumulator:
    """The exclusive time of one job or one cache build, and the cached items that it has used."""

    def __init__(self, private_directory: Path | None = None) -> None:
        self.private_directory = private_directory
        """Caches under this directory are not shared, so building them counts as exclusive time."""
        self.stopwatch = Stopwatch(_process_clock.get_seconds)
        self.item_seconds: dict[str, dict[bytes, float]] = defaultdict(dict)

    def build_feature_costs(self) -> list[FeatureCost]:
        """Summarise the use of each cache. Safe to call from another thread."""
        costs = []
        for cache, live_items in self.item_seconds.copy().items():
            items = live_items.copy()
            hashes = heapq.nsmallest(SKETCH_SIZE, {key[:HASH_BYTES] for key in items})
            costs.append(FeatureCost(cache, round(sum(items.values()), 4), b"".join(hashes)))
        return costs

    def compute_total_seconds(self) -> float:
        """Return the exclusive time plus the recorded cost of the items used."""
        return self.stopwatch.get_seconds() + sum_feature_costs(self.build_feature_costs())


# The job's accumulator is global so that threads started by a method find it.
_job_accumulator: CostAccumulator | None = None
_build_accumulator: ContextVar[CostAccumulator | None] = ContextVar(
    "build_accumulator", default=None
)


def _get_accumulator() -> CostAccumulator:
    """Return the innermost accumulator or, outside a job and a build, one that is discarded."""
    return _build_accumulator.get() or _job_accumulator or CostAccumulator()


@contextmanager
def open_job_accumulator(private_directory: Path) -> Iterator[CostAccumulator]:
    """Record the costs of the block as those of one job."""
    global _job_accumulator
    previous_accumulator, _job_accumulator = _job_accumulator, CostAccumulator(private_directory)
    try:
        yield _job_accumulator
    finally:
        _job_accumulator = previous_accumulator
        set_importing(False)


def get_exclusive_seconds() -> float:
    """Return the current job's exclusive time so far."""
    set_importing(False)  # The caller is not importing, even if the last sample was in an import.
    return _get_accumulator().stopwatch.get_seconds()


def is_shared_cache(directory: Path | None) -> bool:
    """Return whether other jobs can reuse what the current one stores in `directory`."""
    if directory is None:
        return False
    private_directory = _job_accumulator.private_directory if _job_accumulator else None
    return private_directory is None or not directory.is_relative_to(private_directory)


@contextmanager
def exclude_time() -> Iterator[None]:
    """Exclude the block from the exclusive time of the current job or cache build."""
    stopwatch, reason = _get_accumulator().stopwatch, object()
    stopwatch.set_paused(reason, True)
    try:
        yield
    finally:
        stopwatch.set_paused(reason, False)


def measure_build[T](build: Callable[[], T]) -> tuple[T, float]:
    """Return the result of `build` and its cost, which includes that of the caches it uses."""
    with exclude_time():
        accumulator = CostAccumulator()
        token = _build_accumulator.set(accumulator)
        try:
            return build(), accumulator.compute_total_seconds()
        finally:
            _build_accumulator.reset(token)


def charge_items(cache: str, item_seconds: Mapping[bytes, float]) -> None:
    """Record the use of items of `cache`. Keys are hashes; a repeated key is charged once."""
    if item_seconds:
        _get_accumulator().item_seconds[cache].update(item_seconds)
