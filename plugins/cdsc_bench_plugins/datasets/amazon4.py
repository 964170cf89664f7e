"""The four-domain Amazon review corpus."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

from cdsc_bench import Dataset, Row, hookimpl
from cdsc_bench_plugins.datasets.cleaning import clean_text
from cdsc_bench_plugins.datasets.pinned_files import get_pinned_downloads

# The files resemble XML but are not well-formed. Other fields could leak the label.
REVIEW_PATTERN = re.compile(r"<title>(.*?)</title>.*?<review_text>(.*?)</review_text>", re.DOTALL)


class Amazon4(Dataset):
    """Amazon reviews of books, dvd, electronics and kitchen, 2,000 each."""

    name = "amazon4"
    citation = "Blitzer et al. 2007"
    downloads = get_pinned_downloads(
        "lorenzoritter/domainadaption",
        "f35a75418ea0ecf75dd85237bfcf68c224533747",
        "sorted_data_acl/",
    )
    layout = tuple(download.path for download in downloads)
    size = 8_000
    digest = "74fc656496c84706"

    def read(self, directory: Path) -> Iterator[Row]:
        for file in map(directory.joinpath, self.layout):
            domain = file.parent.name.removesuffix("_&_housewares")
            for title, text in REVIEW_PATTERN.findall(file.read_text("utf-8", errors="replace")):
                yield Row(clean_text(f"{title} {text}"), file.stem, domain)


@hookimpl
def register_datasets(register: Callable[[type[Dataset]], None]) -> None:
    register(Amazon4)
