"""Collect the leaderboards, methods and studies that the HTML page shows."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from cdsc_bench.analysis.overall_ranking import (
    OverallRanking,
    build_overall_ranking,
    count_rankable_entries,
)
from cdsc_bench.analysis.ranking import Leaderboard, build_leaderboard
from cdsc_bench.analysis.report import Report
from cdsc_bench.api.catalogue import describe_parameters, get_docstring
from cdsc_bench.api.entry_loading import load_entry_sets, open_registered_benchmarks
from cdsc_bench.contracts.method import Method
from cdsc_bench.data.benchmark import Benchmark
from cdsc_bench.errors import InputError
from cdsc_bench.rendering.html import render_html
from cdsc_bench.rendering.page_data.cache import load_or_build_suite_data
from cdsc_bench.rendering.page_data.overview import build_overall_table
from cdsc_bench.results.path_redaction import get_user_settings
from cdsc_bench.results.workspace import Workspace
from cdsc_bench.studies.storage import load_studies


def render_page(report: Report) -> str:
    """Return the page that opens on a leaderboard, or on a ranking across suites.

    Raises:
        InputError: `report` is neither, or is a filtered ranking across suites.
    """
    if isinstance(report, Leaderboard):
        requested = [report]
    elif isinstance(report, OverallRanking):
        if report.query != report.query.without_selection():
            raise InputError("With --format html, filters and display names need one --suite.")
        requested = [build_leaderboard(item, report.query) for item in report.entry_sets]
    else:
        raise InputError(f"The format 'html' needs a Leaderboard, not {type(report).__name__}.")
    leaderboards = [*requested, *_load_other_leaderboards(requested)]
    ranking = report if isinstance(report, OverallRanking) else _rank_across_suites(leaderboards)
    values = {
        "opensOnOverview": ranking is report,
        "overallTable": build_overall_table(ranking) if ranking else None,
        "methods": _describe_methods(leaderboards),
        "studies": list(map(_load_study_sections, leaderboards)),
    }
    suites = [
        load_or_build_suite_data(item, test_all_metrics=index < len(requested))
        for index, item in enumerate(leaderboards)
    ]
    return render_html(suites, values, _list_user_settings(leaderboards))


def _is_listed(benchmark: Benchmark) -> bool:
    """Return whether the suite is meant for comparing methods, and not for tuning or trying out."""
    return not (benchmark.suite.tuning or benchmark.dataset.synthetic)


def _load_other_leaderboards(requested: Sequence[Leaderboard]) -> list[Leaderboard]:
    """Return the unfiltered leaderboards of the other suites, if the query has `all_suites`."""
    query, registry = requested[0].query, requested[0].entry_set.registry
    if not (query and query.all_suites):
        return []
    protocols = [leaderboard.protocol for leaderboard in requested]
    benchmarks = [
        benchmark
        for benchmark in open_registered_benchmarks(registry)
        if all(benchmark.with_protocol(digest=item.digest).protocol != item for item in protocols)
    ]
    other_entry_sets = load_entry_sets(
        benchmarks, registry, Workspace(query.workspace_root), query.entry_sources, query.experiment
    )
    return [
        build_leaderboard(entry_set, query.without_selection())
        for entry_set in other_entry_sets
        if entry_set.summaries or _is_listed(entry_set.benchmark)
    ]


def _rank_across_suites(leaderboards: Sequence[Leaderboard]) -> OverallRanking | None:
    """Rank over the suites that `leaderboard()` selects by default, if there are several."""
    query, registry = leaderboards[0].query, leaderboards[0].entry_set.registry
    entry_sets = [
        leaderboard.entry_set
        for leaderboard in leaderboards
        if (benchmark := leaderboard.benchmark).reference in registry.suites.get_names()
        and _is_listed(benchmark)
        and benchmark.is_standard
        and not benchmark.selection
        and count_rankable_entries(leaderboard.entry_set) > 1
    ]
    if not query or len(entry_sets) < 2:
        return None
    entry_sets.sort(key=lambda entry_set: entry_set.benchmark.suite.name)
    return build_overall_ranking(entry_sets, query.without_selection())


def _describe_methods(leaderboards: Sequence[Leaderboard]) -> list[dict[str, object]]:
    """Describe the installed ones of the methods that have a row."""
    names = {
        leaderboard.entry_set.summaries[row.label].entry.configuration.method
        for leaderboard in leaderboards
        for row in leaderboard.get_rows("measured")
        if not row.external
    }
    descriptions = []
    for name in sorted(names):
        with suppress(InputError):
            descriptions.append(_describe_method(leaderboards[0].entry_set.registry.methods[name]))
    return descriptions


def _describe_method(method: type[Method]) -> dict[str, object]:
    title = vars(method).get("entry_title", "").replace("{model}", "").strip()
    return {
        "name": method.name,
        "title": title[:1].upper() + title[1:],
        "description": get_docstring(method).partition("\n")[0],
        "citation": method.citation,
        "parameters": {item.name: item.docstring for item in describe_parameters(method)},
    }


def _load_study_sections(leaderboard: Leaderboard) -> list[dict[str, object]]:
    query = leaderboard.query
    if not (query and "workspace" in query.entry_sources):
        return []
    studies = load_studies(Workspace(query.workspace_root), leaderboard.protocol)
    return [study.to_page_section() for study in studies]


def _list_user_settings(leaderboards: Sequence[Leaderboard]) -> list[object]:
    settings: list[object] = []
    for leaderboard in leaderboards:
        settings.append(leaderboard.entry_set.cli_arguments)
        for summary in leaderboard.entry_set.summaries.values():
            settings.append(get_user_settings(summary.entry.configuration))
    return settings
