"""Write data files so that no spreadsheet evaluates a text or rounds a number."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from cdsc_bench.data.tabular.raw_table import Cells, is_blank
from cdsc_bench.errors import InputError
from cdsc_bench.system.file_io import replacing
from cdsc_bench.system.formatting import escape_formula

NUMERIC_STRING = re.compile(r" *[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)? *")
MAX_XLSX_CELL_LENGTH = 32_767
MAX_XLSX_DIGITS = 15
MAX_XLSX_ROWS = 2**20 - 1

RowWriter = Callable[[Sequence[Cells]], None]


def check_writable(file: Path) -> None:
    """Raise `InputError` if `file` is a directory or has an unsupported suffix."""
    if file.suffix.lower() not in _WRITERS or file.is_dir():
        raise InputError(
            f"The output {file} must be a file whose name ends in one of {', '.join(_WRITERS)}."
        )


def count_escaped_cells(file: Path, texts: Iterable[str]) -> int:
    """Return how many of `texts` the format of `file` prefixes with an apostrophe."""
    if file.suffix.lower() not in (".csv", ".tsv"):
        return 0
    return sum(_escape_cell(text) != text for text in texts)


def write_table(file: Path, header: Cells, rows: Sequence[Cells]) -> None:
    """Write all `rows` with `open_table_writer`."""
    with open_table_writer(file, header) as write_rows:
        write_rows(rows)


@contextmanager
def open_table_writer(file: Path, header: Cells) -> Iterator[RowWriter]:
    """Open a table that atomically replaces `file` when the block exits normally.

    Args:
        file: The destination, whose suffix determines the format.
        header: The column names.

    Yields:
        A function that appends rows. Only a workbook keeps them in memory.

    Raises:
        InputError: The format cannot represent the header or a cell.
    """
    open_writer = _WRITERS[file.suffix.lower()]
    with replacing(file) as output, ExitStack() as stack:
        with _wrap_write_errors(file):
            write_rows = stack.enter_context(open_writer(list(map(str, header)), output))
        # The errors of the caller's block are not wrapped, since the format does not cause them.
        yield _wrap_write_errors(file)(write_rows)
        with _wrap_write_errors(file):
            stack.close()


@contextmanager
def _wrap_write_errors(file: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, OverflowError, NotImplementedError) as error:
        raise InputError(f"Can't write {file}: {error}. Choose a .csv output.") from None


@contextmanager
def _open_delimited(delimiter: str, header: list[str], output: BinaryIO) -> Iterator[RowWriter]:
    def write_rows(rows: Sequence[Cells]) -> None:
        text = io.StringIO()
        csv.writer(text, delimiter=delimiter).writerows(map(_escape_cell, row) for row in rows)
        output.write(text.getvalue().encode())

    write_rows([header])
    yield write_rows


def _escape_cell(cell: Any) -> Any:
    """Escape a formula, but not a signed number that was read from CSV as a string."""
    if not isinstance(cell, str):
        return None if is_blank(cell) else cell
    return cell if NUMERIC_STRING.fullmatch(cell) else escape_formula(cell)


@contextmanager
def _open_json_lines(header: list[str], output: BinaryIO) -> Iterator[RowWriter]:
    _check_distinct_names(header)
    encoder = msgspec.json.Encoder(enc_hook=_convert_to_builtin)

    def write_rows(rows: Sequence[Cells]) -> None:
        output.write(encoder.encode_lines([dict(zip(header, row, strict=True)) for row in rows]))

    yield write_rows


def _convert_to_builtin(cell: Any) -> Any:
    return cell.tolist() if hasattr(cell, "tolist") else str(cell)


def _open_parquet(header: list[str], output: BinaryIO) -> AbstractContextManager[RowWriter]:
    from cdsc_bench.data.tabular.parquet_writer import open_parquet_writer

    _check_distinct_names(header)
    return open_parquet_writer(header, output)


def _check_distinct_names(header: list[str]) -> None:
    if len(set(header)) < len(header):
        raise ValueError("two columns have the same name")


@contextmanager
def _open_workbook(header: list[str], output: BinaryIO) -> Iterator[RowWriter]:
    import pandas as pd

    all_rows: list[Cells] = []

    def write_rows(rows: Sequence[Cells]) -> None:
        if len(all_rows) + len(rows) > MAX_XLSX_ROWS:
            raise ValueError(f"a workbook holds at most {MAX_XLSX_ROWS:,} rows")
        all_rows.extend(list(map(_convert_workbook_cell, row)) for row in rows)

    yield write_rows
    frame = pd.DataFrame(all_rows, columns=header, dtype=object)
    with pd.ExcelWriter(output, "xlsxwriter") as writer:
        # By default, XlsxWriter converts strings to formulas and hyperlinks.
        writer.book.add_worksheet("Sheet1").add_write_handler(str, _write_string)
        frame.to_excel(writer, sheet_name="Sheet1", index=False)


def _convert_workbook_cell(cell: Any) -> Any:
    """Return an integer or a decimal as text if a spreadsheet would round it."""
    if isinstance(cell, str) and len(cell) > MAX_XLSX_CELL_LENGTH:
        raise ValueError(f"a workbook would truncate a text at {MAX_XLSX_CELL_LENGTH:,} characters")
    if isinstance(cell, int | Decimal) and len(Decimal(cell).as_tuple().digits) > MAX_XLSX_DIGITS:
        return str(cell)
    return cell


def _write_string(sheet: Any, row: int, column: int, text: str, *style: Any) -> Any:
    return sheet.write_string(row, column, text, *style) if text else 0


_WRITERS: dict[str, Callable[[list[str], BinaryIO], AbstractContextManager[RowWriter]]] = {
    ".csv": partial(_open_delimited, ","),
    ".tsv": partial(_open_delimited, "\t"),
    ".jsonl": _open_json_lines,
    ".parquet": _open_parquet,
    ".xlsx": _open_workbook,
}
