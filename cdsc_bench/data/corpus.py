"""A dataset's rows in canonical form."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import ClassVar

from cdsc_bench.contracts.dataset import Row
from cdsc_bench.contracts.documents import Documents, LabelledDocuments, TextIndex
from cdsc_bench.data.duplicates import find_group_ids
from cdsc_bench.features.array_cache import join_lines, split_lines
from cdsc_bench.numerics import Array, np
from cdsc_bench.system.hashing import compute_digest


@dataclass(frozen=True, eq=False)
class LabelIndex:
    """A corpus without its texts: everything needed to score and compare predictions."""

    digest: str
    classes: tuple[str, ...]
    domains: tuple[str, ...]
    label: Array
    """For each row, the index of its label in `classes`."""
    domain: Array
    """For each row, the index of its domain in `domains`."""
    text: Array
    """For each row, the id of its text. Duplicate texts have the same id."""
    text_group: Array | None = None
    """For each row, the lowest id among the texts that differ from its text only in case, white
    space or punctuation. None if a stored label index does not record this."""

    def get_group_ids(self, rows: Array) -> Array:
        """Return an ID for each of `rows`, equal for those that count as the same text."""
        group_ids: Array = (self.text if self.text_group is None else self.text_group)[rows]
        return group_ids

    def get_row_indices(self, domains: Sequence[str]) -> Array:
        """Return the indices of the rows that belong to any of `domains`."""
        return np.flatnonzero(np.isin(self.domains, domains)[self.domain])


@dataclass(frozen=True, eq=False)
class Corpus:
    """Rows ordered by a hash of their text, so that the order carries no label information."""

    behavior_version: ClassVar[int] = 1
    """Increment when `encode_rows` returns different arrays, to invalidate cached corpora."""

    label_index: LabelIndex
    text_index: TextIndex
    unlabelled: dict[str, Array] = field(default_factory=dict)
    """For each domain that has an unlabelled pool, the ids of the pool's texts."""

    def get_documents(self, rows: Array) -> Documents:
        """Return the documents at the indices `rows`, without their labels."""
        return self.get_documents_by_text_id(self.label_index.text[rows])

    def get_documents_by_text_id(self, text_ids: Array) -> Documents:
        """Return a document for each of `text_ids`."""
        texts = [self.text_index.texts[text_id] for text_id in text_ids.tolist()]
        return Documents(texts, text_index_key=self.text_index.register())

    def get_labelled_documents(self, rows: Array) -> LabelledDocuments:
        """Return the documents at `rows`, with labels that index only the classes among them."""
        classes, labels = np.unique(self.label_index.label[rows], return_inverse=True)
        return LabelledDocuments(
            self.get_documents(rows).texts,
            labels,
            domains=np.array(self.label_index.domains)[self.label_index.domain[rows]],
            classes=tuple(self.label_index.classes[index] for index in classes),
            text_index_key=self.text_index.register(),
        )


def normalize_whitespace(text: object) -> str:
    """Return `text` stripped, with each run of white space replaced by one space."""
    return " ".join(str(text).split())


def encode_rows(rows: Iterable[Row]) -> dict[str, Array]:
    """Encode `rows` as arrays, with normalized white space, in an order set by their content."""
    labelled_rows: list[tuple[str, str, str, str]] = []
    unlabelled_rows: list[tuple[str, str, str, str]] = []
    for raw_text, label, domain in rows:
        text = normalize_whitespace(raw_text)
        text_hash = hashlib.sha256(text.encode()).hexdigest()
        row = text_hash, normalize_whitespace(domain), normalize_whitespace(label), text
        if label is None:
            unlabelled_rows.append(row)
        else:
            labelled_rows.append(row)
    labelled_rows.sort()
    unlabelled_rows.sort()
    distinct_texts = dict.fromkeys(text for *_, text in labelled_rows + unlabelled_rows)
    id_by_text = {text: text_id for text_id, text in enumerate(distinct_texts)}
    domains, domain_ids = np.unique([row[1] for row in labelled_rows], return_inverse=True)
    classes, labels = np.unique([row[2] for row in labelled_rows], return_inverse=True)
    pool_domains, pool_domain_ids = np.unique(
        [row[1] for row in unlabelled_rows], return_inverse=True
    )
    rows_digest = compute_digest(
        [*(row[:3] for row in labelled_rows), *(row[:2] for row in unlabelled_rows)]
    )
    text_ids = np.array([id_by_text[text] for *_, text in labelled_rows], int)
    group_ids = find_group_ids(islice(id_by_text, int(text_ids.max(initial=-1)) + 1))
    return {
        "digests": join_lines([rows_digest, compute_digest(list(id_by_text))]),
        "classes": join_lines(classes),
        "domains": join_lines(domains),
        "texts": join_lines(id_by_text),
        "label": labels,
        "domain": domain_ids,
        "text": text_ids,
        "text_group": np.array(group_ids, int)[text_ids],
        "unlabelled_domains": join_lines(pool_domains),
        "unlabelled_domain": pool_domain_ids,
        "unlabelled_text": np.array([id_by_text[text] for *_, text in unlabelled_rows], int),
    }


def build_corpus(arrays: dict[str, Array]) -> Corpus:
    """Build a corpus from the result of `encode_rows`."""
    rows_digest, texts_digest = split_lines(arrays["digests"])
    label_index = LabelIndex(
        rows_digest,
        tuple(split_lines(arrays["classes"])),
        tuple(split_lines(arrays["domains"])),
        arrays["label"],
        arrays["domain"],
        arrays["text"],
        arrays["text_group"],
    )
    unlabelled_ids = {
        domain: arrays["unlabelled_text"][arrays["unlabelled_domain"] == index]
        for index, domain in enumerate(split_lines(arrays["unlabelled_domains"]))
    }
    return Corpus(
        label_index, TextIndex(split_lines(arrays["texts"]), texts_digest), unlabelled_ids
    )
