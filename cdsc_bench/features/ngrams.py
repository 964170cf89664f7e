"""Word n-gram counts. A corpus is counted once, and each task slices the count matrix."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from itertools import chain, count

from cdsc_bench.contracts.documents import Documents, TextIndex, get_text_index
from cdsc_bench.contracts.model_state import encode_terms
from cdsc_bench.features.array_cache import join_lines, load_or_build_arrays, split_lines
from cdsc_bench.features.costs import HASH_BYTES, charge_items, exclude_time, measure_build
from cdsc_bench.features.memory_cache import get_or_build_arrays
from cdsc_bench.features.tokenizer import split_words
from cdsc_bench.identity.code_digest import compute_cache_key
from cdsc_bench.numerics import Array, Sparse, np, scipy
from cdsc_bench.system.hashing import compute_digest


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The n-grams of some documents, in alphabetical order.

    The result is that of scikit-learn's `CountVectorizer` fitted on those documents alone, with
    `split_words` as its tokenizer.
    """

    _text_index_key: str | None
    """The key of the `TextIndex` whose count matrix `_columns` refers to, if there is one."""
    _columns: Array
    _word_ids: Array
    """The rows of `_NgramCounts.word_ids` for `_columns`."""
    _words: Array
    """The words in `_word_ids` and no others, in alphabetical order, joined by `join_lines`."""

    @classmethod
    def fit(
        cls, *documents: Documents, longest: int = 2, min_count: int = 1, limit: int | None = None
    ) -> Vocabulary:
        """Build the vocabulary of lowercased word n-grams.

        Args:
            *documents: One or more collections, which are counted together.
            longest: The maximum number of words in an n-gram.
            min_count: The minimum total number of occurrences of an n-gram.
            limit: The maximum number of n-grams. The most frequent are kept, and ties are broken
                alphabetically.

        Returns:
            The vocabulary.
        """
        texts = [text for group in documents for text in group.texts]
        counts, rows = _get_counts(texts, documents[0].text_index_key, longest)
        arrays = counts.compute_once(
            ("vocabulary", rows, min_count, limit),
            lambda: counts.select_ngrams(rows, min_count, limit),
        )
        return cls(counts.text_index_key, *arrays)

    @classmethod
    def from_terms(cls, terms: Sequence[str]) -> Vocabulary:
        """Rebuild a vocabulary, as in `Method.load_state`.

        Args:
            terms: The `terms` of a fitted vocabulary.

        Returns:
            A vocabulary that transforms documents as that one does.
        """
        words, word_ids = encode_terms(terms)
        return cls(None, np.arange(len(terms)), word_ids, join_lines(words))

    def __len__(self) -> int:
        return len(self._columns)

    @cached_property
    def terms(self) -> list[str]:
        """The n-gram of each column."""
        return _decode_terms(self._word_ids, self._words)

    def transform(self, documents: Documents, *, binary: bool = False) -> Sparse:
        """Count the vocabulary's n-grams in each document.

        Args:
            documents: The documents. N-grams outside the vocabulary are ignored.
            binary: Whether to replace each nonzero count with 1.

        Returns:
            A float CSR array of shape `(len(documents), len(self))`.
        """
        counts, rows = _get_counts(documents.texts, self._text_index_key, self._word_ids.shape[1])
        data, indices, indptr = counts.compute_once(
            ("matrix", rows, self._columns), lambda: self._select_counts(counts, rows)
        )
        return scipy.sparse.csr_array(
            (np.ones(len(data)) if binary else data.astype(float), indices.copy(), indptr.copy()),
            shape=(len(documents), len(self)),
        )

    def _select_counts(self, counts: _NgramCounts, rows: Array) -> tuple[Array, Array, Array]:
        """Return the CSR arrays of `rows`, with the columns of this vocabulary."""
        if counts.text_index_key is not None:
            matrix = counts.matrix[rows][:, self._columns]
            return matrix.data, matrix.indices, matrix.indptr
        column_by_term = {term: column for column, term in enumerate(self.terms)}
        document_terms = _decode_terms(counts.word_ids, counts.words)
        columns = np.array([column_by_term.get(term, -1) for term in document_terms], int)
        matrix = counts.matrix[:, columns >= 0]
        return matrix.data, columns[columns >= 0][matrix.indices], matrix.indptr


@dataclass(frozen=True, eq=False)
class _NgramCounts:
    """The count of every n-gram in each text of a collection."""

    text_index_key: str | None
    """None if the texts belong to no registered `TextIndex`."""
    matrix: Sparse
    words: Array
    word_ids: Array
    """For each column, the 1-based indices of its words in `words`, padded with zeros."""
    build_seconds: float
    digest: str | None
    """Identifies the counts in every process. None if they are not cached."""

    def compute_once(
        self, inputs: tuple[str | int | Array | None, ...], build: Callable[[], tuple[Array, ...]]
    ) -> tuple[Array, ...]:
        """Return `build()`, which the other methods and seeds of a task are likely to need too."""
        if self.digest is None:
            return build()
        return get_or_build_arrays((self.digest, *inputs), build)

    def select_ngrams(
        self, rows: Array, min_count: int, limit: int | None
    ) -> tuple[Array, Array, Array]:
        """Return the columns, the word ids and the words of the frequent n-grams of `rows`."""
        matrix = self.matrix[rows]
        totals = np.bincount(matrix.indices, matrix.data, matrix.shape[1])
        columns = np.flatnonzero(totals >= max(min_count, 1))
        if limit is not None:
            columns = np.sort(columns[np.argsort(-totals[columns], kind="stable")[:limit]])
        word_ids = self.word_ids.take(columns, axis=0)
        return columns, word_ids, self._select_words(word_ids)

    @cached_property
    def _word_byte_counts(self) -> Array:
        return np.diff(np.flatnonzero(self.words == ord("\n")), prepend=-1)

    def _select_words(self, word_ids: Array) -> Array:
        """Return a copy of `words` that holds only the words that `word_ids` refers to."""
        is_used = np.zeros(len(self._word_byte_counts) + 1, bool)
        is_used[word_ids.ravel()] = True
        selected_bytes: Array = self.words[np.repeat(is_used[1:], self._word_byte_counts)]
        return selected_bytes


def _decode_terms(word_ids: Array, words: Array) -> list[str]:
    """Return the n-gram of each row of `word_ids`. `words` holds exactly the words that it uses."""
    used_ids = np.unique(word_ids[word_ids > 0]).tolist()
    word_by_id = dict(zip(used_ids, split_lines(words), strict=True))
    return [
        " ".join([word_by_id[word_id] for word_id in ngram if word_id])
        for ngram in word_ids.tolist()
    ]


def _get_counts(
    texts: Sequence[str], text_index_key: str | None, longest: int
) -> tuple[_NgramCounts, Array]:
    """Return counts that cover `texts`, cached if possible, and the row index of each text."""
    text_index = get_text_index(text_index_key)
    if text_index is None or (rows := text_index.find_indices(texts)) is None:
        return _assemble_counts(_count_ngrams(texts, longest)), np.arange(len(texts))
    with exclude_time():
        counts = _load_cached_counts(text_index, text_index_key, longest)
    # The counts of a text index are one item, so any constant serves as its key.
    charge_items(_compute_digest(text_index, longest), {bytes(HASH_BYTES): counts.build_seconds})
    return counts, np.array(rows, int)


def _compute_digest(text_index: TextIndex, longest: int) -> str:
    return compute_digest("ngrams", text_index.digest, longest)


@lru_cache(maxsize=4)
def _load_cached_counts(
    text_index: TextIndex, text_index_key: str | None, longest: int
) -> _NgramCounts:
    def build_arrays() -> dict[str, Array]:
        arrays, seconds = measure_build(lambda: _count_ngrams(text_index.texts, longest))
        return {**arrays, "seconds": np.array([seconds])}

    directory = text_index.get_cache_path(f"ngram-counts-{longest}-{_get_cache_key()}")
    arrays = load_or_build_arrays(directory, build_arrays)
    digest = _compute_digest(text_index, longest) if text_index.digest else None
    return _assemble_counts(arrays, text_index_key, float(arrays["seconds"][0]), digest)


def _assemble_counts(
    arrays: dict[str, Array],
    text_index_key: str | None = None,
    build_seconds: float = 0,
    digest: str | None = None,
) -> _NgramCounts:
    matrix = scipy.sparse.csr_array(
        (arrays["data"], arrays["indices"], arrays["indptr"]),
        shape=(len(arrays["indptr"]) - 1, len(arrays["word_ids"])),
    )
    return _NgramCounts(
        text_index_key, matrix, arrays["words"], arrays["word_ids"], build_seconds, digest
    )


@cache
def _get_cache_key() -> str:
    return compute_cache_key(_NgramCounts)


def _count_ngrams(texts: Sequence[str], longest: int) -> dict[str, Array]:
    # Map words to integer ids in one pass. N-grams are then built with array operations.
    id_by_word: dict[str, int] = defaultdict(count(1).__next__)
    encoded_texts = (
        chain(map(id_by_word.__getitem__, split_words(text.lower())), [0]) for text in texts
    )
    tokens = np.fromiter(chain.from_iterable(encoded_texts), np.int32)  # 0 terminates a text.
    words = sorted(id_by_word)
    sorted_ids = np.zeros(len(words) + 1, np.int32)
    sorted_ids[[id_by_word[word] for word in words]] = np.arange(1, len(sorted_ids))
    tokens = sorted_ids[tokens]

    # Build each n-gram from the id of its (n-1)-gram prefix and the id of its last word.
    starts = np.flatnonzero(tokens)
    ngram_ids = tokens[starts].astype(np.int64) - 1
    word_ids = np.zeros((len(words), longest), np.int32)
    word_ids[:, 0] = np.arange(1, len(sorted_ids))
    token_rows = np.cumsum(tokens == 0, dtype=np.int32)
    rows, columns, word_id_blocks = [token_rows[starts]], [ngram_ids], [word_ids]
    for offset in range(1, longest):
        has_next_word = tokens[starts + offset] > 0
        starts = starts[has_next_word]
        pairs, ngram_ids = np.unique(
            ngram_ids[has_next_word] * len(sorted_ids) + tokens[starts + offset],
            return_inverse=True,
        )
        word_ids = word_ids[pairs // len(sorted_ids)]
        word_ids[:, offset] = pairs % len(sorted_ids)
        rows.append(token_rows[starts])
        columns.append(ngram_ids + sum(map(len, word_id_blocks)))
        word_id_blocks.append(word_ids)

    word_ids = np.concatenate(word_id_blocks)
    sort_order = np.lexsort(word_ids.T[::-1])
    column = np.argsort(sort_order).astype(np.int32)[np.concatenate(columns)]
    matrix = scipy.sparse.csr_array(
        (np.ones(len(column), np.int32), (np.concatenate(rows), column)),
        shape=(len(texts), len(word_ids)),
    )
    return {
        "data": matrix.data,
        "indices": matrix.indices,
        "indptr": matrix.indptr,
        "words": join_lines(words),
        "word_ids": word_ids[sort_order],
    }
