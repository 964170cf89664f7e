"""The CrisisLexT26 corpus of tweets about disasters."""

import csv
from collections.abc import Callable, Iterator
from pathlib import Path

from cdsc_bench import Dataset, Row, hookimpl
from cdsc_bench_plugins.datasets.cleaning import clean_text
from cdsc_bench_plugins.datasets.pinned_files import get_pinned_downloads

EXCLUDED_LABELS = ("not labeled", "not applicable")


class CrisisLex(Dataset):
    """23,376 tweets about 26 crises of 2012 and 2013, in six information types.

    An event is a domain. Tweets without an information type are excluded, also from the unlabelled
    pool, because they belong to none of the classes.
    """

    name = "crisislex"
    citation = "Olteanu et al. 2015"
    downloads = get_pinned_downloads(
        "sajao/CrisisLex", "d67cddd51131dbb28842209014f67cffe359ff42", "data/CrisisLexT26/"
    )
    layout = tuple(download.path for download in downloads)
    size = 23_376
    digest = "8abb720e0d7356ad"

    def read(self, directory: Path) -> Iterator[Row]:
        for file in map(directory.joinpath, self.layout):
            event = file.parent.name.lower().replace("_", "-")
            with file.open(encoding="utf-8-sig", newline="") as stream:
                # The header has a space after each comma.
                for record in csv.DictReader(stream, skipinitialspace=True):
                    if (label := record["Information Type"].lower()) not in EXCLUDED_LABELS:
                        yield Row(clean_text(record["Tweet Text"]), label, event)


@hookimpl
def register_datasets(register: Callable[[type[Dataset]], None]) -> None:
    register(CrisisLex)
