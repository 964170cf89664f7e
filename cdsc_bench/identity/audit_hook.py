"""Observe which source each module was loaded from, and which files plugin code reads."""

from __future__ import annotations

import os
import stat
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from cdsc_bench.identity.checksums import FileState, read_file_state
from cdsc_bench.identity.modules import CORE_PACKAGE, get_package_name, is_standard_library
from cdsc_bench.system.paths import get_data_directory

SYSTEM_DIRECTORIES = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/lib/", "/usr/share/")
LISTING_MODULES = {"glob", "os", "pathlib"}

type FileStates = dict[str, FileState]
"""By path, as it was passed to `open`."""

_loaded_sources: dict[str, bytes] = {}
_reads_by_source_file: dict[str, FileStates] = defaultdict(dict)
_active_recordings: list[FileStates] = []
_written_paths: set[str] = set()
"""Absolute paths that were opened for writing during the recordings in progress."""


@cache
def install_audit_hook() -> None:
    """Start observing this process. Python cannot remove an audit hook."""
    sys.addaudithook(_handle_event)


def read_loaded_source(file: Path) -> bytes:
    """Return the content that `file` had when it was imported, or else when it was first read."""
    if str(file) not in _loaded_sources:
        _loaded_sources[str(file)] = file.read_bytes()
    return _loaded_sources[str(file)]


@contextmanager
def record_file_reads(source_files: Iterable[str]) -> Iterator[FileStates]:
    """Record the files that the block reads, and all that code in `source_files` has read.

    The latter covers reads at import, and reads whose result an earlier job has cached. The
    yielded mapping is complete once the block ends.
    """
    states: FileStates = {}
    if not _active_recordings:
        _written_paths.clear()
    _active_recordings.append(states)
    try:
        yield states
    finally:
        _active_recordings.pop()
    source_files = list(source_files)
    for source_file in source_files:
        states.update(_reads_by_source_file[source_file] | states)
    for path, state in list(states.items()):
        absolute_path = Path(path).absolute()
        is_temporary = state.checksum is not None and not absolute_path.exists()
        if is_temporary or str(absolute_path) in _written_paths or path in source_files:
            del states[path]


def add_file_reads(states: FileStates) -> None:
    """Add reads that happened earlier to the recordings that are in progress."""
    for recording in _active_recordings:
        recording.update(states)


def _handle_event(event: str, arguments: tuple[Any, ...]) -> None:
    if handler := _HANDLERS.get(event):
        # An exception here would abort the audited call. `_getframe` fails outside Python code.
        with suppress(OSError, ValueError):
            handler(sys._getframe(1), *arguments)


def _on_exec(caller: FrameType, code: object) -> None:
    if not (isinstance(code, CodeType) and code.co_name == "<module>"):
        return
    file = code.co_filename
    _reads_by_source_file.pop(file, None)
    if _get_frame_package(caller) == CORE_PACKAGE:  # A plugin file's module holds its own source.
        return
    _loaded_sources.pop(file, None)
    if file.endswith(".py") and not file.startswith(_get_installation_directories()):
        read_loaded_source(Path(file))


def _on_open(caller: FrameType, path: object, _mode: object, flags: int) -> None:
    if not isinstance(path, str | bytes | os.PathLike):
        return
    name = os.fsdecode(path)
    if flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
        if _active_recordings:
            _written_paths.add(str(Path(name).absolute()))
    elif not name.endswith(".pyc") and not _is_directory(name):
        _record_read(caller, name)


def _on_list_directory(caller: FrameType, path: object) -> None:
    """Count only a plugin's own listings: libraries list the directories of `sys.path`."""
    frames = (
        frame for frame in _walk_stack(caller) if _get_frame_package(frame) not in LISTING_MODULES
    )
    listing_frame = next(frames, caller)
    if isinstance(path, int) or is_standard_library(_get_frame_package(listing_frame)):
        return
    if not listing_frame.f_code.co_filename.startswith(_get_installation_directories()):
        _record_read(caller, os.fsdecode(path or "."))  # type: ignore[arg-type]


def _record_read(caller: FrameType, path: str) -> None:
    if _get_frame_package(caller) in ("importlib", "zipimport", "linecache", "tokenize"):
        return
    source_files = []
    for frame in _walk_stack(caller):
        if _get_frame_package(frame) == CORE_PACKAGE:
            break
        if not is_standard_library(_get_frame_package(frame)):
            source_files.append(frame.f_code.co_filename)
    if not source_files or _is_environment_file(path, reader_file=source_files[0]):
        return
    state = read_file_state(Path(path))
    for states in [*_active_recordings, *(_reads_by_source_file[file] for file in source_files)]:
        states[path] = state


def _is_environment_file(path: str, reader_file: str) -> bool:
    """Return whether `path` belongs to the system, to the harness's data, or to another library."""
    absolute_path = str(Path(path).absolute())
    if absolute_path.startswith(f"{Path(reader_file).parent}{os.sep}"):
        return (
            absolute_path.startswith(f"{get_data_directory()}{os.sep}") or "-info/" in absolute_path
        )
    excluded_directories = (
        *SYSTEM_DIRECTORIES,
        *_get_installation_directories(),
        f"{get_data_directory()}{os.sep}",
    )
    return absolute_path.startswith(excluded_directories)


def _is_directory(path: str) -> bool:
    try:
        return stat.S_ISDIR(Path(path).stat().st_mode)
    except OSError:
        return False


@cache
def _get_installation_directories() -> tuple[str, ...]:
    site_directories = (path for path in sys.path if path.endswith("-packages"))
    return tuple(f"{path}{os.sep}" for path in [Path(os.__file__).parent, *site_directories])


def _walk_stack(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def _get_frame_package(frame: FrameType) -> str:
    return get_package_name(str(frame.f_globals.get("__name__")))


_HANDLERS: dict[str, Any] = {
    "exec": _on_exec,
    "open": _on_open,
    "os.listdir": _on_list_directory,
    "os.scandir": _on_list_directory,
}
