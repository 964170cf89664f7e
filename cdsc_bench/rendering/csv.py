"""Render records as CSV."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterator, Mapping, Sequence

from cdsc_bench.rendering.text_table import escape_control_characters
from cdsc_bench.system.formatting import escape_formula


def render_csv(records: Sequence[Mapping[str, object]]) -> str:
    """Render records as CSV, escaping text that a spreadsheet would evaluate as a formula.

    Args:
        records: One mapping per row. A nested mapping becomes columns named `outer.inner`.

    Returns:
        A header with the union of the records' keys, and one line per record.
    """
    flat_records = [dict(flatten_record(record)) for record in records]
    headings = list(dict.fromkeys(heading for record in flat_records for heading in record))
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow(map(_escape_cell, headings))
    for record in flat_records:
        writer.writerow(_escape_cell(record.get(heading)) for heading in headings)
    return output.getvalue()


def flatten_record(record: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, object]]:
    """Yield the items of `record`, with those of a nested mapping named `outer.inner`."""
    for name, value in record.items():
        if isinstance(value, Mapping):
            yield from flatten_record(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _escape_cell(cell: object) -> object:
    return escape_formula(escape_control_characters(cell)) if isinstance(cell, str) else cell
