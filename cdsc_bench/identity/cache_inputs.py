"""Invalidate a plugin's cached output when a file that was read to compute it changes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from cdsc_bench.identity.audit_hook import FileStates, add_file_reads, record_file_reads
from cdsc_bench.identity.checksums import read_file_state
from cdsc_bench.system.file_io import write_atomic


@contextmanager
def track_cache_inputs(directory: Path, clear_cache: Callable[[], None]) -> Iterator[None]:
    """Clear the cache in `directory` if one of its input files changed, and record new ones.

    A job that only reads the cache depends on those files too, so they are added to its file reads.
    """
    manifest = directory / "input_files.json"
    stored_states = (
        msgspec.json.decode(manifest.read_bytes(), type=FileStates) if manifest.exists() else {}
    )
    if any(
        read_file_state(Path(path)).checksum != stored_states[path].checksum
        for path in stored_states
    ):
        clear_cache()
        manifest.unlink()
        stored_states = {}
    add_file_reads(stored_states)
    states: FileStates = {}
    try:
        with record_file_reads(()) as states:
            yield
    finally:  # Chunks that were stored before a failure depend on the files too.
        if states.keys() - stored_states.keys():
            write_atomic(manifest, msgspec.json.encode(stored_states | states))
