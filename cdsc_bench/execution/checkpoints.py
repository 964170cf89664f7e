"""The directory in which a job keeps the checkpoints that let it resume."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from cdsc_bench.system.hashing import compute_digest
from cdsc_bench.system.paths import get_cache_directory

if TYPE_CHECKING:
    from filelock import BaseFileLock


@contextmanager
def open_checkpoint_directory(*job_key: object) -> Iterator[Path]:
    """Yield the checkpoint directory of the job that `job_key` identifies.

    The directory is removed if the block succeeds, and is otherwise kept for the job's next
    attempt. Concurrent attempts at the same job get separate directories.
    """
    directory, lock = _lock_unused_directory(job_key)
    try:
        yield directory
        shutil.rmtree(directory, ignore_errors=True)
    finally:
        Path(lock.lock_file).unlink(missing_ok=True)
        lock.release()


def _lock_unused_directory(job_key: tuple[object, ...]) -> tuple[Path, BaseFileLock]:
    import filelock

    cache_directory = get_cache_directory()
    cache_directory.mkdir(parents=True, exist_ok=True)
    attempt_indices = count()
    while True:
        digest = compute_digest(*job_key, *range(next(attempt_indices)))
        directory = cache_directory / f"checkpoints-{digest}"
        lock = filelock.FileLock(directory.with_suffix(".lock"), blocking=False)
        try:
            lock.acquire()
        except filelock.Timeout:
            continue
        return directory, lock
