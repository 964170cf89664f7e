"""The data and cache directories, and portable file names."""

from __future__ import annotations

import os
import re
from pathlib import Path

import platformdirs

StrPath = str | os.PathLike[str]


def resolve_directory(variable: str, default_name: str, override: StrPath | None = None) -> Path:
    """Return the absolute path of a configurable directory.

    Args:
        variable: The environment variable that sets the directory.
        default_name: The subdirectory of the platform's user data directory that is the default.
        override: A path that takes precedence over both.
    """
    default = platformdirs.user_data_path("cdsc-bench") / default_name
    return Path(override or os.environ.get(variable) or default).expanduser().resolve()


def get_data_directory() -> Path:
    """Return the directory that contains the corpora and the cache."""
    return resolve_directory("CDSC_BENCH_DATA", "data")


def slugify(name: str) -> str:
    """Reduce `name` to at most 60 ASCII letters, digits and hyphens, for use as a file name."""
    return re.sub(r"[^A-Za-z0-9]+", "-", name).strip("-")[:60] or "unnamed"


def get_cache_directory() -> Path:
    """Return the directory of cached corpora and features."""
    return get_data_directory() / "cache"
