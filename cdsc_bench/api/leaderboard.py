"""Rank the stored entries of a suite, or of several."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeGuard, Unpack, overload

from cdsc_bench.analysis.leaderboard_query import LeaderboardQuery
from cdsc_bench.analysis.overall_ranking import (
    OverallRanking,
    build_overall_ranking,
    count_rankable_entries,
)
from cdsc_bench.analysis.ranking import Leaderboard, build_leaderboard
from cdsc_bench.api.entry_loading import (
    load_entry_sets,
    open_registered_benchmarks,
    resolve_entry_sources,
)
from cdsc_bench.data.benchmark import Benchmark, ProtocolOverrides, SuiteLike
from cdsc_bench.data.tabular.data_file import DataFile
from cdsc_bench.errors import InputError
from cdsc_bench.registry.discovery import Registry
from cdsc_bench.results.workspace import Workspace
from cdsc_bench.system.arguments import ensure_list
from cdsc_bench.system.paths import StrPath

SuiteList = list[str] | list[StrPath | DataFile] | tuple[StrPath | DataFile, ...]


@overload
def leaderboard(suite: SuiteList | None = None, **options: Any) -> OverallRanking: ...
@overload
def leaderboard(suite: SuiteLike, **options: Any) -> Leaderboard: ...
def leaderboard(  # type: ignore[misc]  # The overloads abbreviate the options.
    suite: SuiteLike | SuiteList | None = None,
    *,
    entries: Iterable[str] = (),
    tasks: Iterable[str] = (),
    leave_one_out: bool = False,
    metrics: Iterable[str] = (),
    uses_target: bool | None = None,
    pretrained: str | None = None,
    display_names: Mapping[str, str] | None = None,
    places: Iterable[str] = (),
    experiment: str | None = None,
    all_suites: bool = False,
    plugins: Iterable[StrPath] = (),
    workspace: StrPath | None = None,
    **overrides: Unpack[ProtocolOverrides],
) -> Leaderboard | OverallRanking:
    """Rank the stored entries of a suite beside its published results, or across several suites.

    No corpus is needed.

    Args:
        suite: The name of a suite, the path of its TOML file, or a `DataFile`. A list of these
            gives one ranking across them. None stands for every registered suite that has at
            least two ranked entries, except tuning suites and synthetic ones.
        entries: If not empty, only the entries with these names or titles are shown.
        tasks: Tasks of the suite, or any others on its dataset, such as `"a+b:c"`. By default,
            those of the suite.
        leave_one_out: Whether to hold out each domain in turn, with all others as the source.
        metrics: The names of the metrics to show. Entries are ranked by the first. By default, that
            is the suite's `rank_by`.
        uses_target: If not None, only the entries that did, or did not, use target texts are shown.
        pretrained: Show only the entries with this pretrained model: a name, "none" or "any".
        display_names: Maps an entry's name or title to the text that replaces its title.
        places: Where to read entries: any of "workspace", "mlflow" and "shipped". Empty means all.
        experiment: The MLflow experiment to read, or None for the default.
        all_suites: Whether `render(..., "html")` also includes the other registered suites.
        plugins: Plugin files to load, in addition to the installed plugins.
        workspace: The workspace directory. The default is `$CDSC_BENCH_HOME`, if it is set.
        **overrides: Changes to the suite's protocol: `source_size`, `source_draw`, `target_size`
            and `target_split`.

    Returns:
        A `Leaderboard` for one suite, and an `OverallRanking` for a list or None. Ranks are among
        the rows that are shown.

    Raises:
        InputError: A suite, task, metric, entry, model or entry source is unknown, an override is
            invalid, or tasks are selected on several suites.
    """
    registry, resolved_workspace = Registry(plugins), Workspace(workspace)
    query = LeaderboardQuery(
        entry_sources=resolve_entry_sources(places),
        workspace_root=resolved_workspace.root,
        experiment=experiment,
        all_suites=all_suites,
        entry_names=ensure_list(entries),
        uses_target=uses_target,
        pretrained=pretrained,
        display_names=dict(display_names or {}),
    )
    metric_names = ensure_list(metrics)
    if suite is None or _is_suite_list(suite):
        if ensure_list(tasks) or leave_one_out:
            raise InputError("--task and --leave-one-out need exactly one --suite.")
        if len(metric_names) > 1:
            raise InputError("A ranking across suites takes one --metric.")
        return _rank_across_suites(suite or (), registry, query, metric_names, overrides)
    benchmark = Benchmark.open(suite, registry, **overrides).select_metrics(metric_names, registry)
    (entry_set,) = load_entry_sets(
        [benchmark],
        registry,
        resolved_workspace,
        query.entry_sources,
        experiment,
        tasks=tasks,
        leave_one_out=leave_one_out,
    )
    return build_leaderboard(entry_set, query)


def _is_suite_list(value: object) -> TypeGuard[SuiteList]:
    """Return false for a list of rows, which is the data of one benchmark."""
    return isinstance(value, list | tuple) and all(
        isinstance(item, str | os.PathLike | DataFile) for item in value
    )


def _rank_across_suites(
    suites: Sequence[SuiteLike],
    registry: Registry,
    query: LeaderboardQuery,
    metric_names: Sequence[str],
    overrides: ProtocolOverrides,
) -> OverallRanking:
    benchmarks = _open_distinct_benchmarks(suites, registry, overrides) or [
        benchmark
        for benchmark in open_registered_benchmarks(registry, **overrides)
        if not (benchmark.suite.tuning or benchmark.dataset.synthetic)
    ]
    benchmarks = [benchmark.select_metrics(metric_names, registry) for benchmark in benchmarks]
    entry_sets = load_entry_sets(
        benchmarks, registry, Workspace(query.workspace_root), query.entry_sources, query.experiment
    )
    if not suites:
        entry_sets = [item for item in entry_sets if count_rankable_entries(item) > 1]
    if not entry_sets:
        raise InputError(
            "No suite has two entries to rank, apart from tuning suites and synthetic ones. "
            "Pass --suite NAME or --data FILE."
        )
    return build_overall_ranking(entry_sets, query)


def _open_distinct_benchmarks(
    suites: Sequence[SuiteLike], registry: Registry, overrides: ProtocolOverrides
) -> list[Benchmark]:
    benchmarks: dict[str, Benchmark] = {}
    for suite in suites:
        benchmark = Benchmark.open(suite, registry, **overrides)
        name = benchmark.suite.name
        if benchmarks.setdefault(name, benchmark).suite != benchmark.suite:
            raise InputError(f"Two different suites are named {name!r}. Rename one of the files.")
    return list(benchmarks.values())
