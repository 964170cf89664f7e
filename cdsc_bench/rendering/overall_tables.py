"""Format a ranking across suites."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import asdict

from cdsc_bench.analysis.overall_ranking import OverallRanking, OverallRow, SuiteResult
from cdsc_bench.rendering.resource_use import format_contamination_mark, list_contamination_notes
from cdsc_bench.rendering.text_table import Bold, Column, TextTable
from cdsc_bench.results.metric_info import MetricInfo
from cdsc_bench.system.formatting import format_count


def build_tables(ranking: OverallRanking) -> list[TextTable]:
    """Return the table of mean ranks, and the table of each suite's scores."""
    rows = [
        row
        for row in ranking.entries
        if row.complete or len(row.suites) > 1 or ranking.query.entry_names
    ]
    tables = [_build_ranking_table(ranking, rows)]
    if rows:
        tables.append(_build_score_table(ranking, rows))
    return tables


def build_records(ranking: OverallRanking) -> list[dict[str, object]]:
    """Return the CSV record of each row, with the columns `suites.NAME.FIELD`."""
    return [
        asdict(row) | {"suites": {name: asdict(result) for name, result in row.suites.items()}}
        for row in ranking.entries
    ]


def build_json_object(ranking: OverallRanking) -> dict[str, object]:
    """Return the object that `--format json` prints."""
    return {"suites": list(ranking.suites), "rank_by": ranking.suites, "entries": ranking.entries}


def _build_ranking_table(ranking: OverallRanking, rows: Sequence[OverallRow]) -> TextTable:
    suite_count = len(ranking.suites)
    columns = [
        Column("#", [str(row.rank or "") for row in rows], "left"),
        Column("Entry", [_format_title(row) for row in rows], "left"),
        Column("Mean rank", [_format_mean_rank(row) for row in rows]),
        Column("Suites", [f"{len(row.suites)} of {suite_count}" for row in rows]),
        Column("Worst gain", [_format_worst_gain(ranking, row) for row in rows]),
        Column("On", [row.worst_suite or "" for row in rows], "left"),
    ]
    if any(row.complete for row in rows):
        notes = ["Only entries that have every suite are ranked, and only against each other."]
    else:
        notes = ["No entry has every suite, so none is ranked. Choose suites with --suite."]
    if any(row.worst_suite for row in rows):
        notes.append("Worst gain: the lowest over its baseline on any suite; negative is a loss.")
    if omitted_count := len(ranking.entries) - len(rows):
        notes.append(f"Not shown: {format_count(omitted_count, 'entry')} with only one suite.")
    title = f"Mean rank over {format_count(suite_count, 'suite')}"
    return TextTable(title, columns, notes, key_column_count=2)


def _build_score_table(ranking: OverallRanking, rows: Sequence[OverallRow]) -> TextTable:
    columns = [Column("Entry", [_format_title(row) for row in rows], "left")]
    columns += [
        Column(suite, [_format_score(metric, row.suites.get(suite)) for row in rows])
        for suite, metric in ranking.metrics.items()
    ]
    notes = [
        f"{metric.title}{metric.direction_note}: "
        f"{', '.join(suite for suite, other in ranking.metrics.items() if other == metric)}."
        for metric in dict.fromkeys(ranking.metrics.values())
    ]
    results = [result for row in rows for result in row.suites.values()]
    if any(result.stale for result in results):
        notes.append("~: stale; its code, a library or an input file has changed since it ran.")
    notes += list_contamination_notes(result.contamination for result in results)
    return TextTable("Scores by suite", columns, notes, wrap_cells=False)


def _format_title(row: OverallRow) -> str:
    return f"{row.title} (external)" if row.external else row.title


def _format_mean_rank(row: OverallRow) -> str:
    text = "" if row.mean_rank is None else f"{row.mean_rank:.2f}"
    return Bold(text) if row.rank == 1 else text


def _format_worst_gain(ranking: OverallRanking, row: OverallRow) -> str:
    if row.worst_suite is None:
        return ""
    return ranking.metrics[row.worst_suite].format_value(row.worst_gain, "+")


def _format_score(metric: MetricInfo, result: SuiteResult | None) -> str:
    """Marks precede the score, so that the digits stay aligned."""
    if result is None:
        return ""
    marks = format_contamination_mark(result.contamination) + ("~" if result.stale else "")
    return (f"({marks}) " if marks else "") + metric.format_value(result.score)
