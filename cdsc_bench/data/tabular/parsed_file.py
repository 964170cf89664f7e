"""Validate and normalize the texts, labels and domains of a user's data."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from cdsc_bench.contracts.dataset import Row
from cdsc_bench.data.corpus import Corpus, build_corpus, encode_rows, normalize_whitespace
from cdsc_bench.data.tabular.data_file import DataFile
from cdsc_bench.data.tabular.domain_tables import DomainTable, LabelledInput
from cdsc_bench.data.tabular.limits import MAX_CLASSES, MAX_DOMAINS
from cdsc_bench.data.tabular.names import NameColumn, normalize_name, read_names, summarize_names
from cdsc_bench.data.tabular.raw_table import RawTable
from cdsc_bench.data.tabular.texts import make_empty_column_error, read_texts
from cdsc_bench.errors import InputError, logger
from cdsc_bench.features.array_cache import join_lines, load_or_build_arrays, split_lines
from cdsc_bench.identity.code_digest import compute_cache_key
from cdsc_bench.numerics import Array
from cdsc_bench.system.formatting import format_count
from cdsc_bench.system.hashing import compute_digest
from cdsc_bench.system.paths import get_cache_directory

DEFAULT_DOMAIN = "source"
"""The domain of a row that has none, where domains are optional."""
LOCATION_PLACEHOLDER = "\0"


@dataclass(frozen=True, eq=False)
class ParsedFile:
    """The rows of a user's data. Rows without a label form their domain's unlabelled pool."""

    behavior_version: ClassVar[int] = 3
    """Increment when a file parses to different rows or warnings, to invalidate the cache."""

    rows: list[Row]
    domains: list[str]
    """The domains that have a labelled row, sorted."""
    unlabelled_domains: list[str]
    """The other domains, sorted."""
    display_names: dict[str, str]
    """For each normalized class name, its most frequent form in the data."""
    warnings: list[str]
    """The messages to log. The last one summarizes the data."""


def parse_data(
    data_file: DataFile,
    *,
    require_domain: bool = False,
    max_domains: int | None = MAX_DOMAINS,
    unlabelled_domains: Collection[str] = (),
) -> ParsedFile:
    """Parse labelled data, and log the warnings.

    Args:
        data_file: The files, directories or in-memory table, and the reading options.
        require_domain: Whether a row without a domain is an error. If not, it is in
            `DEFAULT_DOMAIN`.
        max_domains: The maximum number of domains, or None for no limit.
        unlabelled_domains: The normalized names of domains whose labels are discarded unread.

    Returns:
        All rows, including those of unlabelled domains.

    Raises:
        InputError: The data is malformed, exceeds a limit, or has fewer than two classes.
    """
    parsed_file = _parse_input(
        LabelledInput(data_file), require_domain, max_domains, unlabelled_domains
    )
    _log_warnings(parsed_file.warnings)
    return parsed_file


def load_file_corpus(data_file: DataFile) -> Corpus:
    """Return the corpus of the labelled domains. For files, it is cached by content and options.

    Raises:
        InputError: The data is unreadable or invalid, or has fewer than two labelled domains.
    """
    labelled_input = LabelledInput(data_file)
    # A copy of a single file shares its cache entry, so cached warnings must not contain the path.
    location = data_file.description if labelled_input.is_single_file else LOCATION_PLACEHOLDER

    def build_arrays() -> dict[str, Array]:
        rows, warnings = _parse_task_rows(labelled_input)
        warnings = [warning.replace(location, LOCATION_PLACEHOLDER, 1) for warning in warnings]
        return encode_rows(rows) | {"warnings": join_lines(warnings)}

    cache_key = compute_digest(
        compute_cache_key(ParsedFile, Corpus), labelled_input.compute_digest()
    )
    cache_directory = None if data_file.table else get_cache_directory() / f"table-{cache_key}"
    try:
        arrays = load_or_build_arrays(cache_directory, build_arrays)
    except OSError:  # Viewing results must not require a writable cache directory.
        arrays = build_arrays()
    warnings = split_lines(arrays["warnings"])
    _log_warnings(warning.replace(LOCATION_PLACEHOLDER, location, 1) for warning in warnings)
    return build_corpus(arrays)


def _parse_task_rows(labelled_input: LabelledInput) -> tuple[list[Row], list[str]]:
    """Return the rows of the domains that can be scored, and the warnings."""
    parsed_file = _parse_input(labelled_input, require_domain=True, max_domains=MAX_DOMAINS)
    location, domains = labelled_input.data_file.description, set(parsed_file.domains)
    if len(domains) < 2:
        raise InputError(
            f"{location} has {summarize_names(domains, 'domain')} with labels. A task requires 2. "
            "Add rows of another domain, or specify the domain column with --domain-column."
        )
    warnings = list(parsed_file.warnings)
    if unlabelled_domains := parsed_file.unlabelled_domains:
        warnings.append(
            f"{location}: skipped {summarize_names(unlabelled_domains, 'domain')} with no "
            "labelled row, which can't be scored. `cdsc-bench predict` labels such rows."
        )
    return [row for row in parsed_file.rows if row.domain in domains], warnings


def _parse_input(
    labelled_input: LabelledInput,
    require_domain: bool,
    max_domains: int | None,
    discarded_label_domains: Collection[str] = (),
) -> ParsedFile:
    location = labelled_input.data_file.description
    domain_tables = labelled_input.read_tables(require_domain)
    tables = [table for table, _ in domain_tables]
    domains = _read_domains(location, domain_tables, require_domain, max_domains)
    labels = _read_labels(labelled_input.data_file, tables, domains.names, discarded_label_domains)
    rows_by_table = list(map(_build_rows, tables, labels.names, domains.names))
    rows, duplicate_warnings = _concatenate_distinct_tables(tables, rows_by_table)

    class_summary = summarize_names(labels.display_names, "class")
    if len(labels.display_names) < 2:
        raise InputError(f"{location} has {class_summary}. At least 2 are required.")
    labelled_domains = {row.domain for row in rows if row.label}
    unlabelled_domains = {row.domain for row in rows} - labelled_domains
    warnings = [
        *labelled_input.warnings,
        *(warning for table in tables for warning in table.format_warnings()),
        *labels.warnings,
        *domains.warnings,
        *duplicate_warnings,
        f"{location}: {format_count(len(rows), 'row')}; "
        f"{summarize_names(labelled_domains, 'domain')}; {class_summary}.",
    ]
    return ParsedFile(
        rows, sorted(labelled_domains), sorted(unlabelled_domains), labels.display_names, warnings
    )


def _read_labels(
    data_file: DataFile,
    tables: Sequence[RawTable],
    domains: Sequence[list[str]],
    discarded_label_domains: Collection[str],
) -> NameColumn:
    missing_label = data_file.missing_label
    missing_name = None if missing_label is None else normalize_name(str(missing_label))
    cells = []
    for table, table_domains in zip(tables, domains, strict=True):
        labels = _read_column_or_default(table, "label", "")
        for index, (label, domain) in enumerate(zip(labels, table_domains, strict=True)):
            if domain in discarded_label_domains or normalize_name(label) == missing_name:
                labels[index] = ""
        cells.append(labels)
    return read_names(data_file.description, tables, cells, "label", MAX_CLASSES)


def _read_domains(
    location: str, tables: Sequence[DomainTable], require_domain: bool, max_domains: int | None
) -> NameColumn:
    cells = [
        _read_column_or_default(table, "domain", domain if len(tables) > 1 else "")
        for table, domain in tables
    ]
    domains = read_names(location, [table for table, _ in tables], cells, "domain", max_domains)
    has_domain_column = any("domain" in table.columns for table, _ in tables)
    for (table, domain), names in zip(tables, domains.names, strict=True):
        if require_domain and (row_numbers := table.find_rows(names, "")):
            column = table.columns.get("domain", "domain")
            raise table.make_row_error(
                row_numbers[0], f"column {column!r} is empty. Fill it or remove the row."
            )
        if has_domain_column and "domain" not in table.columns:
            domains.warnings.append(
                f"{table.location} has no domain column, so its domain is {domain!r}."
            )
    return domains


def _read_column_or_default(table: RawTable, role: str, default: str) -> list[str]:
    if role in table.columns:
        return table.read_column(table.columns[role])
    return [default] * len(table.rows)


def _build_rows(table: RawTable, labels: list[str], domains: list[str]) -> list[Row]:
    texts = read_texts(table, "no text; kept as an empty document")
    if not any(texts):
        raise make_empty_column_error(table)
    cause = "no label" if "label" in table.columns else "no label column"
    table.add_warning(table.find_rows(labels, ""), f"{cause}; used only for adaptation")
    return [
        Row(text, label or None, domain or DEFAULT_DOMAIN)
        for text, label, domain in zip(texts, labels, domains, strict=True)
    ]


def _concatenate_distinct_tables(
    tables: Sequence[RawTable], rows_by_table: Sequence[list[Row]]
) -> tuple[list[Row], list[str]]:
    """Return the rows without the tables that are copies of another, and a warning for each."""
    if len(tables) == 1:
        return rows_by_table[0], []
    rows, warnings = [], []
    tables_by_digest: dict[str, RawTable] = {}
    for table, table_rows in zip(tables, rows_by_table, strict=True):
        keys = [(normalize_whitespace(row.text), row.label or "", row.domain) for row in table_rows]
        original_table = tables_by_digest.setdefault(compute_digest(sorted(keys)), table)
        if original_table is table:
            rows += table_rows
        else:
            warnings.append(
                f"{table.location}: skipped, because it has the same rows as "
                f"{original_table.location}."
            )
    return rows, warnings


def _log_warnings(warnings: Iterable[str]) -> None:
    for warning in warnings:
        logger.warning(warning)
