"""Find the header of a table, or name the columns by position if it has none."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from statistics import mode

from cdsc_bench.contracts.dataset import Row
from cdsc_bench.data.tabular.raw_table import (
    Cells,
    NumberedRows,
    RawTable,
    TableSpec,
    contains_columns,
    is_blank,
    normalize_column_name,
)
from cdsc_bench.errors import InputError

HEADER_SEARCH_ROWS = 100


def read_header(
    location: str, unit: str, numbered_rows: NumberedRows, spec: TableSpec, has_header: bool
) -> tuple[RawTable, NumberedRows]:
    """Return a table with a header and no rows, and the rows that follow the header.

    `has_header` is ignored if the rows start with a schema.

    Raises:
        InputError: A required column is missing.
    """
    rows = iter(numbered_rows)
    first_rows = list(islice(rows, HEADER_SEARCH_ROWS))
    rows = chain(first_rows, rows)
    has_schema = bool(first_rows) and first_rows[0][0] == 0
    candidates = [cells for _, cells in first_rows[: 1 if has_schema else None]]
    if not (has_header or has_schema):
        header = build_positional_header(location, candidates, spec)
        columns = select_columns([header], spec)
        if not contains_columns(header, spec.columns.values()):
            raise make_missing_column_error(location, header, spec.columns, has_header=False)
        return RawTable(location, unit, header, columns), rows
    columns = select_columns(candidates, spec)
    header_cells, title_numbers = _find_header(location, unit, rows, columns, spec)
    table = RawTable(location, unit, list(header_cells), select_columns([header_cells], spec))
    table.add_warning(title_numbers, "skipped, because it precedes the header")
    return table, rows


def select_columns(candidates: Sequence[Cells], spec: TableSpec) -> dict[str, str]:
    """Return the required columns, and the optional ones that the best candidate header has."""
    header = max(candidates, key=lambda cells: score_header(cells, spec.all_columns), default=())
    return spec.columns | {
        role: name
        for role, name in spec.optional_columns.items()
        if contains_columns(header, [name])
    }


def score_header(cells: Cells, columns: dict[str, str]) -> tuple[int, int]:
    """Rank a candidate header: by how many of `columns` it has, then by its distinct cells."""
    names = {normalize_column_name(cell) for cell in cells if not is_blank(cell)}
    return sum(normalize_column_name(name) in names for name in columns.values()), len(names)


def build_positional_header(location: str, rows: Sequence[Cells], spec: TableSpec) -> list[str]:
    """Name the columns "1", "2" and so on, except those that have a role by default.

    Raises:
        InputError: `rows` are all blank, or a column option is not a position.
    """
    if not (widths := [len(cells) for cells in rows if not all(map(is_blank, cells))]):
        raise InputError(f"{location} is empty.")
    header = [str(position) for position in range(1, mode(widths) + 1)]
    for role, name in spec.all_columns.items():
        if name.isdecimal():
            continue
        if name != role or role not in Row._fields:
            raise InputError(
                f"{location} is read without a header, so --{spec.get_option_name(role)}-column "
                f"must be a position such as 1, not {name!r}."
            )
        index = Row._fields.index(role)
        if index < len(header) and header[index] not in spec.all_columns.values():
            header[index] = role
    return header


def make_missing_column_error(
    location: str, header: Cells, columns: dict[str, str], *, has_header: bool = True
) -> InputError:
    """Build the error for the first of `columns` that `header` lacks."""
    role = next(role for role, name in columns.items() if not contains_columns(header, [name]))
    actual_names = [repr(str(cell)[:30]) for cell in header if not is_blank(cell)][:20]
    subject = "column" if has_header else "column's position"
    alternative = ", or pass a file or a sheet for each domain" if role == "domain" else ""
    message = f"{location} has no column {columns[role]!r}; it has {', '.join(actual_names)}."
    if role in ("text", "label", "domain"):  # The other roles have fixed column names.
        message += f" Specify the {role} {subject} with --{role}-column{alternative}."
    return InputError(message)


def _find_header(
    location: str,
    unit: str,
    rows: Iterator[tuple[int, Cells]],
    columns: dict[str, str],
    spec: TableSpec,
) -> tuple[Cells, list[int]]:
    """Consume `rows` through the header. Return it, and the numbers of the title rows above it."""
    preceding_rows: dict[int, Cells] = {}
    nonblank_rows = (row for row in rows if not all(map(is_blank, row[1])))
    for row_number, cells in islice(nonblank_rows, HEADER_SEARCH_ROWS):
        if contains_columns(cells, columns.values()):
            # One column name can also be a value in a data row; several in one row are a header.
            if len(columns) == 1 and _continues_table(row_number, cells, preceding_rows):
                first_row = next(iter(preceding_rows.values()))
                raise InputError(
                    f"{make_missing_column_error(location, first_row, columns)} "
                    f"If {unit} {row_number} is the header, remove the {unit}s above it."
                )
            return cells, list(preceding_rows)
        if row_number == 0:  # Only data rows follow a schema.
            raise make_missing_column_error(location, cells, columns)
        preceding_rows[row_number] = cells
    raise _make_missing_header_error(location, list(preceding_rows.values()), spec)


def _make_missing_header_error(location: str, rows: Sequence[Cells], spec: TableSpec) -> InputError:
    if not rows:
        return InputError(f"{location} is empty.")
    header = max(rows, key=lambda cells: score_header(cells, spec.all_columns))
    error = make_missing_column_error(location, header, spec.columns)
    if score_header(header, spec.all_columns)[0]:
        return error
    option = f"--no-{spec.get_option_name('header')}"
    if not _repeats_in_column(header, rows):
        return InputError(f"{error} If the file has no header, pass {option}.")
    return InputError(
        f"{location} seems to have no header: no row has the column {spec.text_column!r}. Add a "
        f"first row with the names {', '.join(spec.all_columns.values())}, or pass {option} to "
        "select the columns by position."
    )


def _repeats_in_column(candidate: Cells, rows: Sequence[Cells]) -> bool:
    """Return whether a cell of `candidate` recurs in its column, as labels do and names don't."""
    return any(
        cell == candidate_cell and not is_blank(cell)
        for cells in rows
        if cells != candidate
        for cell, candidate_cell in zip(cells, candidate, strict=False)
    )


def _continues_table(row_number: int, cells: Cells, preceding_rows: dict[int, Cells]) -> bool:
    """Return whether `preceding_rows` are the start of a table, rather than a title."""
    width = _get_width(cells)
    if width == 1 and row_number - 1 not in preceding_rows:
        return False
    # A row that was split at the wrong delimiter still contains the correct one.
    delimiters = set(re.findall(r"[;\t|]", "".join(map(str, cells))))
    return any(
        _get_width(row) >= width or delimiters & set("".join(map(str, row)))
        for row in preceding_rows.values()
    )


def _get_width(cells: Cells) -> int:
    """Return the number of cells up to the last one that is not blank."""
    return max(index for index, cell in enumerate(cells, 1) if not is_blank(cell))
