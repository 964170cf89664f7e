"""The ranking across suites, as one table."""

from __future__ import annotations

from cdsc_bench.analysis.overall_ranking import OverallRanking
from cdsc_bench.rendering.overall_tables import build_tables
from cdsc_bench.rendering.text_table import escape_control_characters


def build_overall_table(ranking: OverallRanking) -> dict[str, object]:
    """Return the table of mean ranks joined with the scores by suite, and each row's method."""
    rank_table, *score_tables = build_tables(ranking)
    columns, notes = list(rank_table.columns), list(rank_table.notes)
    for table in score_tables:
        columns += table.columns[1:]
        notes += table.notes
    methods = {
        summary.entry.name: summary.entry.configuration.method
        for entry_set in ranking.entry_sets
        for summary in entry_set.summaries.values()
    }
    # The tables omit only rows at the end of the ranking.
    rows = ranking.entries[: len(columns[0].cells)]
    return {
        "title": rank_table.title,
        "columns": [
            {
                "heading": column.heading,
                "align": column.align,
                "cells": [escape_control_characters(str(cell)) for cell in column.cells],
            }
            for column in columns
        ],
        "firstSuiteColumn": len(rank_table.columns),
        "methods": [methods[row.name] for row in rows],
        "notes": notes,
    }
