"""Estimate the time that a loop has left."""

from __future__ import annotations

from collections import deque


class RemainingTimeEstimator:
    """Extrapolates the rate of the second half of the work so far.

    The first half is ignored because it includes one-time costs, such as starting workers, loading
    a model and compiling it.

    Args:
        total: The number of work units in the loop.
    """

    def __init__(self, total: float) -> None:
        self._total = total
        self._samples: deque[tuple[float, float]] = deque()

    def add_sample(self, timestamp: float, completed: float) -> None:
        """Record that `completed` units were done at `timestamp`, in seconds."""
        self._samples.append((timestamp, completed))
        while len(self._samples) > 2 and self._samples[1][1] <= completed / 2:
            self._samples.popleft()

    def estimate_seconds(self, min_interval: float = 0) -> float | None:
        """Return the seconds from the last sample to the end of the loop.

        Args:
            min_interval: The shortest interval, in seconds, on which the rate can be measured.

        Returns:
            The estimate, or None if the samples are too few or too close together.
        """
        if not self._samples:
            return None
        (start_time, start_count), (end_time, end_count) = self._samples[0], self._samples[-1]
        if end_count <= start_count or end_time - start_time < min_interval:
            return None
        return (end_time - start_time) / (end_count - start_count) * (self._total - end_count)
