"""Find the data files in directories, and the domain and the class that each path implies."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from cdsc_bench.data.tabular.limits import check_row_count
from cdsc_bench.data.tabular.suffixes import TABLE_SUFFIXES, TEXT_SUFFIXES, get_format, get_stem
from cdsc_bench.errors import InputError

MAX_DEPTH = 3
HIDDEN_NAME = re.compile(r"\.|~\$|(__MACOSX|__pycache__|_SUCCESS|Thumbs\.db|desktop\.ini)$")
"""Hidden files, lock files, and the metadata of tools and operating systems."""
DOCUMENTATION_STEMS = ("readme", "license", "licence")


class InputFile(NamedTuple):
    """A file that holds either a table or a single document."""

    path: Path
    domain: str | None = None
    """The domain that the file's directory implies, if any."""
    label: str = ""
    """The class that a document's directory implies, if any."""
    root: Path | None = None
    """For a document, the requested directory that contains it. None for a table."""


def find_input_files(
    paths: Sequence[Path], *, is_labelled: bool = True
) -> tuple[list[InputFile], list[str]]:
    """Expand each directory among `paths` to its files.

    Args:
        paths: Files and directories.
        is_labelled: Whether labels are expected. If so, text files that are not in a subdirectory
            are tables, since they can't be documents of a class.

    Returns:
        The files, and a warning for each directory in which some were skipped.

    Raises:
        InputError: A directory has no data file, too many, or too many levels.
    """
    input_files, warnings = [], []
    for path in paths:
        if not path.is_dir():
            input_files.append(InputFile(path))
            continue
        files = _list_directory(path)
        selected_files = _select_files(path, files, is_labelled)
        if not selected_files:
            raise InputError(
                f"The directory {path} has no data file. Expected names that end in one of "
                f"{', '.join(TABLE_SUFFIXES)} or .txt."
            )
        input_files += selected_files
        if skipped_files := files.keys() - {input_file.path for input_file in selected_files}:
            suffix = f" and {len(skipped_files) - 1:,} more" if len(skipped_files) > 1 else ""
            name = "/".join(files[min(skipped_files)])
            warnings.append(f"{path}: skipped {name!r}{suffix}, as not part of the data.")
    return input_files, warnings


def name_table_domains(input_files: Sequence[InputFile]) -> dict[Path, str]:
    """Return the domain of each table file that has no domain column, by path.

    It is the file's subdirectory, or else its stem. If a stem occurs in several directories, as in
    `books/train.csv` and `dvd/train.csv`, each file is named after its directory.
    """
    domains = {file.path: file.domain for file in input_files if file.domain and not file.root}
    parents = {
        file.path: Path(os.path.normpath(file.path.absolute())).parent
        for file in input_files
        if not (file.domain or file.root)
    }
    parents_by_stem = defaultdict(set)
    for path, parent in parents.items():
        parents_by_stem[get_stem(path)].add(parent)
    if any(len(stem_parents) > 1 for stem_parents in parents_by_stem.values()):
        return domains | {path: parent.name for path, parent in parents.items()}
    return domains | {path: get_stem(path) for path in parents}


def _list_directory(root: Path) -> dict[Path, tuple[str, ...]]:
    """Return the files under `root` in sorted order, each with the parts of its relative path."""
    files = {}
    for path, parts in _walk_directory(root, ()):
        files[path] = parts
        check_row_count(root, len(files))
    return files


def _walk_directory(
    directory: Path, parents: tuple[str, ...]
) -> Iterator[tuple[Path, tuple[str, ...]]]:
    if len(parents) >= MAX_DEPTH:
        raise InputError(
            f"The directory {directory} is nested too deeply. The deepest supported layout is "
            "DOMAIN/CLASS/FILE. Pass the files or the subdirectories that hold the data."
        )
    try:
        entries = sorted(os.scandir(directory), key=lambda entry: entry.name)
    except OSError as error:
        raise InputError(f"Can't read the directory {directory}: {error.strerror}.") from None
    for entry in entries:
        if HIDDEN_NAME.match(entry.name):
            continue
        if entry.is_dir():
            yield from _walk_directory(directory / entry.name, (*parents, entry.name))
        elif entry.is_file() or entry.is_symlink():  # Reading a broken link reports it.
            yield directory / entry.name, (*parents, entry.name)


def _select_files(
    root: Path, files: dict[Path, tuple[str, ...]], is_labelled: bool
) -> list[InputFile]:
    """Return the tables or the documents among `files`, whichever are more numerous."""
    formats = {path: get_format(path) for path in files}
    tables = [path for path in files if formats[path] in TABLE_SUFFIXES]
    text_files = [
        path
        for path in files
        if formats[path] in TEXT_SUFFIXES and path.stem.lower() not in DOCUMENTATION_STEMS
    ]
    documents = [path for path in text_files if len(files[path]) > 1 or not is_labelled]
    if len(documents) <= len(tables):
        return [
            InputFile(path, _parse_directory_name(files[path][0]) if len(files[path]) > 1 else None)
            for path in tables or text_files
        ]
    if all(len(files[path]) < MAX_DEPTH for path in documents):
        return [InputFile(path, None, "".join(files[path][:-1]), root) for path in documents]
    return [InputFile(path, files[path][0], "".join(files[path][1:-1]), root) for path in documents]


def _parse_directory_name(name: str) -> str:
    """Return `name`, or the value of a partition of a Parquet dataset, such as `domain=books`."""
    _, separator, value = name.partition("=")
    return unquote(value) if separator else name
