"""Arrays that are computed once, shared between processes, and rebuilt if they are corrupt."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterable
from pathlib import Path

import msgspec

from cdsc_bench.numerics import Array, np
from cdsc_bench.system.file_io import acquire_file_lock, replacing, write_atomic


def load_or_build_arrays(
    directory: Path | None, build: Callable[[], dict[str, Array]]
) -> dict[str, Array]:
    """Return named arrays from a cache directory, building and storing them on a cache miss.

    Args:
        directory: The cache entry, or None to disable caching. Its name must depend on every
            input of `build`.
        build: Computes the arrays.

    Returns:
        The arrays by name. Cached arrays are memory-mapped and read-only.
    """
    if directory is None:
        return build()
    if arrays := _load_arrays(directory):
        return arrays
    directory.mkdir(0o700, parents=True, exist_ok=True)  # It may contain private texts.
    with acquire_file_lock(directory / "lock"):
        if arrays := _load_arrays(directory):
            return arrays
        arrays = build()
        for name, array in arrays.items():
            with replacing(directory / f"{name}.npy") as file:
                np.save(file, array, allow_pickle=False)
        write_atomic(directory / "checksums.json", msgspec.json.encode(_compute_checksums(arrays)))
    return _load_arrays(directory) or arrays


def join_lines(lines: Iterable[str]) -> Array:
    """Encode `lines`, which must contain no newline, as one array of UTF-8 bytes."""
    return np.frombuffer("".join(f"{line}\n" for line in lines).encode(), np.uint8)


def split_lines(array: Array) -> list[str]:
    """Decode the result of `join_lines`."""
    return array.tobytes().decode().split("\n")[:-1]


def _load_arrays(directory: Path) -> dict[str, Array] | None:
    try:
        checksums = msgspec.json.decode((directory / "checksums.json").read_bytes())
        arrays = {name: np.asarray(np.load(directory / f"{name}.npy", "r")) for name in checksums}
    except Exception:  # NumPy raises many different types for a corrupt header.
        return None
    return arrays if _compute_checksums(arrays) == checksums else None


def _compute_checksums(arrays: dict[str, Array]) -> dict[str, str]:
    return {
        name: f"{array.dtype} {array.shape} {zlib.crc32(np.ascontiguousarray(array).data)}"
        for name, array in arrays.items()
    }
