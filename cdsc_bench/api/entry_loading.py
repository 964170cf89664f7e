"""Load stored entries from the workspace, an MLflow server and the installed packages."""

from __future__ import annotations

import gc
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Unpack

from cdsc_bench.analysis.choices import ENTRY_SOURCES
from cdsc_bench.analysis.entry_set import EntrySet
from cdsc_bench.data.benchmark import Benchmark, ProtocolOverrides
from cdsc_bench.data.corpus import LabelIndex
from cdsc_bench.errors import InputError, make_unknown_name_error
from cdsc_bench.registry.discovery import Registry
from cdsc_bench.results.entry import Entry
from cdsc_bench.results.workspace import Workspace, drop_superseded, read_shipped_entries
from cdsc_bench.system.arguments import ensure_list
from cdsc_bench.tracking.store_location import StoreLocation


def resolve_entry_sources(places: Iterable[str]) -> list[str]:
    """Return the entry sources that `places` names, or all of them if it is empty.

    Raises:
        InputError: One of `places` is not in `ENTRY_SOURCES`.
    """
    entry_sources = ensure_list(places) or list(ENTRY_SOURCES)
    if unknown_sources := set(entry_sources) - set(ENTRY_SOURCES):
        raise make_unknown_name_error("entry source", min(unknown_sources), ENTRY_SOURCES)
    return entry_sources


def open_registered_benchmarks(
    registry: Registry, **overrides: Unpack[ProtocolOverrides]
) -> list[Benchmark]:
    """Open every registered suite, except those that fail to load, which `list` reports."""
    benchmarks = []
    for name in registry.suites.get_names():
        with suppress(InputError):
            benchmarks.append(Benchmark.open(name, registry, **overrides))
    return benchmarks


@contextmanager
def suspend_garbage_collection() -> Iterator[None]:
    """Disable the collector, whose scans of many small acyclic objects double the decoding time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        # This pair moves all objects to the oldest generation, which young collections skip.
        gc.freeze()
        gc.unfreeze()
        if was_enabled:
            gc.enable()


@suspend_garbage_collection()
def load_entry_sets(
    benchmarks: Sequence[Benchmark],
    registry: Registry,
    workspace: Workspace,
    entry_sources: Sequence[str],
    experiment: str | None = None,
    *,
    tasks: Iterable[str] = (),
    leave_one_out: bool = False,
) -> list[EntrySet]:
    """Load and merge the stored entries of several benchmarks.

    Args:
        benchmarks: The benchmarks to load.
        registry: The installed components, including the directories of shipped entries.
        workspace: The user's workspace.
        entry_sources: The members of `ENTRY_SOURCES` to read.
        experiment: The MLflow experiment, or None for the default.
        tasks: The tasks to select, as for `Benchmark.select_tasks`.
        leave_one_out: Whether to select the tasks that hold out each domain.

    Returns:
        One set per benchmark.

    Raises:
        InputError: The only entry source is "mlflow", and no server is configured.
    """
    location = StoreLocation.from_workspace(workspace, experiment)
    mlflow_entries = _read_mlflow_entries(location, benchmarks, entry_sources)
    label_index_stores = [
        workspace,
        *map(Workspace, [*registry.entry_directories, location.download_directory]),
    ]
    entry_sets = []
    for benchmark in benchmarks:
        suite_name = benchmark.suite.name
        entries = {"workspace": [], "mlflow": mlflow_entries, "shipped": []}
        if "workspace" in entry_sources:
            entries["workspace"] = drop_superseded(workspace.read_entries(suite_name))
        if "shipped" in entry_sources:
            entries["shipped"] = read_shipped_entries(registry.entry_directories, suite_name)
        sourced_entries = [(source, entry) for source in ENTRY_SOURCES for entry in entries[source]]
        # Only the user's entries can override a dataset's standard digest.
        if benchmark.dataset.digest:
            benchmark = _select_data_digest(benchmark, entries["workspace"])
        else:
            benchmark = _select_data_digest(benchmark, (entry for _, entry in sourced_entries))
        label_index = _find_label_index(benchmark, label_index_stores)
        benchmark = benchmark.select_tasks(
            tasks, leave_one_out=leave_one_out, label_index=label_index
        )
        entry_sets.append(EntrySet.from_entries(benchmark, registry, sourced_entries, label_index))
    return entry_sets


def select_tasks(
    benchmark: Benchmark, registry: Registry, tasks: Iterable[str], leave_one_out: bool
) -> Benchmark:
    """Call `benchmark.select_tasks` with a shipped label index, so that a typo downloads nothing.

    Raises:
        InputError: A task or a domain is unknown, or the domains can't be held out.
    """
    if not ((names := ensure_list(tasks)) or leave_one_out):
        return benchmark
    label_index = _find_label_index(benchmark, map(Workspace, registry.entry_directories))
    return benchmark.select_tasks(names, leave_one_out=leave_one_out, label_index=label_index)


def _read_mlflow_entries(
    location: StoreLocation, benchmarks: Sequence[Benchmark], entry_sources: Sequence[str]
) -> list[Entry]:
    if set(entry_sources) == {"mlflow"} and not location.uri:
        raise InputError("--from mlflow needs a server in MLFLOW_TRACKING_URI.")
    if not (location.uri and "mlflow" in entry_sources):
        return []
    from cdsc_bench.tracking import reader

    return reader.read_entries(location, [benchmark.suite.name for benchmark in benchmarks])


def _select_data_digest(benchmark: Benchmark, entries: Iterable[Entry]) -> Benchmark:
    """Return `benchmark` with the data digest of the first of `entries` that otherwise matches."""
    if benchmark.suite.data:
        return benchmark
    for entry in entries:
        candidate = benchmark.with_protocol(digest=entry.protocol.digest)
        if candidate.protocol == entry.protocol:
            return candidate
    return benchmark


def _find_label_index(benchmark: Benchmark, workspaces: Iterable[Workspace]) -> LabelIndex | None:
    """Return the label index of `benchmark`, preferring one of the current scoring version."""
    if benchmark.suite.data:
        return benchmark.corpus.label_index
    outdated_index = None
    for workspace in workspaces:
        label_index = workspace.read_label_index(benchmark.protocol.digest)
        if label_index and label_index.text_group is not None:
            return label_index
        outdated_index = outdated_index or label_index
    return outdated_index
