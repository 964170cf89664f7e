"""Detect stray double quotes that merge several rows of delimited text into one."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from cdsc_bench.data.tabular.raw_table import Cells, RawTable, TableSpec
from cdsc_bench.errors import InputError

NUMERIC_CELL = re.compile(r"[\d\s.:/+-]*")
"""A number, a date, a time or a blank cell."""
QUOTED_HEADER = re.compile(r'".*"\s*')
QUOTED_CELL = re.compile(r'"(?=.*(,|"")).+"\s*')
"""In a single-column file, a one-line cell that a CSV writer must quote."""


class StrayQuoteDetector:
    """Checks the multi-line cells of a file, one chunk of rows at a time.

    One multi-line cell that can't be several rows shows that the file's writer quotes its cells,
    so a suspicious cell is rejected only at the end of the file.
    """

    def __init__(self, delimiter: str, spec: TableSpec) -> None:
        self._delimiter = delimiter
        self._option_name = spec.get_option_name("quotes")
        self._has_quoted_cells = False
        self._pending_error: InputError | None = None

    def observe_single_column(self, lines: Iterable[str]) -> Iterator[str]:
        """Yield the `lines` of a single-column file, and note whether any is a quoted cell."""
        pattern = QUOTED_HEADER
        for line in lines:
            if pattern.fullmatch(line):
                self._has_quoted_cells = True
            pattern = QUOTED_CELL
            yield line

    def check_chunk(self, table: RawTable) -> None:
        """Raise `InputError` if a text of `table` contains the label and the domain of a row."""
        text_index, *other_indices = map(table.get_column_index, table.columns.values())
        if not any(_is_multiline("".join(filter(None, row))) for row in table.rows.values()):
            return
        if other_indices:
            _check_multiline_texts(table, self._delimiter, text_index, other_indices)
        multiline_cells = [
            (line_number, index)
            for line_number, row in table.rows.items()
            for index, cell in enumerate(row)
            if _is_multiline(cell) and not (other_indices and index == text_index)
        ]
        if not multiline_cells:
            return
        line_numbers = list(dict.fromkeys(line_number for line_number, _ in multiline_cells))
        self._pending_error = self._pending_error or table.make_row_error(
            line_numbers[0], format_quote_error(self._option_name)
        )
        self._has_quoted_cells = self._has_quoted_cells or not all(
            _splits_into_rows(table.rows[line_number], index, self._delimiter)
            for line_number, index in multiline_cells
        )
        if not other_indices:
            table.add_warning(
                line_numbers, "a quoted cell spans several lines, which are read as one row"
            )

    def check_end_of_file(self) -> None:
        """Raise `InputError` if there were multi-line cells, and each could be several rows."""
        if self._pending_error and not self._has_quoted_cells:
            raise self._pending_error


def _check_multiline_texts(
    table: RawTable, delimiter: str, text_index: int, other_indices: list[int]
) -> None:
    """Reject a text that starts with the end of one row and ends with the start of another.

    Two stray quotes produce such a text. It is recognized by a known label and a known domain at
    the positions that they would have in separate rows.
    """
    known_values = {
        index: {(row[index] or "").strip() for row in table.rows.values()} - {""}
        for index in other_indices
    }
    for line_number, row in table.rows.items():
        if not _is_multiline(row[text_index]):
            continue
        first_line, *_, last_line = re.split(r"[\r\n]", row[text_index])
        cells = dict(enumerate(last_line.split(delimiter)[:-1][:text_index]))
        trailing_indices = range(len(row) - 1, text_index, -1)
        cells.update(zip(trailing_indices, first_line.split(delimiter)[:0:-1], strict=False))
        if all(cells.get(index, "").strip() in known_values[index] for index in other_indices):
            raise table.make_row_error(line_number, format_quote_error())


def _splits_into_rows(row: Cells, cell_index: int, delimiter: str) -> bool:
    """Return whether each line of `row` has all columns, with a number wherever `row` has one."""
    if len(row) == 1 and '"' in row[0]:  # It was escaped by doubling, as only a CSV writer does.
        return False
    # Columns after the multi-line cell are indexed from the end, as it may contain `delimiter`.
    numeric_indices = [
        index if index < cell_index else index - len(row)
        for index, cell in enumerate(row)
        if cell and cell.strip() and NUMERIC_CELL.fullmatch(cell)
    ]
    for line in re.split(r"[\r\n]+", delimiter.join(cell or "" for cell in row)):
        cells = line.split(delimiter)
        if not line or len(cells) < len(row):
            return False
        if not all(NUMERIC_CELL.fullmatch(cells[index]) for index in numeric_indices):
            return False
    return True


def _is_multiline(cell: str | None) -> bool:
    return cell is not None and ("\n" in cell or "\r" in cell)


def format_quote_error(option: str = "quotes") -> str:
    """Describe rows that quotes merged, and the command-line `option` that resolves it."""
    return (
        f"a double quote appears to merge several rows. Pass --no-{option} if quotes are part of "
        f"the text, or --{option} if they enclose cells."
    )
