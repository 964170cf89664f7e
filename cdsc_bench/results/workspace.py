"""The directory that holds a user's results.

results/SUITE/NAME-ID.json     an entry
results/SUITE/NAME-ID/*.json   its fragments: one single-fit entry per job of an unfinished run
keys/DIGEST.json               the label index of a corpus
mlflow/                        the embedded MLflow store, and the upload and download records

A directory of submitted entries has the same layout.
"""

from __future__ import annotations

import uuid
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from cdsc_bench.data.corpus import LabelIndex
from cdsc_bench.errors import InputError, logger
from cdsc_bench.results.entry import Entry
from cdsc_bench.results.serialization import (
    decode_entry,
    decode_label_index,
    encode_entry,
    encode_label_index,
)
from cdsc_bench.system.file_io import acquire_file_lock, write_atomic
from cdsc_bench.system.paths import StrPath, resolve_directory, slugify


class Workspace:
    """Reads and writes the entries and label indices under `root`."""

    def __init__(self, root: StrPath | None = None) -> None:
        self.root = resolve_directory("CDSC_BENCH_HOME", "workspace", root)

    def get_entry_path(self, entry: Entry) -> Path:
        """Return the path of the file that stores `entry`."""
        file_name = f"{slugify(entry.name)}-{entry.id}.json"
        return self._get_suite_directory(entry.protocol.suite) / file_name

    def get_label_index_path(self, digest: str) -> Path:
        """Return the path of the label index of the corpus with this `digest`."""
        return self.root / "keys" / f"{slugify(digest)}.json"

    def read_label_index(self, digest: str) -> LabelIndex | None:
        """Return the label index for a corpus `digest`, or None if it is missing or unreadable."""
        return _read_file(self.get_label_index_path(digest), decode_label_index)

    def save_label_index(self, label_index: LabelIndex) -> None:
        """Write `label_index` atomically."""
        write_atomic(self.get_label_index_path(label_index.digest), encode_label_index(label_index))

    def save_fragment(self, entry: Entry) -> None:
        """Write the fits of `entry` to a new fragment, without rewriting the stored entry."""
        fragment_directory = self.get_entry_path(entry).with_suffix("")
        write_atomic(fragment_directory / f"{uuid.uuid4().hex}.json", encode_entry(entry))

    def load_entry(self, path: Path) -> Entry | None:
        """Return the entry at `path` with its fragments, or None if none of them is readable."""
        entries = _read_entry_files(path)
        return merge_entries(list(entries.values())) if entries else None

    def merge_fragments(self, path: Path) -> Entry | None:
        """Move an entry's fragments into its file, and mark it as the latest run of its name.

        Args:
            path: The entry file. If it is unreadable, it is renamed to `*.unreadable`.

        Returns:
            The merged entry, or None if neither the file nor a fragment is readable.
        """
        with acquire_file_lock(self.root / "results.lock"):
            entries = _read_entry_files(path)
            if not entries:
                return None
            entry = merge_entries(list(entries.values()))
            if fragment_paths := entries.keys() - {path}:
                if path.exists() and path not in entries:
                    path.rename(path.with_suffix(f".{uuid.uuid4().hex[:8]}.unreadable"))
                write_atomic(path, encode_entry(entry))
                for fragment_path in fragment_paths:
                    fragment_path.unlink()
            else:
                path.touch()
        return entry

    def read_entries(self, suite: str | None, name: str | None = None) -> list[Entry]:
        """Read the entries of a suite, skipping unreadable files with a warning.

        Args:
            suite: The name of the suite, or None for all suites.
            name: If not None, only entries of this name are read.

        Returns:
            The entries with their fragments, the most recently run first.
        """
        modified_times: dict[Path, int] = {}
        directory, suite_pattern = self.root / "results", "*" if suite is None else slugify(suite)
        stem = f"{suite_pattern}/{slugify(name)}-{'?' * 16}" if name else f"{suite_pattern}/*"
        for path in [*directory.glob(f"{stem}.json"), *directory.glob(f"{stem}/*.json")]:
            is_fragment = path.parent.parent != directory
            entry_path = path.parent.with_suffix(".json") if is_fragment else path
            with suppress(FileNotFoundError):
                modified_time = path.stat().st_mtime_ns
                modified_times[entry_path] = max(modified_times.get(entry_path, 0), modified_time)
        entry_paths = sorted(modified_times, key=modified_times.__getitem__, reverse=True)
        return [
            entry
            for entry in map(self.load_entry, entry_paths)
            if entry and suite in (None, entry.protocol.suite) and name in (None, entry.name)
        ]

    def _get_suite_directory(self, suite: str) -> Path:
        return self.root / "results" / slugify(suite)


def list_entry_files(entry_path: Path) -> list[Path]:
    """Return the paths of an entry's fragments, followed by `entry_path`, which may not exist."""
    # In this order, a fragment that another process merges between two reads is not lost.
    return [*sorted(entry_path.with_suffix("").glob("*.json")), entry_path]


def merge_entries(entries: Sequence[Entry]) -> Entry:
    """Return the last of `entries`, with the missing results added from the preceding ones."""
    *fragments, entry = entries
    if not fragments:
        return entry
    return entry.merge_fits(fit for fragment in fragments for fit in fragment.fits)


def read_shipped_entries(directories: Iterable[Path], suite: str) -> list[Entry]:
    """Return the entries of `suite` in the `directories` that plugins registered, by name."""
    entries = [
        entry for directory in directories for entry in Workspace(directory).read_entries(suite)
    ]
    return sorted(entries, key=lambda entry: (entry.name, entry.configuration.code))


def drop_superseded(entries: Iterable[Entry]) -> list[Entry]:
    """Drop each entry that a later entry of the same name and protocol supersedes.

    Args:
        entries: The entries, the most recently run first.
    """
    versions: dict[object, list[Entry]] = {}
    for entry in entries:
        later_entries = versions.setdefault((entry.protocol, entry.name), [])
        if not any(map(entry.is_superseded_by, later_entries)):
            later_entries.append(entry)
    return [entry for group in versions.values() for entry in group]


def read_entry(path: Path) -> Entry | None:
    """Return the entry in the file `path`, or None if it is missing or unreadable."""
    return _read_file(path, decode_entry)


def _read_entry_files(entry_path: Path) -> dict[Path, Entry]:
    return {path: entry for path in list_entry_files(entry_path) if (entry := read_entry(path))}


def _read_file[T](path: Path, decode_content: Callable[[bytes], T]) -> T | None:
    try:
        return decode_content(path.read_bytes())
    except FileNotFoundError:
        return None
    except InputError as error:
        logger.warning(f"Skipping {path}: {error}.")
        return None
