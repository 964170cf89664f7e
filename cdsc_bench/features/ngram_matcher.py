"""Find the n-grams of a fixed vocabulary in new texts, without building a string for each."""

from __future__ import annotations

from collections.abc import Sequence

from cdsc_bench.features.tokenizer import split_segments, split_words
from cdsc_bench.numerics import Array, np

MAX_CACHED_SEGMENTS = 200_000
MAX_CACHED_SEGMENT_BYTES = 32
WORD_ID_BYTES = 4
COLUMN_BITS = 32
TEXT_END_ID = -1
UNKNOWN_WORD_ID = 0


class NgramMatcher:
    """A trie of n-grams. Each level is a sorted array, which a whole batch searches at once.

    Args:
        words: The words of the n-grams.
        word_ids: For each n-gram, the 1-based indices of its words in `words`, padded with zeros.
    """

    def __init__(self, words: Sequence[str], word_ids: Array) -> None:
        self._segment_encoder = _SegmentEncoder(words)
        self._radix = len(words) + 1
        self._level_keys: list[Array] = []
        """For each level after the first, its nodes as `parent node * radix + word id`."""
        self._level_columns: list[Array] = []
        """For each level, the n-gram that ends at each node, or -1. Level 0 is by word id."""
        lengths = np.count_nonzero(word_ids, axis=1)
        columns, nodes = np.arange(len(word_ids)), word_ids[:, 0].astype(np.int64)
        node_count = self._radix
        for depth in range(lengths.max(initial=1)):
            if depth:
                keys = nodes * self._radix + word_ids[columns, depth]
                keys, nodes = np.unique(keys, return_inverse=True)
                self._level_keys.append(keys)
                node_count = len(keys)
            is_complete = lengths[columns] == depth + 1
            node_columns = np.full(node_count, -1)
            node_columns[nodes[is_complete]] = columns[is_complete]
            self._level_columns.append(node_columns)
            columns, nodes = columns[~is_complete], nodes[~is_complete]

    def count_ngrams(self, texts: Sequence[str]) -> tuple[Array, Array, Array]:
        """Count the n-grams in `texts`, as `Vocabulary.transform` does.

        Returns:
            The row, the column and the value of each nonzero count, sorted by row and column.
        """
        tokens = self._encode_texts(texts)
        is_text_end = tokens == TEXT_END_ID
        token_rows = np.cumsum(is_text_end)
        tokens = np.where(is_text_end, UNKNOWN_WORD_ID, tokens)
        starts = np.flatnonzero(tokens)
        nodes = tokens[starts].astype(np.int64)
        cell_blocks = []
        for depth, node_columns in enumerate(self._level_columns):
            if depth:
                level_keys = self._level_keys[depth - 1]
                keys = nodes * self._radix + tokens[starts + depth]
                nodes = np.searchsorted(level_keys, keys).clip(max=len(level_keys) - 1)
                matches = np.flatnonzero(level_keys[nodes] == keys)
                starts, nodes = starts[matches], nodes[matches]
            columns = node_columns[nodes]
            cell_blocks.append((token_rows[starts] << COLUMN_BITS | columns)[columns >= 0])
        cells, counts = np.unique(np.concatenate(cell_blocks), return_counts=True)
        return cells >> COLUMN_BITS, cells & (2**COLUMN_BITS - 1), counts

    def _encode_texts(self, texts: Sequence[str]) -> Array:
        """Return the word ids of all `texts`, with `TEXT_END_ID` after each text."""
        encode_segment = self._segment_encoder.__getitem__
        encoded_texts = [
            b"".join(map(encode_segment, split_segments(text.lower()))) for text in texts
        ]
        content = _pack_word_id(TEXT_END_ID).join([*encoded_texts, b""])
        return np.frombuffer(content, f"<i{WORD_ID_BYTES}")


class _SegmentEncoder(dict[bytes, bytes]):
    """A bounded cache from each result of `split_segments` to the packed ids of its words."""

    def __init__(self, words: Sequence[str]) -> None:
        self._packed_ids = {word: _pack_word_id(word_id) for word_id, word in enumerate(words, 1)}
        self._packed_unknown_id = _pack_word_id(UNKNOWN_WORD_ID)

    def __missing__(self, segment: bytes) -> bytes:
        words = split_words(segment.decode())
        packed_ids = b"".join(
            [self._packed_ids.get(word, self._packed_unknown_id) for word in words]
        )
        if len(segment) <= MAX_CACHED_SEGMENT_BYTES and len(self) < MAX_CACHED_SEGMENTS:
            self[segment] = packed_ids
        return packed_ids


def _pack_word_id(word_id: int) -> bytes:
    return word_id.to_bytes(WORD_ID_BYTES, "little", signed=True)
