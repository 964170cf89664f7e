"""Read a directory with one text file per document as a table."""

from __future__ import annotations

import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from cdsc_bench.data.tabular.data_file import DataFile
from cdsc_bench.data.tabular.directory_layout import InputFile
from cdsc_bench.data.tabular.raw_table import NumberedRows, RawTable, TableSpec
from cdsc_bench.data.tabular.row_parser import parse_rows
from cdsc_bench.data.tabular.streams import decode_lines

FILE_COLUMN = "file"


def read_document_chunks(
    data_file: DataFile,
    root: Path,
    documents: Sequence[InputFile],
    contents: Iterable[bytes],
    spec: TableSpec,
) -> Iterator[RawTable]:
    """Parse the `documents` under `root`, as `parse_rows` does.

    The columns are the relative path, then those of `spec` that the directory layout has.
    """
    names = [document.path.relative_to(root).as_posix() for document in documents]
    columns = spec.all_columns
    if documents[0].domain is None:
        columns.pop("domain", None)

    def read_rows() -> NumberedRows:
        yield 0, [FILE_COLUMN, *columns.values()]
        for index, (document, content) in enumerate(zip(documents, contents, strict=True)):
            text = "".join(decode_lines(document.path, io.BytesIO(content), data_file.encoding))
            cells = {"text": text, "label": document.label, "domain": document.domain}
            yield index + 1, [names[index], *map(cells.get, columns)]

    for table in parse_rows(str(root), "file", read_rows(), spec):
        yield replace(table, row_names=names)
