"""The 20 Newsgroups corpus."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

from cdsc_bench import Dataset, Download, Row, hookimpl

GROUP_NAME_PATTERN = re.compile(
    r"\b(?:alt|comp|misc|rec|sci|soc|talk)(?:\.[a-z][\w-]*)+", re.IGNORECASE
)


class Newsgroups(Dataset):
    """Posts to 20 newsgroups. A group is a domain, and its top category is the label.

    A document is the body of a post. The header and any name of a newsgroup would leak the
    label, so they are removed; quotations and signatures stay.
    """

    name = "newsgroups"
    citation = "Lang 1995, in Rennie's by-date version"
    downloads = (
        Download(
            "https://ndownloader.figshare.com/files/5975967",
            "8f1b2514ca22a5ade8fbb9cfa5727df95fa587f4c87b786e15c759fa66d95610",
            "20news-bydate.tar.gz",
            archive=True,
        ),
    )
    layout = ("20news-bydate-train/*/[0-9]*", "20news-bydate-test/*/[0-9]*")
    size = 18_846
    digest = "4c46cac7bbf19d56"

    def read(self, directory: Path) -> Iterator[Row]:
        for pattern in self.layout:
            for file in directory.glob(pattern):
                group = file.parent.name
                body = file.read_text("latin-1").partition("\n\n")[2]
                yield Row(GROUP_NAME_PATTERN.sub(" ", body), group.partition(".")[0], group)


@hookimpl
def register_datasets(register: Callable[[type[Dataset]], None]) -> None:
    register(Newsgroups)
