"""The Webis cross-lingual sentiment corpus."""

import csv
from collections.abc import Callable, Iterator
from pathlib import Path

from cdsc_bench import Dataset, Row, hookimpl
from cdsc_bench_plugins.datasets.cleaning import clean_text
from cdsc_bench_plugins.datasets.pinned_files import get_pinned_downloads

NEUTRAL_RATING = 3


class WebisCls(Dataset):
    """Amazon reviews of books, dvd and music in four languages, 2,600 each.

    A domain, such as `de-books`, concatenates the upstream train, dev and test files.
    """

    name = "webis-cls"
    citation = "Prettenhofer and Stein 2010, as sampled by Volk et al. 2022"
    downloads = get_pinned_downloads(
        "TomerVolk/Hyper-PADA", "a98be0e1d5ec2acf08ee4fb00fec3aaccde1d198", "data/sentiment/"
    )
    layout = tuple(download.path for download in downloads)
    size = 31_199
    digest = "19852345cfe391f1"

    def read(self, directory: Path) -> Iterator[Row]:
        for file in map(directory.joinpath, self.layout):
            with file.open(encoding="utf-8-sig", newline="") as stream:
                for record in csv.DictReader(stream):
                    label = "positive" if float(record["rating"]) > NEUTRAL_RATING else "negative"
                    yield Row(clean_text(record["text"]), label, file.parent.name)


@hookimpl
def register_datasets(register: Callable[[type[Dataset]], None]) -> None:
    register(WebisCls)
