"""Normalize the names of classes and domains."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

from cdsc_bench.data.corpus import normalize_whitespace
from cdsc_bench.data.tabular.limits import MAX_NAME_LENGTH
from cdsc_bench.data.tabular.numeric_names import are_versions, find_number_aliases
from cdsc_bench.data.tabular.raw_table import RawTable
from cdsc_bench.errors import InputError
from cdsc_bench.system.formatting import format_count

MAX_LISTED_NAMES = 8


class NameColumn(NamedTuple):
    """The labels or the domains of several tables."""

    names: list[list[str]]
    """For each table, the normalized name in each row. It is empty if the row has none."""
    display_names: dict[str, str]
    """For each normalized name, its most frequent original form."""
    warnings: list[str]


@lru_cache(maxsize=4096)
def normalize_name(name: str) -> str:
    """Return the canonical, printable form of a class or domain name.

    `Positive` and `positive ` have the same form, as do `1` and `1.0`.
    """
    name = unicodedata.normalize("NFKC", name).casefold().replace("\N{MINUS SIGN}", "-")
    printable_name = "".join(character if character.isprintable() else " " for character in name)
    return re.sub(r"^\+?(-?\d+)(\.0+)?$", r"\1", normalize_whitespace(printable_name))


def read_names(
    location: str,
    tables: Sequence[RawTable],
    cells: Sequence[list[str]],
    role: str,
    max_count: int | None,
) -> NameColumn:
    """Normalize a column of names consistently across tables.

    Args:
        location: The description of all `tables`, for messages.
        tables: The tables.
        cells: For each table, the column's cell in each row.
        role: "label" or "domain".
        max_count: The maximum number of distinct names, or None for no limit.

    Returns:
        The normalized column.

    Raises:
        InputError: A name is too long, or there are more than `max_count`.
    """
    column = next((table.columns[role] for table in tables if role in table.columns), role)
    display_names: dict[str, str] = {}
    advice = f"If that is not the {role} column, specify the correct one with --{role}-column."
    for cell, _ in Counter(chain.from_iterable(cells)).most_common():
        if len(cell.strip()) > MAX_NAME_LENGTH:
            index = next(index for index, values in enumerate(cells) if cell in values)
            raise tables[index].make_row_error(
                tables[index].find_rows(cells[index], cell)[0],
                f"column {column!r} has more than {MAX_NAME_LENGTH} characters. {advice}",
            )
        if name := normalize_name(cell):
            display_names.setdefault(name, normalize_whitespace(cell))
        if max_count is not None and len(display_names) > max_count:
            raise InputError(
                f"The column {column!r} of {location} has more than {max_count:,} distinct "
                f"values. {advice}"
            )
    aliases, warnings = find_number_aliases(display_names), []
    if aliases and are_versions(aliases, display_names):
        alias, name = min(aliases.items())
        warnings.append(
            f"{location}: the {role}s {name} and {alias} are kept apart, because they look like "
            "version numbers. If they are the same number, write them identically."
        )
        aliases = {}
    merged_display_names: dict[str, str] = {}
    for name, display_name in display_names.items():
        merged_display_names.setdefault(aliases.get(name, name), display_name)
    names = [[aliases.get(name, name) for name in map(normalize_name, values)] for values in cells]
    return NameColumn(names, merged_display_names, warnings)


def summarize_names(names: Collection[str], noun: str) -> str:
    """Format the count and the first few of `names`, as in "2 domains (books, dvd)"."""
    listed_names = sorted(names)[:MAX_LISTED_NAMES]
    if len(names) > MAX_LISTED_NAMES:
        listed_names.append("...")
    count = format_count(len(names), noun)
    return f"{count} ({', '.join(listed_names)})" if names else count
