"""The size limits of a user's data. Each applies to the total of all its files."""

from cdsc_bench.errors import InputError

MAX_BYTES = 1_000_000_000
MAX_ROWS = 2_000_000
MAX_CELL_LENGTH = 1_000_000
MAX_NAME_LENGTH = 200
MAX_DOMAINS = 100
MAX_CLASSES = 1000
CELL_TOO_LONG_MESSAGE = f"a cell has more than {MAX_CELL_LENGTH:,} characters. Shorten it."


def check_byte_count(location: object, byte_count: int) -> None:
    """Raise `InputError` if `byte_count` exceeds `MAX_BYTES`."""
    if byte_count > MAX_BYTES:
        raise InputError(f"{location} contains more than {MAX_BYTES:,} bytes. Use a sample of it.")


def check_row_count(location: object, row_count: int) -> None:
    """Raise `InputError` if `row_count` exceeds `MAX_ROWS`."""
    if row_count > MAX_ROWS:
        raise InputError(f"{location} has more than {MAX_ROWS:,} rows. Use a sample of it.")
