"""Format a leaderboard with one row per entry."""

from __future__ import annotations

import dataclasses
import re
import shlex
from collections.abc import Sequence

from msgspec.structs import asdict

from cdsc_bench.analysis.leaderboard_row import LeaderboardRow
from cdsc_bench.analysis.ranking import Leaderboard
from cdsc_bench.data.benchmark import get_overrides
from cdsc_bench.rendering.leaderboard_columns import (
    define_columns,
    define_uses_column,
    list_missing_value_notes,
    select_columns,
)
from cdsc_bench.rendering.text_table import Column, TextTable
from cdsc_bench.system.formatting import format_count, format_percent

MAX_LISTED_TASKS = 6
"""The title of a leaderboard on a selection of tasks names them if there are at most this many."""


def build_tables(leaderboard: Leaderboard, column_keys: Sequence[str] = ()) -> list[TextTable]:
    """Return the ranking, then any comparison with papers, then any other published results.

    Args:
        leaderboard: The rows to format.
        column_keys: The columns of the ranking. If empty, the default columns.

    Raises:
        InputError: One of `column_keys` is unknown.
    """
    measured_rows = leaderboard.get_rows("measured")
    tables = [_build_ranking_table(leaderboard, measured_rows, column_keys)]
    if reproduced_rows := [row for row in measured_rows if row.paper]:
        tables.append(
            _build_reproduction_table(reproduced_rows, leaderboard.benchmark.suite.rank_by)
        )
    reproduced_papers = {(row.paper.name, row.paper.citation) for row in measured_rows if row.paper}
    published_rows = leaderboard.get_rows("published")
    if other_rows := [
        row for row in published_rows if (row.name, row.citation) not in reproduced_papers
    ]:
        tables.append(_build_published_table(other_rows))
    return tables


def build_records(leaderboard: Leaderboard) -> list[dict[str, object]]:
    """Return the CSV record of each row."""
    omitted_fields = ("parameters", "versions")
    return [
        {
            "suite": leaderboard.suite,
            **{name: value for name, value in asdict(row).items() if name not in omitted_fields},
            "paper": asdict(row.paper) if row.paper else {},
            "places": " ".join(row.places),
            "tasks": len(row.tasks),
        }
        for row in leaderboard.entries
    ]


def build_json_object(leaderboard: Leaderboard) -> dict[str, object]:
    """Return the object that `--format json` prints."""
    return {
        "suite": leaderboard.suite,
        "protocol": leaderboard.protocol,
        "synthetic": leaderboard.synthetic,
        "rank_by": leaderboard.benchmark.suite.rank_by,
        "tasks": leaderboard.tasks,
        "entries": leaderboard.entries,
    }


def format_title(leaderboard: Leaderboard) -> str:
    """Return the suite's name followed by the subtitle."""
    return f"{leaderboard.suite}: {format_subtitle(leaderboard)}"


def format_subtitle(leaderboard: Leaderboard) -> str:
    """Return the tasks and the protocol's overrides."""
    overrides = get_overrides(leaderboard.protocol)
    parts = [format_count(len(leaderboard.tasks), "task")]
    if leaderboard.benchmark.selection:
        parts = [format_count(len(leaderboard.tasks), "selected task")]
        if len(leaderboard.tasks) <= MAX_LISTED_TASKS:
            parts = leaderboard.tasks
    parts += [f"{name.replace('_', ' ')} {value}" for name, value in overrides.items()]
    if leaderboard.synthetic:
        parts.append("synthetic data")
    return ", ".join(parts)


def _build_ranking_table(
    leaderboard: Leaderboard, rows: Sequence[LeaderboardRow], column_keys: Sequence[str]
) -> TextTable:
    definitions = select_columns(define_columns(leaderboard), column_keys)
    columns = [definition.build_column(rows) for definition in definitions]
    if column_keys:
        columns = [dataclasses.replace(column, omission_priority=0) for column in columns]
    notes = [
        note
        for definition, column in zip(definitions, columns, strict=True)
        if any(column.cells)
        for note in definition.notes
    ]
    notes += list_missing_value_notes(leaderboard, [definition.key for definition in definitions])
    arguments, hints = shlex.join(leaderboard.entry_set.cli_arguments), []
    if not rows:
        notes = [_explain_empty_table(leaderboard, arguments)]
    elif leaderboard.query is None:
        hints = [f"For all entries: cdsc-bench leaderboard {arguments}"]
    key_column_count = 2 if definitions[0].key == "rank" else 1
    return TextTable(format_title(leaderboard), columns, notes, key_column_count, hints=hints)


def _explain_empty_table(leaderboard: Leaderboard, arguments: str) -> str:
    if leaderboard.query is None:
        return "No job finished."
    if leaderboard.entry_set.summaries:
        return "No measured entry matches."
    return f"Nothing measured yet. Start with: cdsc-bench run {arguments}"


def _build_reproduction_table(rows: Sequence[LeaderboardRow], gain_metric: str) -> TextTable:
    accuracy_gains = [row.gain if gain_metric == "accuracy" else None for row in rows]
    papers = [row.paper for row in rows if row.paper]
    paper_names = [_format_published_name(paper.name, paper.protocol) for paper in papers]
    columns = [
        Column("Entry", [row.title for row in rows], "left"),
        Column("Published as", paper_names, "left"),
        Column("Here", [format_percent(row.accuracy) for row in rows]),
        Column("Paper", [format_percent(paper.accuracy) for paper in papers]),
        Column("Diff.", [format_percent(paper.difference, "+") for paper in papers]),
        Column("Gain here", [format_percent(gain, "+") for gain in accuracy_gains]),
        Column("Paper's gain", [format_percent(paper.gain, "+") for paper in papers]),
    ]
    notes = list(dict.fromkeys(f"From {paper.citation}." for paper in papers if paper.citation))
    notes.append(_format_protocol_note([paper.protocol for paper in papers]))
    return TextTable("Measured and published accuracy", columns, notes)


def _build_published_table(rows: Sequence[LeaderboardRow]) -> TextTable:
    uses_column = define_uses_column(rows)
    columns = [
        Column("System", [_format_published_name(row.title, row.protocol) for row in rows], "left"),
        Column("Accuracy", [format_percent(row.accuracy) for row in rows]),
        uses_column.build_column(rows),
        Column("Source", [row.citation or "" for row in rows], "left"),
    ]
    notes = [*uses_column.notes, _format_protocol_note([row.protocol for row in rows])]
    return TextTable("Published results, not ranked", columns, notes)


def _format_published_name(name: str, protocol_difference: str | None) -> str:
    return f"{name} †" if protocol_difference else name


def _format_protocol_note(differences: Sequence[str | None]) -> str:
    """Join the distinct sentences of `differences`."""
    sentences = dict.fromkeys(
        sentence
        for text in differences
        if text
        for sentence in re.split(r"(?<=\.) (?=[A-Z])", text)
    )
    if not sentences:
        return "The protocols are not known to differ."
    return " ".join(["† The protocols differ.", *sentences])
