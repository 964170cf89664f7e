"""A cache of one vector per text."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from cdsc_bench.features.array_store import ArrayStore
from cdsc_bench.identity.cache_inputs import track_cache_inputs
from cdsc_bench.identity.code_digest import compute_cache_key
from cdsc_bench.identity.modules import is_versioned
from cdsc_bench.numerics import Array, np
from cdsc_bench.system.hashing import compute_digest
from cdsc_bench.system.paths import get_cache_directory, slugify
from cdsc_bench.system.progress import Pace

CHUNK_SECONDS = 20
MIN_CHUNK_SIZE = 16


class Memo:
    """Memoizes a function that maps texts to vectors, on disk or in memory.

    Vectors are stored in chunks, so a killed job loses only the current chunk. An entry's time
    includes the recorded cost of the vectors that it uses, whichever job computed them.

    Args:
        description: The start of progress messages, such as "Encoding texts".
        compute: Returns an array with one row for each text of a list.
        directory: The cache directory, as from `shared_folder`, or None to cache in memory.
    """

    def __init__(
        self, description: str, compute: Callable[[list[str]], Array], directory: Path | None
    ) -> None:
        self._description, self._compute, self._directory = description, compute, directory
        self._store = ArrayStore(directory) if directory else None
        self._rows: dict[bytes, Array] = {}
        """The rows computed so far, if there is no store."""

    @staticmethod
    def shared_folder(owner: type, *settings: object) -> Path:
        """Build the path of a cache directory that all jobs on this machine share.

        Args:
            owner: The class whose code computes the vectors.
            *settings: Every other input of the computation, as JSON-serializable values.

        Returns:
            A path that changes with `settings` and with the code of `owner`.
        """
        key = compute_digest(compute_cache_key(owner), settings)
        return get_cache_directory() / f"{slugify(owner.__name__).lower()}-{key}"

    @staticmethod
    def open_store(directory: Path, max_bytes: float) -> ArrayStore:
        """Open the keyed store that a `Memo` uses, for keys other than texts or ragged arrays.

        Args:
            directory: The cache directory, as from `shared_folder`.
            max_bytes: The size at which the store stops growing.

        Returns:
            The store.
        """
        return ArrayStore(directory, max_bytes)

    def __call__(self, texts: Sequence[str]) -> Array:
        """Look up the vectors of `texts`, and compute those that are missing.

        Args:
            texts: The texts. Duplicates are computed once.

        Returns:
            An array with one row per text.
        """
        keys = [text.encode() for text in texts]
        with self._lock_store():
            rows = self._store.read(keys) if self._store else self._rows
            self._compute_missing(rows, [key for key in dict.fromkeys(keys) if key not in rows])
        return np.array([rows[key] for key in keys])

    @contextmanager
    def _lock_store(self) -> Iterator[None]:
        with ExitStack() as stack:
            if self._store and self._directory:
                stack.enter_context(self._store.acquire_lock())
                if not is_versioned(str(getattr(self._compute, "__module__", None))):
                    stack.enter_context(track_cache_inputs(self._directory, self._store.clear))
            yield

    def _compute_missing(self, rows: dict[bytes, Array], keys: list[bytes]) -> None:
        progress = Pace(self._description, len(keys))
        completed_count, chunk_size = 0, MIN_CHUNK_SIZE
        while completed_count < len(keys):
            chunk, start_time = (
                keys[completed_count : completed_count + chunk_size],
                time.monotonic(),
            )
            compute = partial(self._compute, [key.decode() for key in chunk])
            if self._store:
                rows.update(self._store.build(chunk, compute))
            else:
                rows.update(zip(chunk, compute(), strict=True))
            completed_count += len(chunk)
            progress.update(completed_count)
            # Aim for CHUNK_SECONDS per chunk. The size at most doubles, and shrinks when
            # `compute` slows down, as when an inner cache starts to miss.
            elapsed_seconds = max(time.monotonic() - start_time, CHUNK_SECONDS / 2)
            chunk_size = max(int(chunk_size * CHUNK_SECONDS / elapsed_seconds), MIN_CHUNK_SIZE)
