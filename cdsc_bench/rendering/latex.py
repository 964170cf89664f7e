"""Render a text table as LaTeX."""

from __future__ import annotations

import dataclasses
import re
import textwrap
from collections.abc import Sequence

from cdsc_bench.errors import InputError
from cdsc_bench.rendering.text_table import (
    Bold,
    Column,
    SizedColumn,
    TextTable,
    escape_control_characters,
    get_total_width,
    group_columns,
    tabulate_columns,
)

LATEX_ESCAPES = {
    **{symbol: f"\\{symbol}" for symbol in "&%$#_{}"},
    # After a line break, LaTeX parses a bare [ or * as an argument of the line break.
    **{symbol: f"{{{symbol}}}" for symbol in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "|": r"\textbar{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "->": r"$\rightarrow$",
    "--": "-{}-",
    "`": r"\textasciigrave{}",
    "≥": r"$\geq$",
    "±": r"$\pm$",
    "†": r"$^\dagger$",
}
LABEL_PATTERN = re.compile(r"[A-Za-z0-9:._/+-]+")
MAX_TABLE_WIDTH = 92
"""In characters. A wider table is continued in further floats, since scaling would be illegible."""
MAX_REGULAR_WIDTH = 76
"""A wider table is set in a smaller font, so that it fits the text width of an article."""
MIN_HEADING_WIDTH = 12
GAP_WIDTH = 2
FIT_TO_LINE = (
    r"\ifdim\wd0>\linewidth\ifdefined\resizebox"
    r"\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi"
    "\n"
    r"\makebox[\linewidth]{\usebox0}"
)
"""Centres box 0. If it is too wide and the document loads graphicx, it is scaled down."""


class _Markup(str):
    """A heading that is already escaped."""


def validate_label(label: str) -> None:
    """Raise `InputError` unless `label` is safe as the argument of a LaTeX label command."""
    if not LABEL_PATTERN.fullmatch(label):
        raise InputError(f"The label {label!r} may contain only ASCII letters, digits and :._/+-")


def render_latex(table: TextTable) -> str:
    """Return `table` as a booktabs `table` environment, or as several if it is very wide."""
    sized_columns = list(map(_size_column, table.get_nonempty_columns()))
    groups = list(group_columns(table, sized_columns, MAX_TABLE_WIDTH, GAP_WIDTH)) or [[]]
    title = f"{table.title.removesuffix('.')} (continued)"
    continuation = dataclasses.replace(table, title=title, label=None)
    return "\n".join(
        _render_float(continuation if index else table, group) for index, group in enumerate(groups)
    )


def _render_float(table: TextTable, columns: Sequence[SizedColumn]) -> str:
    table = dataclasses.replace(table, columns=list(map(_stack_heading, columns)))
    # tabulate's booktabs format escapes the cells itself, which would break \textbf.
    tabular = tabulate_columns(table, _escape_cell, "latex_raw")
    for rule in (r"\toprule", r"\midrule", r"\bottomrule"):
        tabular = tabular.replace(r"\hline", rule, 1)
    caption = table.title if table.title.endswith((".", "?", "!")) else f"{table.title}."
    lines = [
        r"\begin{table}  % Needs \usepackage{booktabs}, and graphicx to fit a narrow column.",
        r"\centering",
        rf"\caption{{{_escape_cell(caption)}}}",
    ]
    if table.label:
        lines.append(rf"\label{{{table.label}}}")
    if tabular:
        is_wide = get_total_width(columns, GAP_WIDTH) > MAX_REGULAR_WIDTH
        font, padding = (r"\scriptsize", "2.5pt") if is_wide else (r"\footnotesize", "4pt")
        lines += [rf"\smallskip{font}\setlength{{\tabcolsep}}{{{padding}}}", r"\sbox0{%"]
        lines += [f"{tabular}}}", FIT_TO_LINE]
    if table.notes:
        notes = _escape_cell(" ".join(table.notes))
        lines.append(rf"\par\smallskip\parbox{{\linewidth}}{{\scriptsize {notes}}}")
    return "\n".join([*lines, r"\end{table}"]) + "\n"


def _size_column(column: Column) -> SizedColumn:
    cell_width = max(map(len, column.cells))
    heading_lines = _wrap_heading(column.heading, max(cell_width, MIN_HEADING_WIDTH))
    return SizedColumn(column, max([cell_width, *map(len, heading_lines)]))


def _wrap_heading(heading: str, width: int) -> list[str]:
    return textwrap.wrap(heading, width, break_long_words=False, break_on_hyphens=False)


def _stack_heading(sized_column: SizedColumn) -> Column:
    """Return the column with a heading that is broken into lines of its width."""
    column, width = sized_column
    if len(lines := _wrap_heading(column.heading, width)) < 2:
        return column
    body = r"\\".join(map(_escape_cell, lines))
    heading = rf"\begin{{tabular}}[b]{{@{{}}{column.align[0]}@{{}}}}{body}\end{{tabular}}"
    return dataclasses.replace(column, heading=_Markup(heading))


def _escape_cell(cell: str) -> str:
    if isinstance(cell, _Markup):
        return cell
    text = re.sub(
        r"->|--(?!>)|.",
        lambda match: LATEX_ESCAPES.get(match[0], match[0]),
        escape_control_characters(cell),
    )
    text = re.sub(r"(?<!\S)-(?=\d)", "$-$", text)
    # One trailing space stands for an absent significance mark, and keeps the digits aligned.
    padding = r"\hphantom{*}" if re.search(r"\d $", text) else ""
    return (rf"\textbf{{{text.strip()}}}" if isinstance(cell, Bold) else text.rstrip()) + padding
