"""The state of a file that a method depends on, and whether it has changed since."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec import Struct

from cdsc_bench.system.hashing import compute_digest

LARGE_FILE_BYTES = 10_000_000
"""A file of at least this size is rehashed only if its size or timestamps have changed."""


class FileState(NamedTuple):
    checksum: str | None
    """Of a file's content or a directory's names. `None` if the path is neither."""
    signature: str | None = None
    """The size and times of a large file."""


class InputFile(Struct, frozen=True, omit_defaults=True):
    """A file that a fit depended on."""

    path: str
    checksum: str | None
    signature: str | None = None
    anchor: Literal["module", "cwd"] | None = None
    """The directory that `relative_path` starts from: the method's, or the working directory."""
    relative_path: str = ""

    @classmethod
    def from_state(cls, path: str, state: FileState, module_directory: Path | None) -> InputFile:
        """Record `path`, also relative to a directory that it would move with."""
        absolute_path = Path(path).absolute()
        if module_directory and Path(path).is_relative_to(module_directory):
            relative_path = absolute_path.relative_to(module_directory)
            return cls(str(absolute_path), *state, "module", str(relative_path))
        if absolute_path.is_relative_to(Path.cwd()):
            relative_path = absolute_path.relative_to(Path.cwd())
            return cls(str(absolute_path), *state, "cwd", str(relative_path))
        return cls(str(absolute_path), *state)

    def has_changed(self, module_directory: Path | None) -> bool:
        """Return whether the file differs, at its recorded path or beside its moved anchor."""
        anchor_directory = {"module": module_directory, "cwd": Path.cwd(), None: None}[self.anchor]
        paths = {anchor_directory / self.relative_path} if anchor_directory else set()
        if not paths or Path(self.path).exists():
            paths.add(Path(self.path))
        return not all(map(self._matches_file, paths))

    def _matches_file(self, path: Path) -> bool:
        if self.signature and path.is_file() and _get_signature(path) == self.signature:
            return True
        return read_file_state(path).checksum == self.checksum


def read_file_state(path: Path) -> FileState:
    try:
        if path.is_dir():
            names = (child.name for child in path.iterdir())
            return FileState(compute_digest(sorted(name for name in names if name[:1] not in "._")))
        if not path.is_file():
            return FileState(None)
        if path.stat().st_size < LARGE_FILE_BYTES:
            return FileState(_compute_checksum(path))
        return _read_large_file_state(path.absolute(), _get_signature(path))
    except OSError:
        return FileState(None)


def find_file_conflict(left: Iterable[InputFile], right: Iterable[InputFile]) -> str | None:
    """Describe the first path that has different checksums in the two collections."""
    checksums = {file.path: file.checksum for file in left}
    for file in right:
        if checksums.get(file.path, file.checksum) != file.checksum:
            return f"{file.path} changed"
    return None


@lru_cache
def _read_large_file_state(path: Path, signature: str) -> FileState:
    return FileState(_compute_checksum(path), signature)


def _compute_checksum(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:16]


def _get_signature(path: Path) -> str:
    stat = path.stat()
    return f"{stat.st_size}-{stat.st_mtime_ns}-{stat.st_ctime_ns}"
