"""The five-domain Amazon review corpus."""

from collections.abc import Callable, Iterator
from pathlib import Path

from cdsc_bench import Dataset, Row, hookimpl
from cdsc_bench_plugins.datasets.cleaning import clean_text
from cdsc_bench_plugins.datasets.pinned_files import get_pinned_downloads


class Amazon5(Dataset):
    """Amazon reviews of books, dvd, electronics, kitchen and video, 6,000 each."""

    name = "amazon5"
    citation = "Blitzer et al. 2007, as prepared by Li et al. 2018"
    downloads = get_pinned_downloads(
        "hsqmlzno1/HATN", "23facdb09a5ec0f29e9f69c5733e7ac7977b2211", "raw_data/"
    )
    layout = tuple(download.path for download in downloads)
    size = 30_000
    digest = "5d5a49da00286ac8"

    def read(self, directory: Path) -> Iterator[Row]:
        for file in map(directory.joinpath, self.layout):
            label = file.name.removeprefix("review_")
            for line in file.read_text("utf-8-sig").split("\n"):
                if line.strip():
                    yield Row(clean_text(line), label, file.parent.name)


@hookimpl
def register_datasets(register: Callable[[type[Dataset]], None]) -> None:
    register(Amazon5)
