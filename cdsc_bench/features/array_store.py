"""A disk cache of one array for each key, which records each array's computation time."""

from __future__ import annotations

import hashlib
import math
import shutil
import sqlite3
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from itertools import batched
from pathlib import Path
from typing import Any

import msgspec

from cdsc_bench.features.costs import charge_items, exclude_time, is_shared_cache, measure_build
from cdsc_bench.numerics import Array, np
from cdsc_bench.system.file_io import acquire_file_lock
from cdsc_bench.system.hashing import compute_digest

BUSY_TIMEOUT_SECONDS = 600
KEYS_PER_QUERY = 500
KEY_BYTES = 16
# Commits survive a killed process without fsync. Checksums detect corruption by a power failure.
INITIALIZE_SQL = """
    PRAGMA page_size = 16384;
    PRAGMA synchronous = OFF;
    CREATE TABLE IF NOT EXISTS items (key BLOB PRIMARY KEY, checksum INTEGER, item BLOB);
"""
SELECT_ITEMS_SQL = "SELECT key, checksum, CAST(item AS BLOB) FROM items"


class _Item(msgspec.Struct, array_like=True):
    dtype: str
    shape: tuple[int, ...]
    seconds: float
    content: bytearray


class ArrayStore:
    """Arrays in an SQLite file that processes share. A corrupt array is a cache miss.

    A job is charged the recorded cost of each array that it uses, whichever job computed it.

    Args:
        directory: Its name must depend on every input of the arrays other than the key.
        max_bytes: Nothing is added once the file has this size, or fills half of the free disk.
    """

    def __init__(self, directory: Path, max_bytes: float = math.inf) -> None:
        self._path, self._max_bytes = directory / "arrays.sqlite", max_bytes
        self._cache_id = compute_digest(directory.name)

    def read(self, keys: Sequence[bytes]) -> dict[bytes, Array]:
        """Return the stored array of each of `keys` that has one."""
        key_by_hash = {_hash_key(key): key for key in keys}
        arrays, item_seconds = {}, {}
        for key_hash, item in self._select_items(list(key_by_hash)):
            array = np.frombuffer(item.content, item.dtype).reshape(item.shape)
            arrays[key_by_hash[key_hash]], item_seconds[key_hash] = array, item.seconds
        if is_shared_cache(self._path):
            charge_items(self._cache_id, item_seconds)
        return arrays

    def build(
        self, keys: Sequence[bytes], compute: Callable[[], Sequence[Array] | Array]
    ) -> dict[bytes, Array]:
        """Call `compute`, which returns an array for each of `keys`, and store and return those."""
        if self._is_full():  # Uncached arrays count towards the job's exclusive time.
            return dict(zip(keys, compute(), strict=True))
        if not is_shared_cache(self._path):
            arrays = dict(zip(keys, compute(), strict=True))
            self._insert_items(arrays, 0)
            return arrays
        computed_arrays, seconds = measure_build(compute)
        arrays = dict(zip(keys, computed_arrays, strict=True))
        with exclude_time():
            item_seconds = self._insert_items(arrays, seconds)
        charge_items(self._cache_id, item_seconds)
        return arrays

    def clear(self) -> None:
        """Delete all stored arrays."""
        self._path.unlink(missing_ok=True)

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Hold the store's inter-process lock, which prevents duplicate computation."""
        with ExitStack() as stack:
            with exclude_time():
                stack.enter_context(acquire_file_lock(self._path.with_name("lock")))
            yield

    def _is_full(self) -> bool:
        self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
        used_bytes = self._path.stat().st_size if self._path.exists() else 0
        return used_bytes >= min(self._max_bytes, shutil.disk_usage(self._path.parent).free)

    def _select_items(self, key_hashes: Sequence[bytes]) -> list[tuple[bytes, _Item]]:
        if not self._path.exists():
            return []
        rows = []
        for batch in batched(key_hashes, KEYS_PER_QUERY, strict=False):
            placeholders = ",".join("?" * len(batch))
            rows += self._execute_statement(
                f"{SELECT_ITEMS_SQL} WHERE key IN ({placeholders})", [batch]
            )
        return [
            (key_hash, msgspec.msgpack.decode(encoded_item, type=_Item))
            for key_hash, checksum, encoded_item in rows
            if encoded_item and zlib.crc32(encoded_item) == checksum
        ]

    def _insert_items(self, arrays: dict[bytes, Array], seconds: float) -> dict[bytes, float]:
        """Store `arrays`, divide `seconds` among them by size, and return the parts by key hash."""
        array_by_hash = {_hash_key(key): np.asarray(array) for key, array in arrays.items()}
        total_size = sum(array.size or 1 for array in array_by_hash.values())
        rows, item_seconds = [], {}
        for key_hash, array in array_by_hash.items():
            item_seconds[key_hash] = seconds * (array.size or 1) / total_size
            if array.dtype.kind not in "OTV":  # These have no portable byte representation.
                content = bytearray(array.tobytes())
                item = _Item(array.dtype.str, array.shape, item_seconds[key_hash], content)
                encoded_item = msgspec.msgpack.encode(item)
                rows.append((key_hash, zlib.crc32(encoded_item), encoded_item))
        self._execute_statement("INSERT OR REPLACE INTO items VALUES (?, ?, ?)", rows)
        return item_seconds

    def _execute_statement(
        self, statement: str, parameter_rows: Sequence[Sequence[object]]
    ) -> list[Any]:
        """Run `statement` for each of `parameter_rows` in one transaction, and return all rows.

        A corrupt file is deleted and yields no rows, so that its arrays are computed again.
        """
        try:
            database = sqlite3.connect(self._path, timeout=BUSY_TIMEOUT_SECONDS)
            with closing(database), database:
                database.executescript(INITIALIZE_SQL)
                cursors = (database.execute(statement, values) for values in parameter_rows)
                return [row for cursor in cursors for row in cursor]
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode & 0xFF not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise OSError(f"Can't use the cache file {self._path}: {error}") from error
            self.clear()
            return []


def _hash_key(key: bytes) -> bytes:
    return hashlib.sha256(key).digest()[:KEY_BYTES]
