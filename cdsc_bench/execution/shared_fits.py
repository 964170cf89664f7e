"""Reuse the fits that other suites have stored for the same data and protocol."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from msgspec.structs import replace

from cdsc_bench.data.suite import Suite
from cdsc_bench.results.entry import Entry, FitRecord


def find_shared_fits(
    entry: Entry,
    suite: Suite,
    stored_entries: Iterable[Entry],
    is_reusable: Callable[[Entry], bool],
) -> list[FitRecord]:
    """Return the fits of other suites that a run of `entry` would reproduce.

    Args:
        entry: The entry that a run extends.
        suite: The suite of `entry`. The fits' tasks are given the names that it uses.
        stored_entries: The workspace's entries of the same name in all suites, the latest first.
        is_reusable: Whether an entry has the configuration, libraries and input files of the run.

    Returns:
        The fits, the latest entry's first. No two of them, or of `entry`, predict differently.
    """
    latest_by_suite: dict[str, Entry] = {}
    for stored_entry in stored_entries:
        is_other_suite = stored_entry.protocol.suite != suite.name
        if (
            is_other_suite
            and stored_entry.protocol.is_equivalent(entry.protocol)
            and is_reusable(stored_entry)
        ):
            latest_by_suite.setdefault(stored_entry.protocol.suite, stored_entry)
    shared_fits, merged_entry = [], entry
    for stored_entry in latest_by_suite.values():
        fits = [
            _rename_tasks(fit, suite)
            for fit in stored_entry.fits
            if not _predates_entry(fit, entry)
        ]
        if merged_entry.agrees_with(replace(stored_entry, fits=tuple(fits))):
            merged_entry = merged_entry.merge_fits(fits)
            shared_fits += fits
    return shared_fits


def _predates_entry(fit: FitRecord, entry: Entry) -> bool:
    """Return whether `entry` replaced another, as `--force` does, after `fit` had finished."""
    if not (entry.configuration.variant and entry.fits):
        return False
    return all(fit.finished < entry_fit.finished for entry_fit in entry.fits)


def _rename_tasks(fit: FitRecord, suite: Suite) -> FitRecord:
    results, scoring_seconds = [], {}
    for result in fit.results:
        task = suite.rename_task(result.task)
        results.append(replace(result, task=task))
        if result.task.name in fit.scoring_seconds:
            scoring_seconds[task.name] = fit.scoring_seconds[result.task.name]
    return replace(fit, results=tuple(results), scoring_seconds=scoring_seconds)
