"""Tokenized documents in ragged layout: concatenated, with offsets instead of padding.

A batch holds one embedding per distinct word. Computations that depend only on the word, which are
most of the cost, therefore run once per distinct word rather than once per token.
"""

from __future__ import annotations

import html
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain, count
from typing import Self

import numpy as np
import scipy
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from cdsc_bench import split_words
from cdsc_bench.numerics import Array, Sparse

TERMINATORS = ".!?\u3002\uff01\uff1f\u0964"
"""Includes the Chinese and Japanese full-width forms, and the Devanagari danda."""
SENTENCE_PATTERN = re.compile(rf"\w[^{TERMINATORS}]*[{TERMINATORS}]?")
CONTRACTIONS = {"\u2019": "'", "can't": "can not", "won't": "will not", "n't": " not"}
MAX_MODE = 2
"""The code of `mode="max"` in `torch.embedding_bag`, which also returns the maxima's rows."""


@dataclass(frozen=True)
class TokenizedTexts:
    """Documents split into sentences and words. An empty one is given the single word ""."""

    vocabulary: list[str]
    embeddings: Array
    """One row per vocabulary word."""
    word_ids: Array
    """The vocabulary index of every token, concatenated over all documents."""
    sentence_offsets: Array
    """The start of each sentence in `word_ids`, followed by the end of the last."""
    document_offsets: Array
    """The index of each document's first sentence, followed by the number of sentences."""

    @classmethod
    def from_texts(
        cls,
        texts: Sequence[str],
        embed_words: Callable[[list[str]], Array],
        max_words: int,
        max_sentences: int | None = None,
    ) -> Self:
        """Tokenize and truncate texts, and look up their embeddings.

        Args:
            texts: The raw texts.
            embed_words: Maps a list of words to their embeddings.
            max_words: Maximum number of words per sentence.
            max_sentences: Maximum number of sentences per text. If `None`, each text is treated
                as one sentence.

        Returns:
            The tokenized texts, in order.
        """
        ids_by_word: dict[str, int] = defaultdict(count().__next__)
        documents = [
            [
                list(map(ids_by_word.__getitem__, words))
                for words in _tokenize_text(text, max_words, max_sentences)
            ]
            for text in texts
        ]
        sentences = list(chain.from_iterable(documents))
        vocabulary = list(ids_by_word)
        return cls(
            vocabulary=vocabulary,
            embeddings=embed_words(vocabulary),
            word_ids=np.fromiter(chain.from_iterable(sentences), np.int64),
            sentence_offsets=np.cumsum([0, *map(len, sentences)]),
            document_offsets=np.cumsum([0, *map(len, documents)]),
        )

    @property
    def document_count(self) -> int:
        return len(self.document_offsets) - 1

    @property
    def embedding_size(self) -> int:
        return int(self.embeddings.shape[1])

    def build_binary_features(self) -> Sparse:
        """Return the binary bag-of-words matrix, of shape (documents, vocabulary)."""
        row_offsets = self.sentence_offsets[self.document_offsets]
        ones = np.ones(len(self.word_ids))
        counts = scipy.sparse.csr_array((ones, self.word_ids, row_offsets), copy=True)
        return (counts > 0).astype(float)

    def build_batch(self, rows: Array, device: torch.device) -> RaggedBatch:
        """Return the documents with the indices `rows` as a batch on `device`."""
        sentence_indices, documents = Segments.select(self.document_offsets, rows, device)
        token_indices, sentences = Segments.select(self.sentence_offsets, sentence_indices, device)
        word_ids, token_rows = np.unique(self.word_ids[token_indices], return_inverse=True)
        return RaggedBatch(
            word_ids=word_ids,
            embeddings=torch.from_numpy(self.embeddings[word_ids]).to(device),
            token_rows=torch.from_numpy(token_rows).to(device),
            sentences=sentences,
            documents=documents,
        )


@dataclass(frozen=True)
class RaggedBatch:
    """A batch of documents without padding."""

    word_ids: Array
    """The vocabulary indices of the batch's distinct words."""
    embeddings: Tensor
    """One row per element of `word_ids`."""
    token_rows: Tensor
    """The row of `embeddings` for every token."""
    sentences: Segments
    """Groups the tokens into sentences."""
    documents: Segments
    """Groups the sentences into documents."""


@dataclass(frozen=True)
class Segments:
    """A partition of consecutive elements into non-empty segments, with per-segment reductions."""

    starts: Tensor
    """The index of each segment's first element."""
    segment_ids: Tensor
    """The segment index of each element."""
    positions: Tensor
    """The index of each element within its segment."""

    @classmethod
    def select(cls, offsets: Array, indices: Array, device: torch.device) -> tuple[Array, Self]:
        """Select some segments of a ragged array.

        Args:
            offsets: The start of each segment in the array, followed by the end of the last.
            indices: The segments to select.
            device: The device of the returned tensors.

        Returns:
            The array indices of the selected elements, and their partition.
        """
        sizes = offsets[indices + 1] - offsets[indices]
        starts = sizes.cumsum() - sizes
        segment_ids = np.arange(len(sizes)).repeat(sizes)
        positions = np.arange(len(segment_ids)) - starts[segment_ids]
        tensors = (torch.from_numpy(array).to(device) for array in (starts, segment_ids, positions))
        return offsets[indices][segment_ids] + positions, cls(*tensors)

    def softmax(self, scores: Tensor) -> Tensor:
        """Return the softmax of per-element `scores` within each segment."""
        scores = scores.float()
        zeros = scores.new_zeros(len(self.starts))
        maxima = zeros.scatter_reduce(
            0, self.segment_ids, scores.detach(), "amax", include_self=False
        )
        exponentials = (scores - maxima[self.segment_ids]).exp()
        totals = zeros.index_add(0, self.segment_ids, exponentials)
        return exponentials / totals.index_select(0, self.segment_ids)

    def sum(self, weights: Tensor, table: Tensor, rows: Tensor | None = None) -> Tensor:
        """Compute the weighted sum of each segment's vectors.

        Args:
            weights: A weight for each element.
            table: The vectors.
            rows: The row of `table` for each element. By default, element i has row i.

        Returns:
            One vector per segment.
        """
        if rows is None:
            rows = torch.arange(len(table), device=table.device)
        return embedding_bag(
            rows, table.float(), self.starts, mode="sum", per_sample_weights=weights
        )

    def max(self, vectors: Tensor) -> Tensor:
        """Return the element-wise maximum of each segment's `vectors`."""
        rows = torch.arange(len(vectors), device=vectors.device)
        # The gradient of `embedding_bag` in this mode has no deterministic CUDA kernel.
        *_, max_rows = torch.embedding_bag(vectors.detach(), rows, self.starts, mode=MAX_MODE)
        return vectors.gather(0, max_rows)

    def argmax(self, scores: Tensor) -> Tensor:
        """Return the index into `scores` of each segment's first maximum."""
        order = scores.argsort(descending=True, stable=True)
        return order[self.segment_ids[order].argsort(stable=True)][self.starts]


def _tokenize_text(text: str, max_words: int, max_sentences: int | None) -> list[list[str]]:
    """Return the lower-case words of each sentence, with contracted negations expanded."""
    text = html.unescape(text).lower()
    for contraction, expansion in CONTRACTIONS.items():
        text = text.replace(contraction, expansion)
    sentences = SENTENCE_PATTERN.findall(text)[:max_sentences] if max_sentences else [text]
    return [
        split_words(sentence, 1, f",{TERMINATORS}")[:max_words] or [""]
        for sentence in sentences or [""]
    ]
