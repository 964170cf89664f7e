"""The ranking table of one suite in one metric, from the shared column definitions."""

from __future__ import annotations

import math
import shlex
from collections.abc import Mapping, Sequence

from cdsc_bench.analysis.leaderboard_row import LeaderboardRow
from cdsc_bench.analysis.metric_rankings import MetricRanking
from cdsc_bench.analysis.ranking import Leaderboard
from cdsc_bench.rendering.leaderboard_columns import (
    ColumnDefinition,
    define_columns,
    define_uses_column,
    list_missing_value_notes,
    select_columns,
)
from cdsc_bench.rendering.page_data.pair_tests import get_outcome
from cdsc_bench.rendering.page_data.rows import get_row_id
from cdsc_bench.rendering.text_table import escape_control_characters


def build_ranking_table(ranking: MetricRanking, indices: Mapping[str, int]) -> dict[str, object]:
    """Return the table of `ranking`, with the published rows among the measured ones.

    Args:
        ranking: The rows in one metric.
        indices: By row id, the index of each row that the page has.

    Returns:
        The metric and its columns. Each list of values or cells is in the order of `rowIndices`.
    """
    leaderboard = ranking.leaderboard
    metric = leaderboard.entry_set.ranking_metric
    rows = [row for row in _merge_rows(leaderboard) if get_row_id(row) in indices]
    gain_outcomes = {item.a: get_outcome(item, item.mean) for item in ranking.baseline_comparisons}
    notes = list_missing_value_notes(leaderboard, [metric.name])
    if not ranking.has_tests:
        notes.append(f"This page has no intervals or tests in {metric.phrase} for this suite.")
    return {
        "name": metric.name,
        "argument": shlex.quote(metric.name),
        "title": metric.title,
        "phrase": metric.phrase + metric.direction_note,
        "axisLabel": metric.axis_label + metric.direction_note,
        "aggregateHeading": metric.aggregate_heading,
        "sign": metric.sign,
        "scale": metric.scale,
        "hasTests": ranking.has_tests,
        "rowIndices": [indices[get_row_id(row)] for row in rows],
        "margins": [row.margin for row in rows],
        "gainOutcomes": [
            gain_outcomes.get(row.label) if row.origin == "measured" else None for row in rows
        ],
        "columns": [
            column
            for definition in _select_columns(leaderboard, rows)
            if (column := _build_column(definition, rows, metric.name))
        ],
        "notes": notes,
    }


def _merge_rows(leaderboard: Leaderboard) -> list[LeaderboardRow]:
    """Sort all rows by score. Incomplete rows, and then those without a score, come last."""
    metric = leaderboard.entry_set.ranking_metric

    def get_sort_key(row: LeaderboardRow) -> tuple[bool, bool, float]:
        score = row.metrics[metric.name]
        if score is None:
            return True, False, math.inf
        return False, not row.complete, round(-metric.sign * score, 12)

    return sorted(leaderboard.entries, key=get_sort_key)


def _select_columns(
    leaderboard: Leaderboard, rows: Sequence[LeaderboardRow]
) -> list[ColumnDefinition]:
    """Return the default columns, with the ranking metric directly after the entry."""
    definitions = select_columns(define_columns(leaderboard), ())
    by_key = {definition.key: definition for definition in definitions}
    by_key["uses"] = define_uses_column(rows)  # Its legend must cover the published rows too.
    keys = dict.fromkeys(["rank", "entry", leaderboard.benchmark.suite.rank_by, *by_key])
    return [by_key[key] for key in keys]


def _build_column(
    definition: ColumnDefinition, rows: Sequence[LeaderboardRow], metric_name: str
) -> dict[str, object] | None:
    """Return None for an optional column that is empty."""
    cells = [escape_control_characters(definition.format_cell(row)).strip() for row in rows]
    if not (any(cells) or definition.key in ("rank", "entry", metric_name)):
        return None
    return {
        "key": definition.key,
        "heading": definition.heading,
        "description": definition.description,
        "legend": definition.legend,
        "notes": definition.notes,
        "align": definition.align,
        "values": list(map(definition.get_value, rows)),
        "cells": cells,
    }
