"""Inspect and clear the cache."""

from __future__ import annotations

import shutil
from pathlib import Path

from cdsc_bench.system.paths import get_cache_directory


def cache_contents() -> dict[Path, int]:
    """Measure the cache of parsed corpora, features and checkpoints. It contains no results.

    Returns:
        The size in bytes of each cache directory. Only directories whose names end in a digest are
        included, since no other directory was created by this package.
    """
    return {
        directory: sum(file.stat().st_size for file in directory.rglob("*") if file.is_file())
        for directory in sorted(get_cache_directory().glob(f"*-{'[0-9a-f]' * 16}/"))
    }


def clear_cache() -> int:
    """Delete the directories that `cache_contents` lists. Results and downloads are not deleted.

    Returns:
        The number of bytes freed.
    """
    contents = cache_contents()
    for directory in contents:
        shutil.rmtree(directory)
    return sum(contents.values())
