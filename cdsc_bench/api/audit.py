"""Audit a suite's data."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Unpack

from cdsc_bench.analysis.data_audit import Audit, audit_benchmark
from cdsc_bench.api.entry_loading import load_entry_sets, resolve_entry_sources
from cdsc_bench.data.benchmark import Benchmark, ProtocolOverrides, SuiteLike
from cdsc_bench.registry.discovery import Registry
from cdsc_bench.results.workspace import Workspace
from cdsc_bench.system.paths import StrPath


def audit(
    suite: SuiteLike,
    *,
    places: Iterable[str] = (),
    plugins: Iterable[StrPath] = (),
    workspace: StrPath | None = None,
    **overrides: Unpack[ProtocolOverrides],
) -> Audit:
    """Measure a suite's sizes, class balance, text lengths, duplicates and source-target overlap.

    Args:
        suite: The name of a suite, the path of its TOML file, or a `DataFile`.
        places: Where to read entries: any of "workspace", "mlflow" and "shipped". Empty means all.
            The effect of overlap on accuracy is measured on these entries.
        plugins: Plugin files to load, in addition to the installed plugins.
        workspace: The workspace directory. The default is `$CDSC_BENCH_HOME`, if it is set.
        **overrides: Changes to the suite's protocol: `source_size`, `source_draw`, `target_size`
            and `target_split`.

    Returns:
        The audit, by domain and by task. A task that cannot be run is omitted with a warning.

    Raises:
        InputError: The suite or one of its domains is unknown, or its data cannot be loaded.
    """
    registry = Registry(plugins)
    benchmark = Benchmark.open(suite, registry, **overrides).load()
    (entry_set,) = load_entry_sets(
        [benchmark], registry, Workspace(workspace), resolve_entry_sources(places)
    )
    has_same_data = entry_set.benchmark.protocol == benchmark.protocol
    return audit_benchmark(benchmark, entry_set.summaries if has_same_data else {})
