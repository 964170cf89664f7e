"""Collect the rows below a table's header, all at once or in chunks."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from cdsc_bench.data.tabular.header import read_header
from cdsc_bench.data.tabular.limits import check_row_count
from cdsc_bench.data.tabular.raw_table import (
    Cells,
    NumberedRows,
    RawTable,
    TableSpec,
    count_characters,
    is_blank,
)
from cdsc_bench.errors import InputError

MAX_CHUNK_CHARACTERS = 20_000_000


def parse_rows(
    location: str, unit: str, numbered_rows: NumberedRows, spec: TableSpec, has_header: bool = True
) -> Iterator[RawTable]:
    """Find the header among `numbered_rows`, and collect the rows below it.

    Args:
        location: The file, sheet or object that holds the rows, for messages.
        unit: What the rows' numbers count, such as "line".
        numbered_rows: All rows of the table.
        spec: The expected columns, and the size of a chunk.
        has_header: Whether one of the rows is a header. If not, columns are selected by position.

    Yields:
        The chunks of the table, without title rows and repeated headers. No chunk is empty.

    Raises:
        InputError: A column is missing, a row is wider than the header, or there are no rows or
            too many.
    """
    table, rows = read_header(location, unit, numbered_rows, spec, has_header)
    character_count = 0
    for row_number, cells in _iterate_data_rows(table, rows, spec.is_target):
        if spec.chunk_rows is None:
            check_row_count(location, len(table.rows) + 1)
        else:
            if len(table.rows) >= spec.chunk_rows or character_count > MAX_CHUNK_CHARACTERS:
                yield table
                table, character_count = replace(table, rows={}), 0
            character_count += count_characters(cells)
        table.rows[row_number] = cells
    if not table.rows:
        raise InputError(f"{location} has a header and no rows.")
    yield table


def _iterate_data_rows(table: RawTable, rows: NumberedRows, keep_empty_rows: bool) -> NumberedRows:
    """Yield the rows that hold data, each with as many cells as the header of `table`."""
    width = len(table.header)
    blank_line_count = 0
    for row_number, cells in rows:
        # A blank line is a row only in a single-column file, and only before another row.
        if (not keep_empty_rows or len(cells) <= 1 < width) and all(map(is_blank, cells)):
            continue
        if not cells:
            blank_line_count += 1
            continue
        while blank_line_count:
            yield row_number - blank_line_count, [None]
            blank_line_count -= 1
        if len(cells) > width and not all(map(is_blank, cells[width:])):
            raise table.make_row_error(
                row_number,
                f"the row has {len(cells)} cells, but the header has {width}. "
                "Enclose a text that contains the delimiter in double quotes.",
            )
        if width > 1 and _equals_header(cells, table.header):
            table.add_warning([row_number], "skipped, because it repeats the header")
        elif len(cells) == width:
            yield row_number, cells
        else:
            yield row_number, [*cells[:width], *[None] * (width - len(cells))]


def _equals_header(cells: Cells, header: Cells) -> bool:
    # The type check keeps a cell that is an array from being compared element by element.
    return type(cells[0]) is type(header[0]) and cells == header
