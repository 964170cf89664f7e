"""Encoders from a batch of word embeddings to one vector per document."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag, pad

from cdsc_bench_plugins.neural.word_models.ragged_batches import RaggedBatch


class ConvolutionalEncoder(nn.Module):
    """A convolution of width 3, followed by ReLU and max-over-time pooling.

    Args:
        embedding_size: Number of dimensions of a word embedding.
        filter_count: Number of filters, which is the output size.
    """

    def __init__(self, embedding_size: int, filter_count: int) -> None:
        super().__init__()
        self.kernel = nn.Linear(embedding_size, 3 * filter_count, bias=False)
        self.bias = nn.Parameter(torch.zeros(filter_count))

    def forward(self, batch: RaggedBatch) -> Tensor:
        # Three rows per distinct word: its contribution as the left, centre and right of a window.
        contributions = self.kernel(batch.embeddings).float().view(-1, len(self.bias))
        contributions = pad(contributions, (0, 0, 0, 1))
        padding_row = len(contributions) - 1
        is_first = batch.sentences.positions == 0
        rows = 3 * batch.token_rows
        left_rows = rows.roll(1).masked_fill(is_first, padding_row)
        right_rows = (rows + 2).masked_fill(is_first, padding_row).roll(-1)
        window_rows = torch.stack([left_rows, rows + 1, right_rows], dim=1)
        windows = embedding_bag(window_rows, contributions, mode="sum")
        return (batch.sentences.max(windows) + self.bias).relu()


class MemoryEncoder(nn.Module):
    """Hops of h_i = tanh(W m_i + b); a = softmax(h_i.q); q <- sum a_i m_i + linear(q).

    Args:
        embedding_size: Number of dimensions of a word embedding m_i, and the output size.
        hop_count: Number of hops. They use the same weights.
    """

    def __init__(self, embedding_size: int, hop_count: int) -> None:
        super().__init__()
        self.keys = nn.Linear(embedding_size, embedding_size)
        self.query_update = nn.Linear(embedding_size, embedding_size)
        self.query = nn.Parameter(torch.zeros(embedding_size))
        self.hop_count = hop_count

    def forward(self, batch: RaggedBatch) -> Tensor:
        documents = batch.sentences  # Each document is tokenized as one sentence.
        keys = self.keys(batch.embeddings).tanh()
        query = self.query.expand(len(documents.starts), -1)
        score_indices = documents.segment_ids * len(keys) + batch.token_rows
        for _ in range(self.hop_count):
            scores = (query @ keys.T).flatten().index_select(0, score_indices)
            attention_output = documents.sum(
                documents.softmax(scores), batch.embeddings, batch.token_rows
            )
            query = attention_output + self.query_update(query)
        return query


class PositionEmbeddings(nn.Module):
    """Learnt embeddings of a word's position in its sentence and a sentence's in its document."""

    def __init__(self, embedding_size: int, max_words: int, max_sentences: int) -> None:
        super().__init__()
        self.words = nn.Parameter(torch.zeros(max_words, embedding_size))
        self.sentences = nn.Parameter(torch.zeros(max_sentences, embedding_size))


class HierarchicalEncoder(nn.Module):
    """Attention over each sentence's words, then over the sentences.

    Each level computes h_i = tanh(W z_i + b); a = softmax(h_i.q); sum a_i z_i.

    Args:
        embedding_size: Number of dimensions of a word embedding, and the output size.
        key_size: Number of dimensions of h_i.
        positions: Position embeddings to add to z_i, if any.
    """

    def __init__(
        self, embedding_size: int, key_size: int, positions: PositionEmbeddings | None = None
    ) -> None:
        super().__init__()
        self.word_keys = nn.Linear(embedding_size, key_size)
        self.sentence_keys = nn.Linear(embedding_size, key_size)
        self.word_query = nn.Linear(key_size, 1, bias=False)
        self.sentence_query = nn.Linear(key_size, 1, bias=False)
        self.positions = positions

    def forward(self, batch: RaggedBatch) -> Tensor:
        return self._compute_attention(batch)[0]

    def find_most_attended_words(self, batch: RaggedBatch) -> Tensor:
        """Return, per document, the vocabulary index of the top word of the top sentence."""
        _, word_attention, sentence_attention = self._compute_attention(batch)
        top_sentences = batch.documents.argmax(sentence_attention)
        top_tokens = batch.sentences.argmax(word_attention)[top_sentences]
        return torch.from_numpy(batch.word_ids)[batch.token_rows[top_tokens].cpu()]

    def _compute_attention(self, batch: RaggedBatch) -> tuple[Tensor, Tensor, Tensor]:
        """Return the document vectors, and the attention weights of tokens and of sentences."""
        sentences, documents = batch.sentences, batch.documents
        keys = self.word_keys(batch.embeddings).float()
        if self.positions:
            position_keys = (self.positions.words @ self.word_keys.weight.T).float()
            keys = keys.index_select(0, batch.token_rows)
            keys.add_(position_keys.index_select(0, sentences.positions))
            word_scores = _compute_scores(keys, self.word_query)
        else:
            word_scores = _compute_scores(keys, self.word_query).index_select(0, batch.token_rows)
        word_attention = sentences.softmax(word_scores)
        sentence_vectors = sentences.sum(word_attention, batch.embeddings, batch.token_rows)
        if self.positions:
            sentence_vectors = (
                sentence_vectors
                + sentences.sum(word_attention, self.positions.words, sentences.positions)
                + self.positions.sentences.index_select(0, documents.positions)
            )
        sentence_keys = self.sentence_keys(sentence_vectors).float()
        sentence_attention = documents.softmax(_compute_scores(sentence_keys, self.sentence_query))
        document_vectors = documents.sum(sentence_attention, sentence_vectors)
        return document_vectors, word_attention, sentence_attention


def _compute_scores(keys: Tensor, query: nn.Linear) -> Tensor:
    """Return tanh(keys).q, plus a constant that softmax cancels. Sigmoid is faster than tanh."""
    return torch.mv((2 * keys).sigmoid_(), 2 * query.weight[0])
