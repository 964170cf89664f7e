"""Cache the page's data for each suite, since testing every pair takes seconds."""

from __future__ import annotations

import hashlib
from contextlib import suppress
from functools import cache
from pathlib import Path

import msgspec
from msgspec.structs import asdict

from cdsc_bench.analysis.ranking import Leaderboard
from cdsc_bench.errors import InputError
from cdsc_bench.identity.code_digest import compute_cache_key
from cdsc_bench.identity.libraries import get_library_versions
from cdsc_bench.registry.discovery import Registry
from cdsc_bench.rendering.page_data.suite import SuiteData, build_suite_data
from cdsc_bench.results.serialization import encode_entry, encode_label_index
from cdsc_bench.system.file_io import write_atomic
from cdsc_bench.system.hashing import compute_digest
from cdsc_bench.system.paths import get_cache_directory

PACKAGE_DIRECTORY = Path(__file__).parents[2]


class _CacheFile(msgspec.Struct):
    input_digest: str
    data: SuiteData


def load_or_build_suite_data(leaderboard: Leaderboard, *, test_all_metrics: bool) -> SuiteData:
    """Return the result of `build_suite_data`, from the cache if none of its inputs has changed.

    The cache has one file per protocol and value of `test_all_metrics`, so it does not grow with
    the entries. A file that can't be read or written is ignored.
    """
    directory = get_cache_directory() / f"page-{_compute_source_digest()}"
    path = directory / f"{compute_digest(leaderboard.protocol, test_all_metrics)}.json"
    input_digest = _compute_input_digest(leaderboard)
    with suppress(OSError, msgspec.DecodeError):
        cached = msgspec.json.decode(path.read_bytes(), type=_CacheFile)
        if cached.input_digest == input_digest:
            return cached.data
    data = build_suite_data(leaderboard, test_all_metrics=test_all_metrics)
    with suppress(OSError):
        write_atomic(path, msgspec.json.encode(_CacheFile(input_digest, data)))
    return data


@cache
def _compute_source_digest() -> str:
    """Identify this package by its source, since formatting has no declared behaviour version."""
    paths = sorted(PACKAGE_DIRECTORY.rglob("*.py"))
    return compute_digest([_hash_bytes(path.read_bytes()) for path in paths])


def _compute_input_digest(leaderboard: Leaderboard) -> str:
    entry_set, benchmark = leaderboard.entry_set, leaderboard.benchmark
    entries = [
        (label, _hash_bytes(encode_entry(item.summary.entry)), item.entry_sources, item.is_stale)
        for label, item in entry_set.versions.items()
    ]
    return compute_digest(
        leaderboard.entries,
        entries,
        entry_set.titles.by_label,
        entry_set.cli_arguments,
        entry_set.label_index and _hash_bytes(encode_label_index(entry_set.label_index)),
        asdict(benchmark.suite) | {"data": None},  # The label index identifies the data.
        [benchmark.metric_names, benchmark.is_standard],
        [benchmark.dataset.citation, benchmark.dataset.synthetic],
        _describe_metrics(entry_set.registry),
        get_library_versions(["numpy", "scipy"]),
    )


def _describe_metrics(registry: Registry) -> dict[str, object]:
    descriptions: dict[str, object] = {}
    for name in registry.metrics.get_names():
        with suppress(InputError):
            metric = registry.metrics[name]
            descriptions[name] = metric.title, compute_cache_key(metric)
    return descriptions


def _hash_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
