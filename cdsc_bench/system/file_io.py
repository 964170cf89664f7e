"""Atomic file writes and inter-process file locks."""

import os
import stat
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from cdsc_bench.errors import InputError


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[BinaryIO]:
    """Open a temporary file that atomically replaces `path` when the block exits normally.

    An existing file keeps its mode and, where permitted, its owner and group.

    Args:
        path: The destination. Missing parent directories are created. If it is a symlink, its
            target is replaced.
        durable: Whether to call `fsync`. Without it, a power failure may corrupt the file.

    Yields:
        The file, opened for writing bytes.

    Raises:
        OSError: The file cannot be written.
    """
    if path.exists() and not path.is_file():  # A device or a pipe must not be replaced.
        with path.open("wb") as file:
            yield file
        return
    real_path = path.resolve()
    real_path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = real_path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with temporary_path.open("wb") as file:
            _copy_permissions(real_path, temporary_path)
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        temporary_path.replace(real_path)
    except OSError as error:
        error.filename = str(path)
        raise
    finally:
        temporary_path.unlink(missing_ok=True)


def _copy_permissions(source: Path, destination: Path) -> None:
    """Copy the group, owner and mode of `source` to `destination`, if `source` exists."""
    try:
        source_stat = source.stat()
    except FileNotFoundError:
        return
    if hasattr(os, "chown"):
        with suppress(OSError):  # Members may set the group, but only root may set the owner.
            os.chown(destination, -1, source_stat.st_gid)
            os.chown(destination, source_stat.st_uid, -1)
    if destination.stat().st_mode != source_stat.st_mode:  # Some file systems do not support chmod.
        destination.chmod(stat.S_IMODE(source_stat.st_mode))


@contextmanager
def acquire_file_lock(path: Path) -> Iterator[None]:
    """Hold an exclusive inter-process lock on `path`. It is released if the process dies."""
    import filelock

    path.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(path):
        yield


def reject_input_as_output(output: Path, inputs: Iterable[Path]) -> None:
    """Raise `InputError` if `output` is the same file as any of `inputs`."""
    if output.exists() and any(path.exists() and output.samefile(path) for path in inputs):
        raise InputError(
            f"The output would overwrite {output}, which is an input. Choose another output path."
        )


def write_atomic(path: Path, content: bytes) -> None:
    """Atomically replace the file at `path` with `content`."""
    with replacing(path) as file:
        file.write(content)
