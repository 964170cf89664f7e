"""Download or import a dataset."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from cdsc_bench.data.corpus import Corpus
from cdsc_bench.data.dataset_store import import_files, load_corpus
from cdsc_bench.registry.discovery import Registry
from cdsc_bench.system.paths import StrPath


def fetch_dataset(name: str, *, plugins: Iterable[StrPath] = ()) -> Corpus:
    """Load a dataset, and download it first if this machine has no copy.

    Args:
        name: The name of a registered dataset.
        plugins: Plugin files to load in addition to the installed plugins.

    Returns:
        The dataset's corpus.

    Raises:
        InputError: `name` is unknown, the download fails, or the files cannot be parsed.
        CorruptFileError: A download has the wrong checksum, or the copy is incomplete.
    """
    return load_corpus(Registry(plugins).datasets[name]())


def import_dataset(name: str, path: StrPath, *, plugins: Iterable[StrPath] = ()) -> Corpus:
    """Install a dataset from local files. An existing copy is replaced only by a valid one.

    Args:
        name: The name of a registered dataset.
        path: A tar or zip archive, or a directory, in the dataset's upstream layout.
        plugins: Plugin files to load in addition to the installed plugins.

    Returns:
        The dataset's corpus.

    Raises:
        InputError: `name` is unknown, or `path` does not contain the dataset's files.
        CorruptFileError: The archive cannot be extracted, or the copy is incomplete.
    """
    dataset = Registry(plugins).datasets[name]()
    import_files(dataset, Path(path).expanduser().resolve())
    return load_corpus(dataset)
