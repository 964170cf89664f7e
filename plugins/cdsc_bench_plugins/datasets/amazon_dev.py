"""The Amazon review corpus that is reserved for hyperparameter tuning."""

from collections.abc import Callable, Iterator
from pathlib import Path

from cdsc_bench import Dataset, Row, hookimpl
from cdsc_bench_plugins.datasets.cleaning import clean_text
from cdsc_bench_plugins.datasets.pinned_files import get_pinned_downloads

LABELS = {"0": "negative", "1": "positive"}


class AmazonDev(Dataset):
    """Amazon reviews of apparel, baby, music and software, about 2,000 each, for tuning."""

    name = "amazon-dev"
    citation = "Blitzer et al. 2007, as prepared by Liu et al. 2017"
    downloads = get_pinned_downloads(
        "ccsasuke/man", "b57b4c14340db1ca7bffb5d9737b7c2601dc8df2", "data/fdu-mtl/"
    )
    layout = tuple(download.path for download in downloads)
    size = 7_815
    digest = "32cfc939a0710ee3"

    def read(self, directory: Path) -> Iterator[Row]:
        for file in map(directory.joinpath, self.layout):
            for line in file.read_text("utf-8-sig").split("\n"):
                if line.strip():
                    label, text = line.split("\t", 1)
                    yield Row(clean_text(text), LABELS[label], file.name.partition(".")[0])


@hookimpl
def register_datasets(register: Callable[[type[Dataset]], None]) -> None:
    register(AmazonDev)
