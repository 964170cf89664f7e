"""Validate and normalize the text column of a table."""

from __future__ import annotations

import re
import unicodedata

from cdsc_bench.data.tabular.raw_table import RawTable
from cdsc_bench.errors import InputError


def read_texts(table: RawTable, empty_warning: str) -> list[str]:
    """Return the texts of `table`, normalized to NFC. Empty ones are noted with `empty_warning`.

    Raises:
        InputError: A text is not valid Unicode.
    """
    column = table.columns["text"]
    texts = [unicodedata.normalize("NFC", text) for text in table.read_column(column)]
    for row_number, text in zip(table.rows, texts, strict=True):
        if not text.isascii() and (surrogate := re.search("[\ud800-\udfff]", text)):
            raise table.make_row_error(
                row_number,
                f"column {column!r} contains the unpaired surrogate U+{ord(surrogate[0]):04X}. "
                "Fix the escape sequence or remove the row.",
            )
    table.add_warning(table.find_rows(texts, ""), empty_warning)
    return texts


def make_empty_column_error(table: RawTable) -> InputError:
    """Build the error for a table whose texts are all empty."""
    return InputError(
        f"The column {table.columns['text']!r} of {table.location} is empty. "
        "Specify the text column with --text-column."
    )
