"""The header and the rows of a table, independent of its format."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from cdsc_bench.data.corpus import normalize_whitespace
from cdsc_bench.data.tabular.limits import CELL_TOO_LONG_MESSAGE, MAX_CELL_LENGTH
from cdsc_bench.errors import InputError, logger

Cells = Sequence[Any]
NumberedRows = Iterable[tuple[int, Cells]]
"""Rows with their 1-based numbers in the file. Row 0 holds the column names of a schema."""


@dataclass(frozen=True)
class TableSpec:
    """The columns that a table is expected to have, and how to collect its rows."""

    columns: dict[str, str]
    """The names of the required columns by role, such as `{"text": "review"}`."""
    optional_columns: dict[str, str] = field(default_factory=dict)
    is_target: bool = False
    """Whether the rows are to be labelled. If so, rows whose cells are all blank are kept."""
    chunk_rows: int | None = None
    """The maximum number of rows in a chunk. If None, there is one chunk, of at most `MAX_ROWS`."""

    @property
    def all_columns(self) -> dict[str, str]:
        return self.columns | self.optional_columns

    @property
    def text_column(self) -> str:
        """The name of the first required column."""
        return next(iter(self.columns.values()))

    def get_option_name(self, name: str) -> str:
        """Return the name of the command-line option that sets `name` for this table."""
        return f"target-{name}" if self.is_target else name


@dataclass(frozen=True)
class RawTable:
    """The unconverted cells of a table, or of a chunk of its rows."""

    location: str
    """The file, sheet or object that holds the table, for messages."""
    unit: str
    """What the keys of `rows` count, for messages, such as "line" or "row"."""
    header: list[Any]
    columns: dict[str, str]
    """The names by role of the requested columns that `header` has."""
    rows: dict[int, Cells] = field(default_factory=dict)
    """The rows by their number in the file, each padded to the length of the header."""
    row_names: Sequence[str] = ()
    """If not empty, what messages call each row instead of its number."""
    _warnings: dict[str, tuple[int, int]] = field(default_factory=dict)
    """The first row number and the row count by message. The chunks of a table share this."""

    def has_column(self, name: str) -> bool:
        """Return whether the header contains `name`, ignoring case and white space."""
        return contains_columns(self.header, [name])

    def get_column_index(self, name: str) -> int:
        """Return the index of an existing column, or raise `InputError` if `name` is ambiguous."""
        first_index, *other_indices = (
            index
            for index, cell in enumerate(self.header)
            if normalize_column_name(cell) == normalize_column_name(name)
        )
        if other_indices:
            raise InputError(
                f"{self.location} has more than one column named {name!r}. Rename one."
            )
        return first_index

    def read_column(self, name: str) -> list[str]:
        """Return the cells of a column as strings, with an empty string for each blank cell.

        Raises:
            InputError: A cell is not a scalar, or is longer than `MAX_CELL_LENGTH`.
        """
        column_index = self.get_column_index(name)
        values = []
        for row_number, cells in self.rows.items():
            value = cells[column_index]
            if type(value) is not str:
                value = self._format_scalar(value, row_number, name)
            elif value.isspace():
                value = ""
            if len(value) > MAX_CELL_LENGTH:
                raise self.make_row_error(row_number, CELL_TOO_LONG_MESSAGE)
            values.append(value)
        return values

    def find_rows(self, values: Sequence[str], expected: str) -> list[int]:
        """Return the numbers of the rows whose element of `values` equals `expected`."""
        return [
            row_number
            for row_number, value in zip(self.rows, values, strict=True)
            if value == expected
        ]

    def make_row_error(self, row_number: int, message: str) -> InputError:
        """Build an error that prefixes `message` with the location and the row's number."""
        return InputError(f"{self._locate_row(row_number)}: {message}")

    def add_warning(self, row_numbers: Sequence[int], message: str) -> None:
        """Record that `message` applies to `row_numbers`. Equal messages are merged."""
        if row_numbers:
            first_number, count = self._warnings.get(message, (row_numbers[0], 0))
            self._warnings[message] = first_number, count + len(row_numbers)

    def format_warnings(self) -> list[str]:
        """Return one line for each distinct message, starting with the location."""
        lines = []
        for message, (row_number, count) in self._warnings.items():
            suffix = f" and {count - 1:,} more" if count > 1 else ""
            lines.append(f"{self._locate_row(row_number)}{suffix}: {message}.")
        return lines

    def log_warnings(self) -> None:
        """Log the result of `format_warnings`."""
        for warning in self.format_warnings():
            logger.warning(warning)

    def _format_scalar(self, cell: object, row_number: int, column_name: str) -> str:
        if not isinstance(cell, str) and isinstance(cell, Iterable):
            raise self.make_row_error(
                row_number,
                f"column {column_name!r} has a value of type {type(cell).__name__}. "
                "Convert it to a string or a number.",
            )
        return "" if is_blank(cell) else str(cell)

    def _locate_row(self, row_number: int) -> str:
        name = repr(self.row_names[row_number - 1]) if self.row_names else row_number
        return f"{self.location}, {self.unit} {name}"


def contains_columns(cells: Cells, names: Iterable[str]) -> bool:
    """Return whether `cells` has each of `names`, ignoring case and white space."""
    return set(map(normalize_column_name, names)) <= set(map(normalize_column_name, cells))


def count_characters(cells: Cells) -> int:
    """Return the total length of the strings among `cells`."""
    return sum(len(cell) for cell in cells if isinstance(cell, str))


def normalize_column_name(name: object) -> str:
    """Return `name` case-folded, with normalized white space."""
    return normalize_whitespace(name).casefold()


def is_blank(cell: object) -> bool:
    """Return whether `cell` is None, NaN or a string of white space."""
    if isinstance(cell, str):
        return not cell.strip()
    return cell is None or (not isinstance(cell, Iterable) and cell != cell)
