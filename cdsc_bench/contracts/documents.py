"""The document collections that are passed to a method."""

from __future__ import annotations

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from cdsc_bench.numerics import Array, np
from cdsc_bench.system.paths import get_cache_directory

MAX_REGISTERED_INDEXES = 4

_registered_indexes: dict[str, TextIndex] = {}
"""The registered indexes by key, least recently registered first."""


@dataclass(frozen=True, eq=False)
class TextIndex:
    """The distinct texts of a corpus, without their labels or domains.

    Features are computed once for a whole index. Objects that a method can reach hold only the key
    from `register`, so that no attribute path leads from them to other texts.
    """

    texts: Sequence[str] = field(repr=False)
    digest: str | None = None
    """The digest of `texts`, or None if their features must not be cached on disk."""
    _key: str = field(default_factory=lambda: uuid.uuid4().hex, init=False, repr=False)

    def register(self) -> str:
        """Make the index available to `get_text_index` in this process, and return its key."""
        _registered_indexes.pop(self._key, None)
        _registered_indexes[self._key] = self
        for key in list(_registered_indexes)[:-MAX_REGISTERED_INDEXES]:
            _registered_indexes.pop(key, None)
        return self._key

    def get_cache_path(self, feature: str) -> Path | None:
        """Return the cache directory of `feature`, or None if the index has no digest."""
        return get_cache_directory() / f"features-{self.digest}" / feature if self.digest else None

    @cached_property
    def _index_by_text(self) -> dict[str, int]:
        return {text: index for index, text in enumerate(self.texts)}

    def find_indices(self, texts: Sequence[str]) -> list[int] | None:
        """Return the index of each of `texts`, or None if any of them is missing."""
        try:
            return [self._index_by_text[text] for text in texts]
        except KeyError:
            return None


def get_text_index(key: str | None) -> TextIndex | None:
    """Return the index registered under `key`, or None if this process has no such index."""
    return None if key is None else _registered_indexes.get(key)


@dataclass(frozen=True, eq=False)
class Documents:
    """Unlabelled texts, in an order that carries no information about their labels."""

    texts: list[str] = field(repr=False)
    """The text of each document."""
    text_index_key: str | None = field(default=None, repr=False, kw_only=True)
    """An opaque key to the cached features of these texts. It affects only speed."""

    def __len__(self) -> int:
        return len(self.texts)

    def take(self, rows: Sequence[int] | Array) -> Self:
        """Select a subset of the documents.

        Args:
            rows: Integer indices, or a boolean mask with one element per document.

        Returns:
            A collection of the same type, in the order of `rows`.

        Raises:
            IndexError: An index is out of range, or the mask has the wrong length.
        """
        return replace(self, texts=[self.texts[row] for row in np.arange(len(self))[rows]])


@dataclass(frozen=True, eq=False)
class LabelledDocuments(Documents):
    """Source documents, with their labels and domains."""

    labels: Array
    """For each document, the index of its label in `classes`."""
    domains: Array
    """For each document, the name of its domain."""
    classes: tuple[str, ...]
    """The class names, in the order of the columns that `predict_proba` returns."""

    def take(self, rows: Sequence[int] | Array) -> Self:
        """Select a subset with its labels and domains, as `Documents.take` does.

        Args:
            rows: Integer indices, or a boolean mask with one element per document.
        """
        return replace(super().take(rows), labels=self.labels[rows], domains=self.domains[rows])
