"""Read JSON Lines and JSON arrays."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator

from cdsc_bench.data.tabular.limits import check_byte_count, check_row_count
from cdsc_bench.data.tabular.raw_table import NumberedRows, TableSpec
from cdsc_bench.data.tabular.records import Record, convert_records
from cdsc_bench.errors import InputError


def read_json(
    location: str, read_lines: Callable[[], Iterator[str]], spec: TableSpec
) -> tuple[str, NumberedRows]:
    """Return what the row numbers count, and the rows of a JSON array or of JSON Lines.

    Raises:
        InputError: The text is not valid JSON, or a row is not an object.
    """
    first_line = next(filter(None, map(str.lstrip, read_lines())), "")
    if first_line.startswith("["):
        unit, records = "item", _parse_array(location, read_lines(), spec)
    elif spec.chunk_rows is None:
        unit, records = "line", _parse_lines(location, read_lines())
    else:
        return "line", convert_records(
            location, "line", lambda: _parse_lines(location, read_lines())
        )
    loaded_records = []
    for record in records:
        loaded_records.append(record)
        if spec.chunk_rows is None:
            check_row_count(location, len(loaded_records))
    return unit, convert_records(location, unit, lambda: loaded_records)


def _parse_lines(location: str, lines: Iterable[str]) -> Iterator[tuple[int, Record]]:
    for line_number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
        except ValueError:
            record = None
        if not isinstance(record, dict):
            raise InputError(
                f"{location}, line {line_number}: the line is not a JSON object. The file must "
                "hold one complete object per line, or a single array of objects."
            )
        yield line_number, record


def _parse_array(
    location: str, lines: Iterable[str], spec: TableSpec
) -> Iterator[tuple[int, Record]]:
    """Yield the objects of an array. A string is the text of a row that has no other cell."""
    try:
        items = json.loads("".join(_limit_length(location, lines)))
    except json.JSONDecodeError as error:
        raise InputError(
            f"{location}, line {error.lineno}, column {error.colno}: the JSON array is invalid "
            f"({error.msg})."
        ) from None
    for item_number, item in enumerate(items, 1):
        if not isinstance(item, dict | str | None):
            raise InputError(
                f"{location}, item {item_number}: expected a JSON object or a string, but got a "
                f"value of type {type(item).__name__}."
            )
        yield item_number, item if isinstance(item, dict) else {spec.text_column: item}


def _limit_length(location: str, lines: Iterable[str]) -> Iterator[str]:
    length = 0
    for line in lines:
        length += len(line)
        check_byte_count(location, length)
        yield line
