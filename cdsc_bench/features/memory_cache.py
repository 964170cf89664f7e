"""Recently computed features, which the consecutive jobs of one process share."""

from __future__ import annotations

import hashlib
import threading
from collections.abc import Callable, Iterable
from operator import itemgetter
from typing import Any

from cachetools import LRUCache

from cdsc_bench.features.costs import charge_items, measure_build
from cdsc_bench.numerics import Array, np

MAX_BYTES = 64 * 2**20

_items: LRUCache[bytes, tuple[Any, float, int]] = LRUCache(MAX_BYTES, getsizeof=itemgetter(2))
"""The value, the build seconds and the byte count of each item."""
_lock = threading.Lock()


def get_or_build_arrays(
    inputs: Iterable[str | int | Array | None], build: Callable[[], tuple[Array, ...]]
) -> tuple[Array, ...]:
    """Return the result of `build`, and charge the job its build time even on a cache hit.

    Args:
        inputs: Every input of `build`.
        build: Computes the arrays.

    Returns:
        Read-only arrays.
    """
    key = _hash_inputs(inputs)
    with _lock:
        item = _items.get(key)
    if item is None:
        arrays, seconds = measure_build(build)
        for array in arrays:
            array.flags.writeable = False
        byte_count = sum(array.nbytes for array in arrays)
        item = arrays, seconds, byte_count
        if byte_count <= MAX_BYTES:
            with _lock:
                _items[key] = item
    arrays, seconds, _ = item
    charge_items("memory", {key: seconds})
    return arrays


def _hash_inputs(inputs: Iterable[str | int | Array | None]) -> bytes:
    encoded_inputs = (
        f"{value.dtype}{value.shape}".encode() + value.tobytes()
        if isinstance(value, np.ndarray)
        else repr(value).encode()
        for value in inputs
    )
    return hashlib.blake2b(
        b"".join(hashlib.blake2b(value).digest() for value in encoded_inputs)
    ).digest()
