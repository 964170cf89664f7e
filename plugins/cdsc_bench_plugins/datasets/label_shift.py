"""The review corpora with class-imbalanced copies of each domain, to evaluate label shift."""

import hashlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import ClassVar

from cdsc_bench import Dataset, Row, fetch_dataset, hookimpl
from cdsc_bench_plugins.datasets.amazon5 import Amazon5
from cdsc_bench_plugins.datasets.amazon_dev import AmazonDev

POSITIVE_PERCENTS = (85, 15)


class LabelShiftDataset(Dataset):
    """Adds to each domain, such as `dvd`, the subsets `dvd-85` and `dvd-15` (percent positive)."""

    base_dataset: ClassVar[str]

    def read(self, directory: Path) -> Iterator[Row]:
        corpus = fetch_dataset(self.base_dataset)
        for domain in corpus.label_index.domains:
            reviews = corpus.get_labelled_documents(corpus.label_index.get_row_indices([domain]))
            negative_texts, positive_texts = (
                reviews.take(reviews.labels == label).texts for label in (0, 1)
            )
            yield from _build_rows(negative_texts, positive_texts, domain)
            for percent in POSITIVE_PERCENTS:
                yield from _build_rows(
                    _sample_texts(negative_texts, len(positive_texts) * (100 - percent) // percent),
                    _sample_texts(positive_texts, len(negative_texts) * percent // (100 - percent)),
                    f"{domain}-{percent}",
                )


def _build_rows(negative_texts: list[str], positive_texts: list[str], domain: str) -> Iterator[Row]:
    yield from (Row(text, "negative", domain) for text in negative_texts)
    yield from (Row(text, "positive", domain) for text in positive_texts)


def _sample_texts(texts: list[str], max_count: int) -> list[str]:
    # The hash must differ from the one that orders a corpus, or the minority class would be
    # concentrated in the first rows of the domain.
    return sorted(texts, key=lambda text: hashlib.blake2s(text.encode()).digest())[:max_count]


class Amazon5Shift(LabelShiftDataset):
    """amazon5, with copies of each domain that are 85% and 15% positive."""

    name = "amazon5-shift"
    base_dataset = Amazon5.name
    citation = Amazon5.citation
    digest = "8dc8996b19e10c88"


class AmazonDevShift(LabelShiftDataset):
    """amazon-dev, with copies of each domain that are 85% and 15% positive."""

    name = "amazon-dev-shift"
    base_dataset = AmazonDev.name
    citation = AmazonDev.citation
    digest = "3c168a4285d7481e"


@hookimpl
def register_datasets(register: Callable[[type[Dataset]], None]) -> None:
    register(Amazon5Shift)
    register(AmazonDevShift)
