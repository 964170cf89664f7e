"""Read one table of any supported format, whole or in chunks. Ambiguous input is rejected.

pandas reads only workbooks. Parquet, delimited text and JSON use their parsers directly, which
preserve cell values and report the line of an error.
"""

from __future__ import annotations

import io
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from cdsc_bench.data.tabular.csv_dialect import parse_delimited
from cdsc_bench.data.tabular.data_file import DataFile
from cdsc_bench.data.tabular.json_records import read_json
from cdsc_bench.data.tabular.limits import check_row_count
from cdsc_bench.data.tabular.raw_table import NumberedRows, RawTable, TableSpec
from cdsc_bench.data.tabular.row_parser import parse_rows
from cdsc_bench.data.tabular.streams import (
    decode_lines,
    open_decompressed,
    read_decompressed,
    wrap_read_errors,
)
from cdsc_bench.data.tabular.suffixes import (
    JSON_SUFFIXES,
    PARQUET_SUFFIXES,
    WORKBOOK_SUFFIXES,
    get_format,
)
from cdsc_bench.data.tabular.workbooks import Workbook

PARQUET_BATCH_ROWS = 1000
PARQUET_BUFFER_BYTES = 2**20


def load_table(
    data_file: DataFile, columns: dict[str, str], optional_columns: dict[str, str] | None = None
) -> RawTable:
    """Read all rows of one file or of an in-memory table.

    Args:
        data_file: The table and its reading options.
        columns: The names of the required columns by role, such as `{"text": "review"}`.
        optional_columns: The names of further columns that help to identify the header.

    Returns:
        The table.

    Raises:
        InputError: The table is unreadable, malformed or too large, or lacks one of `columns`.
    """
    spec = TableSpec(columns, optional_columns or {})
    if data_file.table:
        (table,) = read_in_memory_chunks(data_file, spec)
    else:
        file = data_file.file
        (table,) = read_file_chunks(data_file, file, spec, read_decompressed(file))
    return table


def read_in_memory_chunks(data_file: DataFile, spec: TableSpec) -> Iterator[RawTable]:
    """Parse the in-memory table of `data_file`, as `parse_rows` does."""
    assert data_file.table is not None
    return parse_rows(data_file.description, "row", data_file.table.read_rows(spec), spec)


def read_file_chunks(
    data_file: DataFile, file: Path, spec: TableSpec, content: bytes | None = None
) -> Iterator[RawTable]:
    """Parse one file, as `parse_rows` does.

    Args:
        data_file: The reading options.
        file: The path, whose suffixes determine the format.
        spec: The expected columns, and the size of a chunk.
        content: The decompressed bytes of `file`. If None, the file is streamed.

    Yields:
        The chunks of the table.

    Raises:
        InputError: The file is unreadable or malformed, or lacks a required column.
    """

    def open_stream() -> IO[bytes]:
        return open_decompressed(file) if content is None else io.BytesIO(content)

    def read_lines() -> Iterator[str]:
        return decode_lines(file, open_stream(), data_file.encoding)

    with wrap_read_errors(file):
        if (suffix := get_format(file)) in PARQUET_SUFFIXES:
            with open_stream() as stream:
                yield from parse_rows(str(file), "row", _read_parquet(file, stream, spec), spec)
        elif suffix in WORKBOOK_SUFFIXES:
            workbook = Workbook(data_file, file, content or read_decompressed(file))
            yield from workbook.parse_sheet(workbook.select_sheet(spec), spec)
        elif suffix in JSON_SUFFIXES:
            unit, rows = read_json(str(file), read_lines, spec)
            yield from parse_rows(str(file), unit, rows, spec)
        else:
            yield from parse_delimited(data_file, file, read_lines(), spec)


def _read_parquet(file: Path, stream: IO[bytes], spec: TableSpec) -> NumberedRows:
    import pyarrow.parquet

    reader = pyarrow.parquet.ParquetFile(stream, buffer_size=PARQUET_BUFFER_BYTES, pre_buffer=False)
    if spec.chunk_rows is None:
        check_row_count(file, reader.metadata.num_rows)
    yield 0, reader.schema_arrow.names
    rows = (
        list(cells)
        for batch in reader.iter_batches(PARQUET_BATCH_ROWS, use_threads=False)
        for cells in zip(*(column.to_pylist() for column in batch.columns), strict=True)
    )
    yield from enumerate(rows, 1)
