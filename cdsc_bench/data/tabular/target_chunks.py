"""Read the rows to label in chunks, so that memory use does not depend on their number."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from cdsc_bench.data.corpus import normalize_whitespace
from cdsc_bench.data.tabular.data_file import DataFile
from cdsc_bench.data.tabular.directory_layout import find_input_files
from cdsc_bench.data.tabular.documents import read_document_chunks
from cdsc_bench.data.tabular.limits import check_byte_count, check_row_count
from cdsc_bench.data.tabular.raw_table import (
    Cells,
    RawTable,
    TableSpec,
    contains_columns,
    count_characters,
)
from cdsc_bench.data.tabular.readers import read_file_chunks, read_in_memory_chunks
from cdsc_bench.data.tabular.streams import read_decompressed
from cdsc_bench.data.tabular.texts import make_empty_column_error, read_texts
from cdsc_bench.errors import InputError, logger


@dataclass(frozen=True)
class TargetChunk:
    """Consecutive rows of a target."""

    header: list[Any]
    """The column names, which are the same in every chunk."""
    rows: list[Cells]
    """The unconverted cells of each row."""
    texts: list[str]
    """The text of each row, normalized as in a corpus. It is empty if the row has none."""

    def has_column(self, name: str) -> bool:
        """Return whether the header contains `name`, ignoring case and white space."""
        return contains_columns(self.header, [name])


def read_target_chunks(data_file: DataFile, max_rows: int = 10_000) -> Iterator[TargetChunk]:
    """Read all rows of a target, including empty ones, and log the warnings after each table.

    Delimited text, JSON Lines and Parquet are streamed, and may have any number of rows and bytes.

    Args:
        data_file: Files with equal headers, directories, or an in-memory table.
        max_rows: The maximum number of rows in a chunk. A chunk of long texts has fewer.

    Yields:
        At least one chunk.

    Raises:
        InputError: The target is malformed or has no text. This may follow the last chunk.
    """
    spec = TableSpec(data_file.get_columns("text"), is_target=True, chunk_rows=max_rows)
    header = None
    for chunks in _iterate_tables(data_file, spec):
        has_text = False
        for table in chunks:
            header = header or table.header
            if table.header != header:
                raise InputError(
                    f"{table.location} has the columns {table.header}, but the preceding rows of "
                    f"the target have {header}. Label the files separately."
                )
            texts = read_texts(table, "no text, so no prediction")
            has_text = has_text or any(texts)
            yield TargetChunk(header, [*table.rows.values()], [*map(normalize_whitespace, texts)])
        if not has_text:
            raise make_empty_column_error(table)
        table.log_warnings()


def load_target_chunks(data_file: DataFile) -> list[TargetChunk]:
    """Return all chunks of a target, which must be within the limits on rows and bytes."""
    chunks, row_count, character_count = [], 0, 0
    for chunk in read_target_chunks(data_file):
        chunks.append(chunk)
        row_count += len(chunk.rows)
        character_count += sum(count_characters(cells) for cells in chunk.rows)
        check_row_count(data_file.description, row_count)
        check_byte_count(data_file.description, character_count)
    return chunks


def _iterate_tables(data_file: DataFile, spec: TableSpec) -> Iterator[Iterator[RawTable]]:
    """Yield the chunks of each table of `data_file`."""
    if data_file.table:
        yield read_in_memory_chunks(data_file, spec)
    for path in data_file.paths:
        files, warnings = find_input_files([path], is_labelled=False)
        for warning in warnings:
            logger.warning(warning)
        if files[0].root:
            contents = (read_decompressed(file.path) for file in files)
            yield read_document_chunks(data_file, path, files, contents, spec)
        else:
            yield from (read_file_chunks(data_file, file.path, spec) for file in files)
