"""The six-domain review corpus, which has unlabelled pools."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path

from cdsc_bench import Dataset, Download, Row, hookimpl
from cdsc_bench_plugins.datasets.cleaning import clean_text


class Reviews6(Dataset):
    """Reviews of airlines, restaurants and four Amazon domains, 2,000 each, with unlabelled pools.

    The labelled rows are the upstream `test` split. `train` and `validation` are excluded, because
    they repeat it in every domain but restaurant.
    """

    name = "reviews6"
    citation = "Blitzer et al. 2007 and others, as prepared by Calderon et al. 2022"
    downloads = (
        Download(
            "https://raw.githubusercontent.com/nitaytech/DoCoGen/"
            "f53aaf9197e8a20ff511e82b3ccd499ede1d55bd/data/paper_data.zip",
            "791997265d0d95c2ec532bee38966adc3a225d96d12efa934db00db312525bc8",
            "paper_data.zip",
            archive=True,
        ),
    )
    layout = ("reviews.json",)
    size = 12_000
    digest = "503f56231b489162"

    def read(self, directory: Path) -> Iterator[Row]:
        columns = json.loads((directory / self.layout[0]).read_bytes())
        records = zip(*(columns[key] for key in ("text", "label", "domain", "split")), strict=True)
        for text, label, domain, split in records:
            if split == "test":
                yield Row(clean_text(text), label, domain)
            elif split == "unlabeled":
                yield Row(clean_text(text), None, domain)


@hookimpl
def register_datasets(register: Callable[[type[Dataset]], None]) -> None:
    register(Reviews6)
