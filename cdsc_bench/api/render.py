"""Render a report in one of the output formats, or convert it to a DataFrame."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Literal

import msgspec

from cdsc_bench.analysis.choices import FORMATS, VIEWS
from cdsc_bench.analysis.comparison import Comparison
from cdsc_bench.analysis.data_audit import Audit
from cdsc_bench.analysis.diagnostics import Confusion, Reliability
from cdsc_bench.analysis.overall_ranking import OverallRanking
from cdsc_bench.analysis.ranking import Leaderboard
from cdsc_bench.analysis.report import Report
from cdsc_bench.analysis.task_breakdown import build_task_breakdowns
from cdsc_bench.api.page import render_page
from cdsc_bench.errors import InputError, make_unknown_name_error
from cdsc_bench.rendering import (
    audit_tables,
    comparison_tables,
    diagnostic_tables,
    leaderboard_tables,
    overall_tables,
    task_tables,
    training_tables,
)
from cdsc_bench.rendering.csv import flatten_record, render_csv
from cdsc_bench.rendering.latex import render_latex, validate_label
from cdsc_bench.rendering.markdown import render_markdown
from cdsc_bench.rendering.notebook import render_notebook
from cdsc_bench.rendering.terminal import render_terminal
from cdsc_bench.rendering.text_table import TextTable
from cdsc_bench.studies.result import Study
from cdsc_bench.system.arguments import ensure_list
from cdsc_bench.training.result import TrainingResult

if TYPE_CHECKING:
    import pandas as pd

TABLE_RENDERERS = {"table": render_terminal, "markdown": render_markdown, "latex": render_latex}


def render(
    report: Report,
    format: str = "table",
    *,
    per: Literal["entry", "task", "seed"] = "entry",
    against: str | None = None,
    columns: Iterable[str] = (),
    caption: str | None = None,
    label: str | None = None,
) -> str:
    """Format a report as text.

    Args:
        report: The result of `leaderboard`, `compare`, `audit`, `study`, `train`,
            `compute_reliability` or `compute_confusion`.
        format: "table", "markdown", "latex", "csv" or "json", or "html" for a leaderboard.
        per: Whether a leaderboard has one row per "entry", per "task", or per task and "seed".
            "seed" needs the format "csv" or "json".
        against: The name of an entry against which the other entries of a leaderboard are tested
            on each task. It implies `per="task"`.
        columns: The columns of a leaderboard with one row per entry, in order: "rank", "entry",
            "name", a metric, "gain", "seeds", "time", "memory", "uses" or "model".
        caption: The title of the first table, as plain text.
        label: The LaTeX label of the first table. Further tables get the suffixes -2, -3 and so on.

    Returns:
        The formatted report.

    Raises:
        InputError: An argument is unknown, or does not apply to `report` or `format`.
    """
    if format not in FORMATS:
        raise make_unknown_name_error("format", format, FORMATS)
    view, column_keys = _resolve_view(report, per, against), ensure_list(columns)
    if view == "seed" and format not in ("csv", "json"):
        raise InputError("--per seed needs --format csv or json.")
    if format not in TABLE_RENDERERS and (column_keys or caption is not None):
        raise InputError(f"--column and --caption do not apply to --format {format}.")
    if column_keys and not (isinstance(report, Leaderboard) and view == "entry"):
        raise InputError("--column needs the leaderboard of one suite, with one row per entry.")
    if label is not None:
        if format != "latex":
            raise InputError(f"--label needs --format latex, not {format}.")
        validate_label(label)

    if format == "html":
        return render_page(report)
    if format == "csv":
        return render_csv(_build_records(report, view, against))
    if format == "json":
        content = msgspec.json.encode(_build_json_value(report, view, against))
        return msgspec.json.format(content).decode() + "\n"
    tables = _name_tables(_build_tables(report, view, against, column_keys), caption, label)
    return "\n".join(map(TABLE_RENDERERS[format], tables))


def build_frame(report: Report, per: str = "entry", against: str | None = None) -> pd.DataFrame:
    """Return the records of the CSV format as a DataFrame. The arguments are those of `render`."""
    import pandas as pd

    records = _build_records(report, _resolve_view(report, per, against), against)
    return pd.DataFrame([dict(flatten_record(record)) for record in records])


def render_for_notebook(report: Report) -> str:
    """Return the tables of `report` as an HTML fragment."""
    return "\n".join(map(render_notebook, _build_tables(report, "entry", None, ())))


def _resolve_view(report: Report, per: str, against: str | None) -> str:
    if per not in VIEWS:
        raise make_unknown_name_error("view", per, VIEWS)
    if per == "seed" and against:
        raise InputError("--per seed does not accept --against.")
    view = "task" if against else per
    if view != "entry" and not isinstance(report, Leaderboard):
        raise InputError("--per and --against need the leaderboard of one suite.")
    return view


def _name_tables(
    tables: Sequence[TextTable], caption: str | None, label: str | None
) -> list[TextTable]:
    named_tables = list(tables)
    if caption:
        named_tables[0] = dataclasses.replace(tables[0], title=caption)
    if label:
        for index, table in enumerate(named_tables):
            suffix = f"-{index + 1}" if index else ""
            named_tables[index] = dataclasses.replace(table, label=label + suffix)
    return named_tables


def _build_tables(
    report: Report, view: str, against: str | None, column_keys: Sequence[str]
) -> Sequence[TextTable]:
    match report:
        case Comparison():
            return comparison_tables.build_tables(report)
        case Audit():
            return audit_tables.build_tables(report)
        case Reliability():
            return diagnostic_tables.build_reliability_tables(report)
        case Confusion():
            return diagnostic_tables.build_confusion_tables(report)
        case Study():
            return report.tables
        case OverallRanking():
            return overall_tables.build_tables(report)
        case TrainingResult():
            return training_tables.build_tables(report)
        case Leaderboard() if view == "entry":
            return leaderboard_tables.build_tables(report, column_keys)
        case Leaderboard():
            breakdowns = build_task_breakdowns(report, report.benchmark.suite.rank_by, against)
            return [task_tables.build_table(report, breakdowns, against)]
    raise _make_type_error(report)


def _build_records(
    report: Report, view: str, against: str | None
) -> Sequence[Mapping[str, object]]:
    match report:
        case Comparison():
            return comparison_tables.build_records(report)
        case Audit():
            return audit_tables.build_records(report)
        case Reliability():
            return diagnostic_tables.build_reliability_records(report)
        case Confusion():
            return diagnostic_tables.build_confusion_records(report)
        case Study():
            return report.records
        case OverallRanking():
            return overall_tables.build_records(report)
        case TrainingResult():
            return training_tables.build_records(report)
        case Leaderboard() if view == "entry":
            return leaderboard_tables.build_records(report)
        case Leaderboard() if view == "seed":
            return task_tables.build_seed_records(report)
        case Leaderboard():
            breakdowns = build_task_breakdowns(report, "accuracy", against)
            return task_tables.build_task_records(report, breakdowns)
    raise _make_type_error(report)


def _build_json_value(report: Report, view: str, against: str | None) -> object:
    match report:
        case Comparison() | Audit() | Reliability() | Confusion():
            return report
        case Study():
            return report.to_json_dict()
        case OverallRanking():
            return overall_tables.build_json_object(report)
        case TrainingResult():
            return training_tables.build_json_object(report)
        case Leaderboard() if view == "entry":
            return leaderboard_tables.build_json_object(report)
    return _build_records(report, view, against)


def _make_type_error(report: object) -> InputError:
    return InputError(
        "report must be the result of leaderboard, compare, audit, study, train, "
        f"compute_reliability or compute_confusion, not {type(report).__name__}."
    )
