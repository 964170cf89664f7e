"""A table of text, independent of the output format.

Every cell is plain text. It is escaped only on output, so no name is interpreted as markup.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple


class Bold(str):
    """A cell that is rendered in bold."""


@dataclass(frozen=True)
class Column:
    """One column of a `TextTable`: a heading and one cell per row."""

    heading: str
    cells: Sequence[str]
    align: Literal["left", "right"] = "right"
    omission_priority: int = 0
    """If positive, a terminal may omit the column to keep rows on one line, the highest first."""


class SizedColumn(NamedTuple):
    """A column and its width in characters."""

    column: Column
    width: int


@dataclass(frozen=True)
class TextTable:
    """A title, columns of equal length, and notes below them."""

    title: str
    columns: Sequence[Column]
    notes: Sequence[str] = ()
    key_column_count: int = 1
    """The number of leading columns that identify a row. They repeat when a table is split."""
    wrap_cells: bool = True
    """Whether a narrow terminal wraps the widest text column before it splits the table."""
    hints: Sequence[str] = ()
    """Further notes that only a terminal shows, such as a command to run next."""
    label: str | None = None
    """The LaTeX label."""

    def get_nonempty_columns(self) -> list[Column]:
        """Return the columns that have a non-empty cell. Only these are rendered."""
        return [column for column in self.columns if any(column.cells)]


def get_total_width(columns: Sequence[SizedColumn], gap_width: int = 1) -> int:
    """Return the width of `columns` with `gap_width` characters between them."""
    return sum(width + gap_width for _, width in columns) - gap_width


def group_columns(
    table: TextTable, columns: Sequence[SizedColumn], max_width: int, gap_width: int = 1
) -> Iterator[list[SizedColumn]]:
    """Split the non-empty `columns` of `table` into groups that fit in `max_width`.

    Each group starts with the key columns.
    """
    key_count = sum(any(column.cells) for column in table.columns[: table.key_column_count])
    key_columns = group = list(columns[:key_count])
    for column in columns[key_count:]:
        if len(group) > key_count and get_total_width([*group, column], gap_width) > max_width:
            yield group
            group = key_columns
        group = [*group, column]
    if group:
        yield group


def escape_control_characters(text: str) -> str:
    """Return `text` with each non-printable character replaced by its Python escape sequence."""
    if text.isprintable():
        return text
    return "".join(
        character if character.isprintable() else ascii(character)[1:-1] for character in text
    )


def tabulate_columns(table: TextTable, escape_cell: Callable[[str], str], style: str) -> str:
    """Lay out the headings and cells of a table, without its title and notes.

    Args:
        table: The table to lay out.
        escape_cell: Converts a heading or a cell to the markup of `style`.
        style: A table format of the `tabulate` library.

    Returns:
        The markup, which is empty if every column is empty.
    """
    from tabulate import tabulate

    if not (columns := table.get_nonempty_columns()):
        return ""
    return tabulate(
        zip(*(map(escape_cell, column.cells) for column in columns), strict=True),
        [escape_cell(column.heading) for column in columns],
        style,
        colalign=[column.align for column in columns],
        disable_numparse=True,
    )
