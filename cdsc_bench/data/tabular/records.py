"""Convert records, which map column names to cells, to rows under one header."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from cdsc_bench.data.tabular.raw_table import NumberedRows, normalize_column_name
from cdsc_bench.errors import InputError

Record = Mapping[Any, Any]
RecordReader = Callable[[], Iterable[tuple[int, Record]]]
"""Returns the records with their 1-based numbers, from the first one at each call."""


def convert_records(location: str, unit: str, read_records: RecordReader) -> NumberedRows:
    """Yield the union of all keys as row 0, then each record's cells. The records are read twice.

    Raises:
        InputError: Two keys of one record differ only in case or white space.
    """
    header: list[str] = []
    index_by_name: dict[str, int] = {}
    index_by_key: dict[Any, int] = {}
    for _, record in read_records():
        for key in record:
            if key not in index_by_key:
                index = index_by_name.setdefault(normalize_column_name(key), len(header))
                index_by_key[key] = index
                if index == len(header):
                    header.append(str(key))
    yield 0, header
    for row_number, record in read_records():
        cells = {index_by_key[key]: cell for key, cell in record.items()}
        if len(cells) < len(record):
            raise InputError(f"{location}, {unit} {row_number}: two keys differ only in case.")
        yield row_number, list(map(cells.get, range(len(header))))
