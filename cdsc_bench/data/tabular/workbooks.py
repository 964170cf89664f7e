"""Read the sheets of a workbook, with every digit of the integers that it stores."""

from __future__ import annotations

import io
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

from cdsc_bench.data.tabular.data_file import DataFile
from cdsc_bench.data.tabular.header import HEADER_SEARCH_ROWS, read_header, score_header
from cdsc_bench.data.tabular.raw_table import RawTable, TableSpec
from cdsc_bench.data.tabular.row_parser import parse_rows
from cdsc_bench.data.tabular.suffixes import get_format
from cdsc_bench.errors import InputError, make_unknown_name_error

MAX_EXACT_FLOAT = 2**53
"""From this magnitude, different integers convert to the same float."""


class Worksheet(NamedTuple):
    """The cells of one sheet, starting at A1."""

    name: str
    rows: list[list[Any]]


class Workbook:
    """The sheets of a workbook that are not empty, or only the one that `sheet` names."""

    def __init__(self, data_file: DataFile, file: Path, content: bytes) -> None:
        import pandas as pd

        self._file, self._content, self._has_header = file, content, data_file.header
        frames = pd.read_excel(
            io.BytesIO(content), None, header=None, dtype=object, na_filter=False, engine="calamine"
        )
        if data_file.sheet is not None and data_file.sheet not in frames:
            raise make_unknown_name_error("sheet", data_file.sheet, frames)
        self.sheets = [
            Worksheet(name, frame.to_numpy().tolist())
            for name, frame in frames.items()
            if data_file.sheet in (None, name) and not frame.empty
        ]
        if not self.sheets:
            raise InputError(f"{file} is empty.")

    def find_sheets(self, spec: TableSpec, *roles: str) -> list[Worksheet]:
        """Return the sheets that have the required columns of `spec`, and those of `roles`."""
        sheets = []
        for sheet in self.sheets:
            with suppress(InputError):
                rows = enumerate(sheet.rows, 1)
                table, _ = read_header(sheet.name, "row", rows, spec, self._has_header)
                if table.columns.keys() >= set(roles):
                    sheets.append(sheet)
        return sheets

    def select_sheet(self, spec: TableSpec, *roles: str) -> Worksheet:
        """Return the only result of `find_sheets`, or the closest match if there is none.

        Raises:
            InputError: Several sheets have the columns.
        """
        sheets = self.find_sheets(spec, *roles)
        if len(sheets) > 1:
            raise InputError(
                f"{self._file} has the columns on the sheets "
                f"{', '.join(repr(sheet.name) for sheet in sheets)}. "
                f"Choose one with --{spec.get_option_name('sheet')}."
            )
        return max(sheets or self.sheets, key=lambda sheet: _count_matching_columns(sheet, spec))

    def parse_sheet(self, sheet: Worksheet, spec: TableSpec) -> Iterator[RawTable]:
        """Parse `sheet` as `parse_rows` does."""
        location = f"{self._file}, sheet {sheet.name!r}" if self.sheets[1:] else str(self._file)
        rounded_numbers = self._restore_long_integers(sheet)
        for table in parse_rows(location, "row", enumerate(sheet.rows, 1), spec, self._has_header):
            table.add_warning(
                [row_number for row_number in table.rows if row_number in rounded_numbers],
                "the workbook stores a long integer as a float, so its last digits were lost when "
                "it was saved. Store such a column as text",
            )
            yield table

    def _restore_long_integers(self, sheet: Worksheet) -> set[int]:
        """Replace each integer that calamine has rounded to a float with the digits in the file.

        Returns:
            The numbers of the rows in which the file itself holds a rounded number.
        """
        positions = [
            (row_index, column_index)
            for row_index, cells in enumerate(sheet.rows)
            for column_index, cell in enumerate(cells)
            if isinstance(cell, int) and abs(cell) >= MAX_EXACT_FLOAT
        ]
        has_digits = positions and get_format(self._file) in (".xlsx", ".xlsm")
        stored_rows = self._read_with_openpyxl(sheet) if has_digits else []
        rounded_numbers = set()
        for row_index, column_index in positions:
            value = stored_rows[row_index][column_index] if stored_rows else None
            if not isinstance(value, int):
                # The exact value of a float has digits that are neither stored nor displayed.
                value = int(Decimal(repr(float(sheet.rows[row_index][column_index]))))
                rounded_numbers.add(row_index + 1)
            sheet.rows[row_index][column_index] = value
        return rounded_numbers

    def _read_with_openpyxl(self, sheet: Worksheet) -> list[tuple[Any, ...]]:
        """Read `sheet` with a parser that is slower than calamine, but keeps integers exact."""
        import openpyxl

        workbook = openpyxl.load_workbook(io.BytesIO(self._content), read_only=True, data_only=True)
        row_count, column_count = len(sheet.rows), len(sheet.rows[0])
        return list(workbook[sheet.name].iter_rows(1, row_count, 1, column_count, values_only=True))


def _count_matching_columns(sheet: Worksheet, spec: TableSpec) -> int:
    return max(
        score_header(cells, spec.all_columns)[0] for cells in sheet.rows[:HEADER_SEARCH_ROWS]
    )
