"""Parse delimited text, and detect its delimiter."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

from cdsc_bench.data.tabular.data_file import DataFile
from cdsc_bench.data.tabular.header import HEADER_SEARCH_ROWS, score_header
from cdsc_bench.data.tabular.limits import CELL_TOO_LONG_MESSAGE, MAX_CELL_LENGTH
from cdsc_bench.data.tabular.raw_table import NumberedRows, RawTable, TableSpec
from cdsc_bench.data.tabular.row_parser import parse_rows
from cdsc_bench.data.tabular.stray_quotes import StrayQuoteDetector, format_quote_error
from cdsc_bench.data.tabular.suffixes import get_format
from cdsc_bench.errors import InputError

DELIMITERS = ",;\t|"
NO_DELIMITER = "\N{INFORMATION SEPARATOR ONE}"
"""The delimiter of a single-column file: a control character that texts do not contain."""
MIN_REGULAR_FRACTION = 0.9
"""The fraction of rows that must have equal widths to show that a file has several columns."""


def parse_delimited(
    data_file: DataFile, file: Path, lines: Iterator[str], spec: TableSpec
) -> Iterator[RawTable]:
    """Parse the `lines` of `file` with the options of `data_file`, as `parse_rows` does.

    Raises:
        InputError: The text is malformed, or its quotes are ambiguous and `quotes` is None.
    """
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_LENGTH))
    first_lines = list(islice(lines, HEADER_SEARCH_ROWS))
    dialect = _detect_dialect(data_file, file, first_lines, spec)
    detector = StrayQuoteDetector(dialect["delimiter"], spec)
    lines = chain(first_lines, lines)
    if dialect["delimiter"] == NO_DELIMITER:
        lines = detector.observe_single_column(lines)
    # Tab-separated files are often unquoted, and texts rarely contain tabs.
    may_be_unquoted = data_file.quotes is None and dialect["delimiter"] == "\t"
    rows = _read_rows(file, lines, dialect, may_be_unquoted)
    for table in parse_rows(str(file), "line", rows, spec, data_file.header):
        if data_file.quotes is None:
            detector.check_chunk(table)
        yield table
    detector.check_end_of_file()


def _detect_dialect(
    data_file: DataFile, file: Path, lines: Sequence[str], spec: TableSpec
) -> dict[str, Any]:
    """Return the `csv.reader` options that match the header, or else the widths of the rows."""
    quoting = csv.QUOTE_NONE if data_file.quotes is False else csv.QUOTE_MINIMAL
    if data_file.header and (dialect := _match_header(lines, spec.all_columns)):
        return dialect | {"quoting": quoting}
    may_be_single_column = not data_file.header and len(spec.columns) == 1
    # The commas of a text file with one document per line are punctuation.
    delimiters = "\t" if may_be_single_column and get_format(file) == ".txt" else DELIMITERS
    min_fraction = MIN_REGULAR_FRACTION if may_be_single_column else 0
    delimiter = _find_regular_delimiter(lines, delimiters, quoting, min_fraction)
    return {"delimiter": delimiter, "quoting": quoting}


def _match_header(lines: Sequence[str], columns: dict[str, str]) -> dict[str, Any] | None:
    """Return the options under which a row best matches `columns`, or None if none has any.

    Unlike a statistical sniffer, this does not split a single column of texts at its commas.
    """
    candidates = []
    for delimiter in NO_DELIMITER + DELIMITERS:
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        with suppress(csv.Error):
            for cells in reader:
                match_count, width = score_header(cells, columns)
                has_spaces = 0 < lines[reader.line_num - 1].count(f"{delimiter} ") == len(cells) - 1
                if match_count:
                    options = {"delimiter": delimiter, "skipinitialspace": has_spaces}
                    candidates.append(((match_count, -reader.line_num, width), options))
    return max(candidates, key=lambda candidate: candidate[0])[1] if candidates else None


def _find_regular_delimiter(
    lines: Sequence[str], delimiters: str, quoting: Any, min_fraction: float
) -> str:
    """Return the delimiter that splits the largest fraction of rows into equally many cells."""
    scores = {NO_DELIMITER: (min_fraction, False, 1)}
    for delimiter in delimiters:
        widths: Counter[int] = Counter()
        with suppress(csv.Error):
            rows = csv.reader(lines, delimiter=delimiter, quoting=quoting)
            widths.update(map(len, filter(None, rows)))
        for width, row_count in widths.most_common(1):
            if width > 1:
                scores[delimiter] = row_count / widths.total(), delimiter == "\t", width
    return max(scores, key=scores.__getitem__)


def _read_rows(
    file: Path, lines: Iterable[str], dialect: dict[str, Any], may_be_unquoted: bool
) -> NumberedRows:
    reader = csv.reader(lines, strict=True, **dialect)
    line_number = 1
    try:
        for cells in reader:
            if may_be_unquoted and any(
                re.search(r"\t.*\n", cell) for cell in cells if "\n" in cell
            ):
                raise InputError(f"{file}, line {line_number}: {format_quote_error()}")
            yield line_number, cells
            line_number = reader.line_num + 1
    except csv.Error as error:
        is_too_long = "field limit" in str(error)  # `csv` has a single error type.
        cause = CELL_TOO_LONG_MESSAGE if is_too_long else "a quoted cell is not terminated."
        raise InputError(
            f"{file}, line {line_number}: {cause} Remove any unmatched double quote, or "
            "pass --no-quotes to read quotes as text."
        ) from None
