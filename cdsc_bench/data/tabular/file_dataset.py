"""A user's data file as a dataset."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from cdsc_bench.contracts.dataset import Dataset, Row
from cdsc_bench.data.corpus import Corpus
from cdsc_bench.data.tabular.data_file import DataFile


class FileDataset(Dataset):
    """The rows of a `DataFile`. The parsers are imported on first use."""

    name = "own data"

    def __init__(self, data_file: DataFile) -> None:
        self.data_file = data_file

    def read(self, directory: Path) -> Iterable[Row]:
        """Parse the data file. `directory` is ignored."""
        from cdsc_bench.data.tabular.parsed_file import parse_data

        return parse_data(self.data_file).rows

    def load_corpus(self) -> Corpus:
        """Return the corpus, from the cache if the file's bytes and options are unchanged."""
        from cdsc_bench.data.tabular.parsed_file import load_file_corpus

        return load_file_corpus(self.data_file)
