"""The local copies of datasets, which are installed once and then loaded offline."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cdsc_bench.contracts.dataset import Dataset
from cdsc_bench.data.corpus import Corpus, build_corpus, encode_rows
from cdsc_bench.data.downloads import download_dataset, extract_archive, format_import_advice
from cdsc_bench.errors import CorruptFileError, InputError, format_exception, logger
from cdsc_bench.features.array_cache import load_or_build_arrays
from cdsc_bench.identity.code_digest import compute_cache_key
from cdsc_bench.numerics import Array
from cdsc_bench.system.file_io import acquire_file_lock
from cdsc_bench.system.formatting import format_count
from cdsc_bench.system.hashing import compute_digest
from cdsc_bench.system.paths import get_cache_directory, get_data_directory, slugify


def load_corpus(dataset: Dataset) -> Corpus:
    """Return the corpus of `dataset`, downloading its files if this machine has no copy.

    Raises:
        InputError: The files cannot be downloaded or parsed.
    """
    directory = _get_dataset_directory(dataset)
    if not dataset.layout:  # Without declared files, a change could not invalidate a cache.
        return build_corpus(_read_arrays(dataset, directory))
    if not directory.exists():
        _download_files(dataset)
    stats = [(str(path), path.stat()) for path in _list_files(dataset, directory)]
    file_states = [(name, stat.st_size, stat.st_mtime_ns) for name, stat in stats]
    cache_key = compute_digest(compute_cache_key(type(dataset), Corpus), file_states)
    arrays = load_or_build_arrays(
        get_cache_directory() / f"corpus-{directory.name}-{cache_key}",
        lambda: _read_arrays(dataset, directory),
    )
    corpus = build_corpus(arrays)
    if dataset.digest not in (None, digest := corpus.label_index.digest):
        logger.warning(
            f"The local copy of {dataset.name} has the digest {digest}, not {dataset.digest}. "
            "Its results form a separate leaderboard, without the published results."
        )
    return corpus


def import_files(dataset: Dataset, path: Path) -> None:
    """Install the files of `dataset` from the archive or directory at `path`.

    Raises:
        InputError: `path` is not a complete, readable copy. An existing copy is left unchanged.
    """
    if not dataset.layout:
        raise InputError(f"The dataset {dataset.name} has no files to import.")
    if not path.exists():
        raise InputError(f"There is no file or directory {path}.")
    with _open_staging_directory(dataset) as staging_directory:
        source_directory = path
        if not path.is_dir():
            source_directory = staging_directory / "files"
            extract_archive(path, source_directory)
        _install_files(dataset, source_directory, staging_directory)


def _download_files(dataset: Dataset) -> None:
    directory = _get_dataset_directory(dataset)
    with _open_staging_directory(dataset) as staging_directory:
        if directory.exists():  # Another process installed it while this one awaited the lock.
            return
        if not dataset.downloads:
            raise InputError(f"{dataset.name} has no download. {format_import_advice(dataset)}")
        logger.info(f"Downloading {dataset.name} to {directory}")
        download_dataset(dataset, staging_directory / "files")
        _install_files(dataset, staging_directory / "files", staging_directory)


def _get_dataset_directory(dataset: Dataset) -> Path:
    return get_data_directory() / "corpora" / slugify(dataset.name)


def _list_files(dataset: Dataset, root: Path) -> list[Path]:
    return sorted(path for pattern in dataset.layout for path in root.glob(pattern))


def _read_arrays(dataset: Dataset, root: Path) -> dict[str, Array]:
    try:
        arrays = encode_rows(dataset.read(root))
    except Exception as error:
        advice = f"\n{format_import_advice(dataset)}" if dataset.layout else ""
        raise InputError(f"Can't read {dataset.name}: {format_exception(error)}{advice}") from None
    if dataset.size not in (None, row_count := len(arrays["label"])):
        raise CorruptFileError(
            f"This copy of {dataset.name} has {format_count(row_count, 'document')}, "
            f"not {dataset.size:,}. {format_import_advice(dataset)}"
        )
    return arrays


@contextmanager
def _open_staging_directory(dataset: Dataset) -> Iterator[Path]:
    """Lock the dataset, and yield a temporary directory on the same file system."""
    directory = _get_dataset_directory(dataset)
    prefix = f".{directory.name}."
    with acquire_file_lock(directory.with_suffix(".lock")):
        for stale_directory in directory.parent.glob(f"{prefix}*"):
            shutil.rmtree(stale_directory)
        with tempfile.TemporaryDirectory(prefix=prefix, dir=directory.parent) as staging_directory:
            yield Path(staging_directory)


def _install_files(dataset: Dataset, source_directory: Path, staging_directory: Path) -> None:
    """Validate the files under `source_directory`, then replace the local copy with them."""
    root = _find_layout_root(dataset, source_directory)
    _read_arrays(dataset, root)
    new_directory = staging_directory / "new"
    for path in _list_files(dataset, root):
        destination = new_directory / path.relative_to(root)
        destination.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, destination)
    directory = _get_dataset_directory(dataset)
    if directory.exists():
        directory.rename(staging_directory / "old")
    new_directory.rename(directory)


def _find_layout_root(dataset: Dataset, directory: Path) -> Path:
    """Return the directory that matches `dataset.layout`, within two levels of `directory`."""
    ancestors = (
        parent
        for parent in directory.parents[:2]
        if any(path.is_relative_to(directory) for path in _list_files(dataset, parent))
    )
    fewest_missing_patterns: list[str] = []
    for root in [directory, *directory.glob("*/"), *directory.glob("*/*/"), *ancestors]:
        missing_patterns = [pattern for pattern in dataset.layout if not any(root.glob(pattern))]
        if not missing_patterns:
            return root
        fewest_missing_patterns = min(
            fewest_missing_patterns or missing_patterns, missing_patterns, key=len
        )
    raise InputError(
        f"The copy of {dataset.name} is incomplete: no file matches {fewest_missing_patterns[0]}."
    )
