"""Open, decompress and decode data files."""

from __future__ import annotations

import bz2
import gzip
import io
import lzma
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from cdsc_bench.data.tabular import limits
from cdsc_bench.errors import CorruptFileError, InputError

OPENERS: dict[str, Callable[[Path, str], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
}


def open_decompressed(file: Path) -> IO[bytes]:
    """Open `file` for reading, decompressed according to its suffix."""
    if (suffix := file.suffix.lower()) != ".zip":
        stream: IO[bytes] = OPENERS.get(suffix, open)(file, "rb")
        return stream
    with zipfile.ZipFile(file) as archive:
        # macOS adds a metadata directory to every archive.
        names = [name for name in archive.namelist() if not re.search("^__MACOSX/|/$", name)]
        if len(names) != 1:
            raise InputError(
                f"{file} contains {len(names)} files, not 1. Extract it, and pass the data file or "
                "the directory."
            )
        return archive.open(names[0])


def read_decompressed(file: Path) -> bytes:
    """Return the content of `file`, decompressed according to its suffix.

    Raises:
        InputError: The file is missing, corrupt, or larger than `MAX_BYTES`.
    """
    with wrap_read_errors(file), open_decompressed(file) as stream:
        content = stream.read(limits.MAX_BYTES + 1)
    limits.check_byte_count(file, len(content))
    return content


def decode_lines(file: Path, stream: IO[bytes], encoding: str) -> Iterator[str]:
    """Yield the lines of `stream` with their terminators, and close it. CR, LF and CRLF end a line.

    Raises:
        InputError: `encoding` is unknown or is not that of the bytes, or a line is too long.
    """
    line_count = 0
    try:
        with stream, io.TextIOWrapper(stream, encoding, newline="") as text:
            while line := text.readline(limits.MAX_BYTES + 1):
                limits.check_byte_count(file, len(line))
                yield line if line_count else line.removeprefix("\ufeff")
                line_count += 1
    except LookupError:
        raise InputError(f"Unknown encoding {encoding!r}. Try cp1252 or utf-16.") from None
    except UnicodeDecodeError as error:
        # The error's offset is relative to the block that follows the lines that were yielded.
        line_number = line_count + error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{file} is not {encoding}: line {line_number} has the byte "
            f"{error.object[error.start]:#x}. Specify the encoding with --encoding. Excel saves "
            "CSV as cp1252 in Western locales, and Unicode text as utf-16."
        ) from None


@contextmanager
def wrap_read_errors(file: Path) -> Iterator[None]:
    """Convert any exception of the block to an `InputError` that names `file`."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # Each parser and decompressor raises different types.
        cause = getattr(error, "strerror", None) or ascii(str(error))[1:-1][:200]
        message = f"Can't read {file}: {cause.rstrip('.')}."
        if isinstance(error, PermissionError) or not file.is_file():
            raise InputError(f"{message} Check the path and its permissions.") from None
        raise CorruptFileError(
            f"{message} Check that the file is complete and that its suffix matches its format."
        ) from None
