"""Copy an entry out of the workspace, in a form that can be published."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Unpack

import msgspec
from msgspec.structs import replace

from cdsc_bench.analysis.labels import resolve_label
from cdsc_bench.analysis.titles import EntryTitles
from cdsc_bench.data.benchmark import Benchmark, ProtocolOverrides, SuiteLike
from cdsc_bench.errors import InputError, logger
from cdsc_bench.execution.reuse import StalenessChecker
from cdsc_bench.registry.discovery import Registry
from cdsc_bench.results.entry import Entry, TaskResult
from cdsc_bench.results.path_redaction import get_user_settings, redact_paths
from cdsc_bench.results.serialization import encode_entry
from cdsc_bench.results.summary import Summary
from cdsc_bench.results.workspace import Workspace
from cdsc_bench.system.file_io import write_atomic
from cdsc_bench.system.paths import StrPath


def submit(
    entry: str,
    suite: SuiteLike,
    *,
    to: StrPath = "leaderboard/cdsc_bench_entries",
    plugins: Iterable[StrPath] = (),
    workspace: StrPath | None = None,
    **overrides: Unpack[ProtocolOverrides],
) -> Path:
    """Write a complete entry of the workspace to a leaderboard directory.

    The file contains predictions, scores and provenance, but no text, log or local path. It
    has every seed's predicted classes and exact metrics, and the first seed's probabilities. It
    replaces the directory's entry of the same name.

    Args:
        entry: The name or the title of the entry.
        suite: The name of a suite, the path of its TOML file, or a `DataFile`.
        to: The leaderboard directory.
        plugins: Plugin files to load, in addition to the installed plugins.
        workspace: The workspace directory. The default is `$CDSC_BENCH_HOME`, if it is set.
        **overrides: Changes to the suite's protocol: `source_size`, `source_draw`, `target_size`
            and `target_split`.

    Returns:
        The path of the written file.

    Raises:
        InputError: The entry is unknown or incomplete, or `to` has it with more seeds.
    """
    registry, destination = Registry(plugins), Workspace(to)
    benchmark = Benchmark.open(suite, registry, **overrides).load()
    stored_entry = _load_complete_entry(entry, benchmark, Workspace(workspace), registry)
    public_entry = _drop_later_probabilities(_redact_entry(stored_entry))
    if StalenessChecker(registry).is_stale(stored_entry, is_local=True):
        logger.warning(
            f"The code, a library or an input file of {public_entry.name!r} has changed since "
            "this run. Run it again."
        )
    previous_entries = [
        candidate
        for candidate in _read_entries(destination, benchmark)
        if candidate.name == public_entry.name
    ]
    if any(
        len(previous_entry.cells()) > len(public_entry.cells())
        for previous_entry in previous_entries
    ):
        seed_count = max(
            len(previous_entry.get_shared_seeds()) for previous_entry in previous_entries
        )
        raise InputError(
            f"{to} has {entry!r} with {seed_count} seeds. Run it with --seeds {seed_count}."
        )
    entry_path = destination.get_entry_path(public_entry)
    destination.save_label_index(benchmark.corpus.label_index)
    write_atomic(entry_path, encode_entry(public_entry))
    if previous_entries:
        logger.warning(f"Replaced the previous entry {public_entry.name!r} in {to}.")
    for previous_path in set(map(destination.get_entry_path, previous_entries)) - {entry_path}:
        previous_path.unlink(missing_ok=True)
    return entry_path


def _read_entries(workspace: Workspace, benchmark: Benchmark) -> list[Entry]:
    entries = workspace.read_entries(benchmark.suite.name)
    return [entry for entry in entries if entry.protocol == benchmark.protocol]


def _load_complete_entry(
    name: str, benchmark: Benchmark, workspace: Workspace, registry: Registry
) -> Entry:
    """Return the latest entry called `name`, which must have seeds 0 to n - 1 on every task."""
    entries = _read_entries(workspace, benchmark)
    if not entries:
        raise InputError(
            f"The workspace has no entry for the suite {benchmark.suite.name!r} with this "
            "protocol. Use `cdsc-bench run` first."
        )
    entries_by_name = {entry.name: entry for entry in reversed(entries)}
    titles = EntryTitles.from_configurations(
        {label: entry.configuration for label, entry in entries_by_name.items()},
        registry,
        {result.name for result in benchmark.suite.published},
    )
    entry = entries_by_name[resolve_label(name, titles, registry.methods)]
    summary = Summary.from_entry(entry, benchmark.suite.tasks)
    if not (summary and summary.complete and _has_consecutive_seeds(summary)):
        if entry.configuration.external:
            raise InputError(f"{name!r} needs every task of the suite, with seeds counted from 0.")
        raise InputError(f"{name!r} is missing tasks or seeds. Run it on the whole suite first.")
    return summary.entry


def _has_consecutive_seeds(summary: Summary) -> bool:
    return summary.shared_seeds in [(None,), tuple(range(summary.seed_count))]


def _drop_later_probabilities(entry: Entry) -> Entry:
    """Keep only the first seed's probabilities, which are eight times the size of its classes."""
    fits = []
    for fit in entry.fits:
        results = tuple(replace(result, probabilities=None) for result in fit.results)
        fits.append(replace(fit, results=results) if fit.seed else fit)
    return replace(entry, fits=tuple(fits))


def _redact_entry(entry: Entry) -> Entry:
    """Return `entry` without logs, input files and local directories, and with sorted fits."""
    user_settings = get_user_settings(entry.configuration)

    def redact_value[T](value: T) -> T:
        return msgspec.json.decode(redact_paths(value, user_settings), type=type(value))

    def redact_result(result: TaskResult) -> TaskResult:
        return replace(result, chosen=redact_value(result.chosen)) if result.chosen else result

    fits = (
        replace(fit, results=tuple(map(redact_result, fit.results)), log=(), input_files=())
        for fit in sorted(entry.fits, key=lambda fit: (fit.seed, fit.results[0].task.name))
    )
    return Entry(entry.protocol, redact_value(entry.configuration), tuple(fits))
