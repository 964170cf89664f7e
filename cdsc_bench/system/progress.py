"""Log progress at the INFO level, and show those messages on standard error."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import ClassVar

from cdsc_bench.errors import logger
from cdsc_bench.system.formatting import duration
from cdsc_bench.system.remaining_time import RemainingTimeEstimator

INITIAL_DELAY_SECONDS = 15
LOG_INTERVAL_SECONDS = 120


class Pace:
    """Logs the progress and the estimated remaining time of a long loop, at the INFO level.

    Args:
        description: The start of each message, such as "Training steps".
        total: The number of work units in the loop.
        completed: The number of units that were completed earlier, as when resuming.
    """

    last_update_time: ClassVar[float] = 0.0
    """When any loop of this process last called `update`. The idle check reads it."""

    def __init__(self, description: str, total: int, completed: int = 0) -> None:
        self._description = description
        self._total = total
        self._initial_count = completed
        self._estimator = RemainingTimeEstimator(total - completed)
        self._next_log_time = time.monotonic() + INITIAL_DELAY_SECONDS

    def update(self, completed: float) -> None:
        """Log a progress message if the log interval has elapsed.

        The call also marks the job as active, so a job that waits for a server is not stopped.

        Args:
            completed: The number of work units completed so far.
        """
        now = Pace.last_update_time = time.monotonic()
        self._estimator.add_sample(now, completed - self._initial_count)
        if now < self._next_log_time or completed >= self._total:
            return
        remaining_seconds = self._estimator.estimate_seconds()
        if remaining_seconds is None:
            return
        remaining_time = duration(remaining_seconds)
        logger.info(
            f"{self._description}: {int(completed):,} of {self._total:,}, "
            f"about {remaining_time} left"
        )
        self._next_log_time = now + LOG_INTERVAL_SECONDS


class _StderrHandler(logging.Handler):
    """Looks up `sys.stderr` for each record, since progress bars and workers replace it."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr)


def enable_info_logging() -> ExitStack:
    """Show the package's INFO messages, on standard error unless logging is already configured.

    Returns:
        A context manager that restores the previous configuration on exit.
    """
    cleanup = ExitStack()
    if not logger.isEnabledFor(logging.INFO):
        cleanup.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.INFO)
    if not logger.hasHandlers():
        handler = _StderrHandler()
        logger.addHandler(handler)
        cleanup.callback(logger.removeHandler, handler)
    return cleanup


@contextmanager
def show_info_logs(enabled: bool = True) -> Iterator[None]:
    """Apply `enable_info_logging` within the block if `enabled`. New workers inherit it."""
    with enable_info_logging() if enabled else ExitStack():
        yield
