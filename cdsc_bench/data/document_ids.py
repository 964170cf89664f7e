"""Identify documents by their content, so that external predictions can be matched."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence

from cdsc_bench.data.corpus import Corpus
from cdsc_bench.numerics import Array, np


def compute_document_ids(corpus: Corpus, domains: Iterable[str]) -> Array:
    """Return an ID for each row of `corpus` that is in `domains`, and None for the other rows.

    An ID depends only on the document's domain and text. Further copies of a text in one domain
    get the suffixes `-2`, `-3` and so on.
    """
    label_index = corpus.label_index
    document_ids = np.full(len(label_index.label), None)
    for domain in set(domains):
        rows = label_index.get_row_indices([domain])
        texts = corpus.get_documents(rows).texts
        labels = [label_index.classes[label] for label in label_index.label[rows].tolist()]
        document_ids[rows] = _compute_ids("d", domain, texts, labels)
    return document_ids


def compute_unlabelled_ids(domain: str, texts: Sequence[str]) -> list[str]:
    """Return an ID for each of `texts`, which are unlabelled documents of `domain`."""
    return _compute_ids("u", domain, texts, [""] * len(texts))


def _compute_ids(
    prefix: str, domain: str, texts: Sequence[str], labels: Sequence[str]
) -> list[str]:
    """Return an ID per text. `prefix` prevents CSV readers from parsing it as a number."""
    ids = [prefix + _compute_hash(f"{domain}\n{text}") for text in texts]
    indices_by_id = defaultdict(list)
    for index, document_id in enumerate(ids):
        indices_by_id[document_id].append(index)
    for document_id, indices in indices_by_id.items():
        if len(indices) == 1:
            continue
        # A corpus sorts the copies of a text by label, which their suffixes must not reveal.
        sort_keys = [
            (_compute_hash(f"{document_id}\n{labels[index]}\n{copy_index}"), index)
            for copy_index, index in enumerate(indices)
        ]
        for copy_number, (_, index) in enumerate(sorted(sort_keys)[1:], start=2):
            ids[index] = f"{document_id}-{copy_number}"
    return ids


def _compute_hash(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=8).hexdigest()
