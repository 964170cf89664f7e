"""The file name suffixes that determine a data file's format and compression."""

from pathlib import Path

COMPRESSION_SUFFIXES = (".gz", ".bz2", ".xz", ".zip")
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
PARQUET_SUFFIXES = (".parquet", ".pq")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
TABLE_SUFFIXES = (".csv", ".tsv", *JSON_SUFFIXES, *PARQUET_SUFFIXES, *WORKBOOK_SUFFIXES)
TEXT_SUFFIXES = (".txt", ".text", ".md", "")


def get_format(file: Path) -> str:
    """Return the suffix that determines the format, such as `.csv` for `reviews.CSV.gz`."""
    return _remove_compression_suffix(file).suffix.lower()


def get_stem(file: Path) -> str:
    """Return the name without its suffixes, such as `reviews` for `reviews.csv.gz`."""
    return _remove_compression_suffix(file).stem


def _remove_compression_suffix(file: Path) -> Path:
    return file.with_suffix("") if file.suffix.lower() in COMPRESSION_SUFFIXES else file
