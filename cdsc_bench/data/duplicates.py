"""Detect texts that differ only in case, white space or punctuation."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable


class _DeletionTable(dict[int, int | None]):
    """A lazily filled `str.translate` table that deletes white space and punctuation."""

    def __missing__(self, code_point: int) -> int | None:
        character = chr(code_point)
        category = unicodedata.category(character)
        # Cf is the category of invisible characters, such as the zero-width space.
        is_deleted = character.isspace() or category.startswith("P") or category == "Cf"
        self[code_point] = None if is_deleted else code_point
        return self[code_point]


_DELETION_TABLE = _DeletionTable()


def normalize_text(text: str) -> str:
    """Return `text` case-folded and decomposed, without white space and punctuation."""
    return unicodedata.normalize("NFD", text).casefold().translate(_DELETION_TABLE)


def find_group_ids(texts: Iterable[str]) -> list[int]:
    """Return, for each of `texts`, the index of the first with the same normalized form."""
    first_indices: dict[str, int] = {}
    return [
        first_indices.setdefault(normalize_text(text), index) for index, text in enumerate(texts)
    ]
