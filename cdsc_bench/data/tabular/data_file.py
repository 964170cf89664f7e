"""The location and the reading options of a user's data."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import fields, force_setattr

from cdsc_bench.data.tabular.directory_layout import find_input_files
from cdsc_bench.data.tabular.in_memory import InMemoryTable, is_table
from cdsc_bench.data.tabular.suffixes import get_stem
from cdsc_bench.errors import InputError
from cdsc_bench.system.paths import StrPath

if TYPE_CHECKING:
    DataLocation = StrPath | Iterable[Any] | InMemoryTable
else:
    DataLocation = str | tuple[str, ...]  # The types that a suite file can hold.

IN_MEMORY_NAME = "in-memory"
MAX_NAMED_PATHS = 3


class DataFile(Struct, frozen=True, forbid_unknown_fields=True):
    """A user's documents: files, directories or an in-memory table, with their reading options.

    A file is CSV, TSV, JSON, JSON Lines, Parquet or a workbook, and may be compressed. When the
    data is passed as a suite, the tasks are all ordered pairs of its domains.
    """

    path: DataLocation
    """A file, a directory, or a list of them. Or an in-memory table: a pandas `DataFrame`, a
    Hugging Face `Dataset`, or a list of dictionaries or of `Row`s."""
    text_column: str | int = "text"
    """The name of the column of texts. Column names are case-insensitive."""
    label_column: str | int = "label"
    """The name of the column of class labels."""
    domain_column: str | int = "domain"
    """The name of the column of domains. Without it, each of several files or sheets is one."""
    encoding: str = "utf-8"
    """The character encoding of CSV, TSV, JSON and text files."""
    sheet: str | None = None
    """The only worksheet to read. Required if several sheets have a domain column."""
    quotes: bool | None = None
    """Whether double quotes enclose cells. If None, they do, but an ambiguous file is rejected."""
    header: bool = True
    """Whether a CSV file or a worksheet has a header. If not, each column option is a position,
    starting at 1, and the default order is text, label, domain."""
    missing_label: str | int | None = None
    """A label that means that a row has none, such as -1. An empty cell always means that."""

    def __post_init__(self) -> None:
        force_setattr(self, "path", _normalize_location(self.path))

    @property
    def table(self) -> InMemoryTable | None:
        """The in-memory table, or None if the data is on disk."""
        return self.path if isinstance(self.path, InMemoryTable) else None

    @property
    def paths(self) -> tuple[Path, ...]:
        """The files and directories, with `~` expanded. Empty for an in-memory table."""
        if isinstance(self.path, InMemoryTable):
            return ()
        paths = [self.path] if isinstance(self.path, str | os.PathLike) else self.path
        return tuple(Path(path).expanduser() for path in paths)

    @property
    def file(self) -> Path:
        """The only path. Accessing it raises `InputError` if there is not exactly one."""
        if len(paths := self.paths) != 1:
            raise InputError(f"Expected a single file, but got {self.description}.")
        return paths[0]

    @property
    def name(self) -> str:
        """The suite name of the results, such as `reviews` for `reviews.csv.gz`."""
        names = {path.resolve().name if path.is_dir() else get_stem(path) for path in self.paths}
        return _join_first_names(sorted(names), "+", "{}-more") or IN_MEMORY_NAME

    @property
    def description(self) -> str:
        """The paths, or the type of the in-memory table, for messages."""
        if self.table:
            return self.table.description
        return _join_first_names(list(map(str, self.paths)), ", ", "and {} more")

    def get_columns(self, *roles: str) -> dict[str, str]:
        """Look up the column name of each of `roles`.

        Args:
            *roles: Any of "text", "label" and "domain".

        Returns:
            The names by role.
        """
        return {role: str(getattr(self, f"{role}_column")) for role in roles}

    def get_options(self) -> dict[str, Any]:
        """Collect the reading options that differ from their defaults.

        Returns:
            The values by field name.
        """
        values = ((field, getattr(self, field.name)) for field in fields(self)[1:])
        return {field.name: value for field, value in values if value != field.default}

    def get_target_options(self) -> dict[str, Any]:
        """Collect the reading options that a target inherits if this is its source.

        Returns:
            The values by field name. A column position is not inherited.
        """
        names = ["encoding", "quotes", "text_column"] if self.header else ["encoding", "quotes"]
        return {name: getattr(self, name) for name in names}

    def list_files(self) -> list[Path]:
        """List the files that hold the data, including those in its directories.

        Returns:
            The paths. Empty for an in-memory table.
        """
        input_files, _ = find_input_files(self.paths)
        return [input_file.path for input_file in input_files]


DataLike = DataFile | StrPath | Iterable[Any]
"""A `DataFile`, a path, an in-memory table, or a list of texts."""


def to_data_file(data: DataLike, **options: Any) -> DataFile:
    """Return `data` if it is a `DataFile`, or else a `DataFile` of it with `options`.

    Unlike in `DataFile`, the strings of a list are texts and not paths.
    """
    if isinstance(data, DataFile):
        return data
    location = _normalize_location(data, path_types=(os.PathLike,))
    return DataFile(location, **options)


def _normalize_location(
    location: Any, path_types: tuple[type, ...] = (str, os.PathLike)
) -> DataLocation:
    """Return one path, a tuple of several items of `path_types`, or an `InMemoryTable`."""
    if isinstance(location, str | os.PathLike | InMemoryTable):
        return location
    if is_table(location) or not isinstance(location, Iterable):
        return InMemoryTable(location)
    items = list(location)
    if not (items and all(isinstance(item, path_types) for item in items)):
        return InMemoryTable(items)
    return tuple(items) if len(items) > 1 else items[0]


def _join_first_names(names: list[str], separator: str, remainder_template: str) -> str:
    if len(names) > MAX_NAMED_PATHS:
        names = [names[0], remainder_template.format(len(names) - 1)]
    return separator.join(names)
