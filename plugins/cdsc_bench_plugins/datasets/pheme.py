"""The PHEME corpus of rumours on Twitter."""

import pickle
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NoReturn

from cdsc_bench import Dataset, Row, hookimpl
from cdsc_bench_plugins.datasets.cleaning import clean_text
from cdsc_bench_plugins.datasets.pinned_files import get_pinned_downloads

LABELS = {0: "non-rumour", 1: "rumour"}


class Pheme(Dataset):
    """5,802 tweets about five news events, labelled as rumour or non-rumour."""

    name = "pheme"
    citation = "Zubiaga et al. 2016, as prepared by Ben-David et al. 2022"
    downloads = get_pinned_downloads(
        "eyalbd2/PADA", "d872a9e16e9fe81b0b1c96301f105a85fad68038", "data/rumor_data/"
    )
    layout = tuple(download.path for download in downloads)
    size = 5_802
    digest = "6cad1f271e925fe3"

    def read(self, directory: Path) -> Iterator[Row]:
        for file in map(directory.joinpath, self.layout):
            with file.open("rb") as stream:
                texts, labels = _DataOnlyUnpickler(stream).load()
            for text, label in zip(texts, labels, strict=True):
                yield Row(clean_text(text), LABELS[label], file.parent.name)


class _DataOnlyUnpickler(pickle.Unpickler):
    """Loads built-in containers, strings and numbers. Without globals, a pickle can run no code."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(
            f"the pickle refers to {module}.{name}, but may contain only lists, text and numbers"
        )


@hookimpl
def register_datasets(register: Callable[[type[Dataset]], None]) -> None:
    register(Pheme)
