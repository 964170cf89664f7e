"""Choose the baseline entry against which a gain is measured."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cdsc_bench.results.migrations import migrate_code_digest
from cdsc_bench.results.summary import Summary


class EntryVersion(NamedTuple):
    """An entry with the information that identifies its version of the code."""

    summary: Summary
    entry_sources: Sequence[str]
    is_stale: bool | None
    """`None` if its method is not installed."""


def select_baselines(entry: EntryVersion, candidates: Iterable[EntryVersion]) -> list[Summary]:
    """Return the `candidates` of the same code version as `entry`, those of its source first."""
    same_version_candidates = [
        candidate for candidate in candidates if _is_same_version(entry, candidate)
    ]
    same_version_candidates.sort(
        key=lambda candidate: entry.entry_sources[0] not in candidate.entry_sources
    )
    return [candidate.summary for candidate in same_version_candidates]


def _is_same_version(entry: EntryVersion, baseline: EntryVersion) -> bool:
    if entry.is_stale is False and baseline.is_stale is not None:
        return not baseline.is_stale
    entry_record, baseline_record = entry.summary.entry, baseline.summary.entry
    is_local = "shipped" not in (*entry.entry_sources, *baseline.entry_sources)
    if is_local and entry_record.has_input_conflict(baseline_record):
        return False
    if expected_code := entry_record.configuration.baseline_code:
        return migrate_code_digest(baseline_record.configuration.code) == expected_code
    return not (entry.is_stale or baseline.is_stale)
