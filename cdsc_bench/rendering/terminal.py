"""Render a text table at the width of the terminal.

The columns are laid out here, because `rich.table.Table` is several times slower on 1,000 rows.
"""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from rich.cells import cell_len
from rich.console import Console
from rich.segment import Segment, Segments
from rich.style import Style
from rich.text import Text

from cdsc_bench.rendering.text_table import (
    Bold,
    Column,
    SizedColumn,
    TextTable,
    escape_control_characters,
    get_total_width,
    group_columns,
)

MIN_WRAP_WIDTH = 14
"""No column is wrapped to a smaller width."""
ZERO_WIDTH_BREAK = "\N{INFORMATION SEPARATOR ONE}"
"""Whitespace of zero width, at which rich can break a line."""


def render_terminal(table: TextTable) -> str:
    """Return `table` as text for the terminal, split into several parts if it is too wide."""
    console = Console(markup=False, highlight=False, emoji=False)
    table = _omit_columns(table, console.width)
    sized_columns = _assign_widths(table, console.width)
    with console.capture() as capture:
        console.print(escape_control_characters(table.title), style="bold")
        for columns in group_columns(table, sized_columns, console.width):
            console.print()
            console.print(Segments(_build_segments(columns, console)), crop=False)
        if notes := [*_join_notes(table.notes, console.width), *table.hints]:
            lines = [line for note in notes for line in _wrap_cell(note, console.width, console)]
            console.print("\n" + "\n".join(lines), style="dim")
    return re.sub(r" +\n", "\n", capture.get())


def _join_notes(notes: Sequence[str], max_width: int) -> list[str]:
    """Put consecutive notes on one line where they fit in `max_width`."""
    lines: list[str] = []
    for note in notes:
        if lines and cell_len(joined_line := f"{lines[-1]}  {note}") <= max_width:
            lines[-1] = joined_line
        else:
            lines.append(note)
    return lines


def _omit_columns(table: TextTable, max_width: int) -> TextTable:
    """Omit the fewest optional columns with which `table` fits. If it can't fit, omit none."""
    columns = _size_columns(table)
    optional_columns = [
        sized_column for sized_column in columns if sized_column.column.omission_priority
    ]
    optional_columns.sort(key=lambda sized_column: sized_column.column.omission_priority)
    omitted_headings = []
    while get_total_width(columns) > max_width and optional_columns:
        columns.remove(omitted_column := optional_columns.pop())
        omitted_headings.append(omitted_column.column.heading)
    if not omitted_headings or get_total_width(columns) > max_width:
        return table
    return dataclasses.replace(
        table,
        columns=[column for column, _ in columns],
        hints=[f"A wider terminal also shows: {', '.join(omitted_headings)}.", *table.hints],
    )


def _size_columns(table: TextTable) -> list[SizedColumn]:
    return [SizedColumn(column, _measure_column(column)) for column in table.get_nonempty_columns()]


def _assign_widths(table: TextTable, max_width: int) -> list[SizedColumn]:
    """Fit `max_width` by narrowing the widest text column, or else cap every column at half."""
    columns = _size_columns(table)
    excess_width = get_total_width(columns) - max_width
    if excess_width <= 0:
        return columns
    widest_column = max(
        columns, key=lambda sized_column: (sized_column.column.align == "left", sized_column.width)
    )
    if table.wrap_cells and widest_column.width - excess_width >= MIN_WRAP_WIDTH:
        narrowed_column = SizedColumn(widest_column.column, widest_column.width - excess_width)
        return [
            narrowed_column if sized_column is widest_column else sized_column
            for sized_column in columns
        ]
    width_limit = max(max_width // 2 - 2, MIN_WRAP_WIDTH)
    return [SizedColumn(column, min(width, width_limit)) for column, width in columns]


def _measure_column(column: Column) -> int:
    cells = [column.heading, *column.cells]
    return max(cell_len(escape_control_characters(cell)) for cell in cells)


def _build_segments(columns: Sequence[SizedColumn], console: Console) -> Iterator[Segment]:
    bold_style = Style(bold=True)
    gap = Segment("  " if get_total_width(columns, gap_width=2) <= console.width else " ")
    last_column = columns[-1].column
    cells = ([Bold(column.heading), "─" * width, *column.cells] for column, width in columns)
    for row in zip(*cells, strict=True):
        wrapped_cells = (
            _wrap_cell(cell, width, console) for cell, (_, width) in zip(row, columns, strict=True)
        )
        for line in zip_longest(*wrapped_cells, fillvalue=""):
            for text, cell, (column, width) in zip(line, row, columns, strict=True):
                padding = " " * (width - cell_len(text))
                padded_text = text + padding if column.align == "left" else padding + text
                yield Segment(padded_text, bold_style if isinstance(cell, Bold) else None)
                yield Segment.line() if column is last_column else gap


def _wrap_cell(cell: str, width: int, console: Console) -> list[str]:
    """Wrap `cell` at spaces, and before each `parameter=`, since entry names have no spaces."""
    text = escape_control_characters(cell)
    if cell_len(text) <= width:
        return [text]
    lines = Text(re.sub(r"[:,](?=\w+=)", rf"\g<0>{ZERO_WIDTH_BREAK}", text)).wrap(console, width)
    return [line.plain.replace(ZERO_WIDTH_BREAK, "").rstrip() for line in lines]
