"""The versions of installed libraries."""

from __future__ import annotations

import base64
import csv
import hashlib
import platform
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from importlib import metadata
from itertools import chain
from pathlib import Path

from cdsc_bench.identity.modules import find_package_paths
from cdsc_bench.system.hashing import compute_digest

HARNESS_DISTRIBUTION = "cdsc-bench"
INFORMATIONAL_NAMES = ("python", HARNESS_DISTRIBUTION)
"""Recorded with each fit, but no part of its identity: the harness has behaviour versions."""


def get_library_versions(
    package_names: Iterable[str], *, inspected: Iterable[str] = ()
) -> dict[str, str]:
    """Return the installed versions by distribution name, with those of Python and the harness.

    Args:
        package_names: Import names of libraries whose version number identifies them.
        inspected: Import names of libraries whose files are checked too. If they differ from the
            release of that number, the version gets a digest as its suffix.
    """
    versions = {
        "python": platform.python_version(),
        HARNESS_DISTRIBUTION: _read_harness_version(),
    }
    for package_name in sorted(package_names):
        if distribution := _find_distribution(package_name):
            name, version = _read_release(distribution)
            versions[name] = version
    versions.update(map(_inspect_library, sorted(inspected)))
    return versions


def find_version_conflict(recorded: Mapping[str, str], current: Mapping[str, str]) -> str | None:
    """Describe the first library that has different versions in the two mappings."""
    for name, version in recorded.items():
        if name not in INFORMATIONAL_NAMES and current.get(name, version) != version:
            return f"{name} changed from {version} to {current[name]}"
    return None


def _inspect_library(package_name: str) -> tuple[str, str]:
    distribution = _find_distribution(package_name)
    name, version = _read_release(distribution) if distribution else (package_name, "0")
    changes = sorted(_find_unreleased_checksums(package_name, distribution))
    return name, f"{version}+local.{compute_digest(changes)}" if changes else version


def _find_unreleased_checksums(
    package_name: str, distribution: metadata.Distribution | None
) -> Iterator[str]:
    """Yield a checksum for each source file that is not as a package index released it."""
    released_files: dict[Path, tuple[str, str]] = {}
    install_time_ns = 0
    # A build from a local directory or a repository can change without a new version number.
    if distribution and not distribution.read_text("direct_url.json"):
        root = Path(str(distribution.locate_file("")))
        for name, checksum, size in csv.reader(
            (distribution.read_text("RECORD") or "").splitlines()
        ):
            if name.endswith(".py"):
                released_files[root / name] = checksum, size
            elif name.endswith(".dist-info/RECORD"):
                install_time_ns = (root / name).stat().st_mtime_ns
    for path in find_package_paths(package_name):
        for file in path.rglob("*.py") if path.is_dir() else [path]:
            expected_checksum, expected_size = released_files.get(file, ("", ""))
            stat = file.stat()
            if str(stat.st_size) == expected_size and stat.st_mtime_ns <= install_time_ns:
                continue
            encoded_checksum = base64.urlsafe_b64encode(hashlib.sha256(file.read_bytes()).digest())
            checksum = f"sha256={encoded_checksum.decode().rstrip('=')}"
            if checksum != expected_checksum:
                yield checksum


@cache
def _read_harness_version() -> str:
    return metadata.version(HARNESS_DISTRIBUTION)


@cache
def _read_release(distribution: metadata.Distribution) -> tuple[str, str]:
    """Return the name and the version. Each access to `metadata` parses the whole file."""
    fields = distribution.metadata
    return fields["Name"], fields["Version"]


@cache
def _find_distribution(package_name: str) -> metadata.Distribution | None:
    # `metadata.packages_distributions` takes half a second, since it reads every RECORD file.
    providers = (
        distribution
        for distribution in metadata.distributions()
        if _provides_package(distribution, package_name)
    )
    return next(chain(metadata.distributions(name=package_name), providers), None)


def _provides_package(distribution: metadata.Distribution, package_name: str) -> bool:
    listing = distribution.read_text("top_level.txt") or distribution.read_text("RECORD") or ""
    return bool(re.search(rf"\n{package_name}[/.\n]", f"\n{listing}\n"))
