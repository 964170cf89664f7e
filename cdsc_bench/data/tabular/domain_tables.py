"""Read all tables of labelled data: files, sheets, directories of documents, or an object."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from cdsc_bench.data.tabular.data_file import DataFile
from cdsc_bench.data.tabular.directory_layout import InputFile, find_input_files, name_table_domains
from cdsc_bench.data.tabular.documents import read_document_chunks
from cdsc_bench.data.tabular.header import make_missing_column_error
from cdsc_bench.data.tabular.limits import check_byte_count, check_row_count
from cdsc_bench.data.tabular.raw_table import RawTable, TableSpec, normalize_column_name
from cdsc_bench.data.tabular.readers import read_file_chunks, read_in_memory_chunks
from cdsc_bench.data.tabular.streams import read_decompressed, wrap_read_errors
from cdsc_bench.data.tabular.suffixes import WORKBOOK_SUFFIXES, get_format
from cdsc_bench.data.tabular.workbooks import Workbook
from cdsc_bench.errors import InputError
from cdsc_bench.system.hashing import compute_digest


class DomainTable(NamedTuple):
    """One table of the data."""

    table: RawTable
    domain: str
    """The name of its file, sheet or directory: the domain, if it has no domain column."""


class LabelledInput:
    """The bytes of all files of a `DataFile`, which are read once, to be hashed and parsed.

    Attributes:
        is_single_file: Whether the data is one file, whose name then has no effect on the rows.
        warnings: The messages about skipped files and sheets.
    """

    def __init__(self, data_file: DataFile) -> None:
        self.data_file = data_file
        self._files, self.warnings = find_input_files(data_file.paths)
        self._table_domains = name_table_domains(self._files)
        self.is_single_file = len(self._files) == 1 and self._files[0].path in data_file.paths
        self._contents = []
        byte_count = 0
        for file in self._files:
            self._contents.append(read_decompressed(file.path))
            byte_count += len(self._contents[-1])
            check_byte_count(data_file.description, byte_count)

    def compute_digest(self) -> str:
        """Return a digest of everything that determines the rows and the warnings."""
        if self.is_single_file:
            layout: object = get_format(self._files[0].path)
        else:
            directory_names = [path.resolve().name for path in self.data_file.paths]
            layout = self._files, self._table_domains, directory_names, self.warnings
        checksums = [hashlib.sha256(content).hexdigest() for content in self._contents]
        return compute_digest(ascii([layout, self.data_file.get_options()]), checksums)

    def read_tables(self, require_domain: bool) -> list[DomainTable]:
        """Parse the tables. One of several needs neither a label column nor a domain column.

        Args:
            require_domain: Whether a single table must have a domain column.

        Raises:
            InputError: A table is malformed, a column is missing, or there are too many rows.
        """
        spec = _build_spec(self.data_file, require_domain)
        tables, row_count = [], 0
        for domain_table in self._iterate_tables(spec):
            tables.append(domain_table)
            row_count += len(domain_table.table.rows)
            check_row_count(self.data_file.description, row_count)
        for role, name in spec.columns.items():
            is_implied = role == "domain" and name == role and len(tables) > 1
            if not (is_implied or any(role in table.columns for table, _ in tables)):
                raise self._make_missing_column_error(tables[0].table, role, name)
        return tables

    def _iterate_tables(self, single_table_spec: TableSpec) -> Iterator[DomainTable]:
        data_file = self.data_file
        optional_columns = single_table_spec.all_columns
        spec = TableSpec({"text": optional_columns.pop("text")}, optional_columns)
        if data_file.table:
            yield from (DomainTable(table, "") for table in read_in_memory_chunks(data_file, spec))
        documents: dict[Path, dict[InputFile, bytes]] = defaultdict(dict)
        for file, content in zip(self._files, self._contents, strict=True):
            if file.root:
                documents[file.root][file] = content
            elif get_format(file.path) in WORKBOOK_SUFFIXES:
                yield from self._read_sheets(file, content, spec)
            else:
                file_spec = spec if len(self._files) > 1 else single_table_spec
                (table,) = read_file_chunks(data_file, file.path, file_spec, content)
                yield DomainTable(table, self._table_domains[file.path])
        for root, contents in documents.items():
            (table,) = read_document_chunks(data_file, root, [*contents], contents.values(), spec)
            yield DomainTable(table, root.resolve().name)

    def _read_sheets(
        self, file: InputFile, content: bytes, spec: TableSpec
    ) -> Iterator[DomainTable]:
        """Yield the only sheet that has a domain column, or else each sheet that has texts."""
        with wrap_read_errors(file.path):
            workbook = Workbook(self.data_file, file.path, content)
            sheets = workbook.find_sheets(spec)
            roles = spec.optional_columns
            if not sheets or ("domain" in roles and workbook.find_sheets(spec, *roles)):
                sheets = [workbook.select_sheet(spec, *roles)]
            names = [sheet.name for sheet in sheets]
            if skipped_names := [name for name, _ in workbook.sheets if name not in names]:
                self.warnings.append(
                    f"{file.path}: skipped the sheets without the columns: "
                    f"{', '.join(map(repr, skipped_names))}."
                )
            for sheet in sheets:
                (table,) = workbook.parse_sheet(sheet, spec)
                is_domain = len(sheets) > 1 and not file.domain
                yield DomainTable(
                    table, sheet.name if is_domain else self._table_domains[file.path]
                )

    def _make_missing_column_error(self, table: RawTable, role: str, name: str) -> InputError:
        if table.row_names:
            return InputError(
                f"The directory {table.location} has the layout CLASS/FILE, so it is one domain. "
                "Use the layout DOMAIN/CLASS/FILE, or pass a directory for each domain."
            )
        if self.data_file.table and role == "label" and len(table.header) == 1:
            return InputError(
                f"{table.location} has only texts, but labels are required. Pass a DataFrame with "
                f"the column {name!r}. To read several files, pass DataFile([path, ...])."
            )
        return make_missing_column_error(
            table.location, table.header, {role: name}, has_header=self.data_file.header
        )


def _build_spec(data_file: DataFile, require_domain: bool) -> TableSpec:
    """Return the columns of data that is a single table."""
    columns = data_file.get_columns("text", "label")
    domain_column = data_file.get_columns("domain")
    if require_domain or data_file.domain_column != "domain":
        columns |= domain_column
    column_names = set(map(normalize_column_name, columns.values()))
    if len(column_names) < len(columns):
        options = ", ".join(f"{role}_column={name!r}" for role, name in columns.items())
        raise InputError(f"The column names must differ, but they are {options}.")
    is_optional = normalize_column_name(data_file.domain_column) not in column_names
    return TableSpec(columns, domain_column if is_optional else {})
