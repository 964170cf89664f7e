"""A fine-tunable word embedding table that feeds one or two encoders."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from cdsc_bench.numerics import Array
from cdsc_bench_plugins.neural.word_models.ragged_batches import RaggedBatch, TokenizedTexts
from cdsc_bench_plugins.neural.word_models.trainer import BatchLoader


class TunableEmbedding(nn.Module):
    """Adds learnt offsets to pretrained embeddings, and concatenates the encoders' outputs.

    A word without an offset keeps its pretrained embedding, also if it is unseen in training.

    Args:
        encoders: The first gets the full text. Any other gets it with the pivots masked.
        embedding_size: Number of dimensions of an embedding.
        tuned_words: The words that have an offset.
        offset_scale: Multiplies the offsets, and so their effective learning rate.
        pivots: The words to mask.
    """

    def __init__(
        self,
        encoders: Sequence[nn.Module],
        embedding_size: int,
        tuned_words: Sequence[str],
        offset_scale: float,
        pivots: frozenset[str],
    ) -> None:
        super().__init__()
        self.encoders = nn.ModuleList(encoders)
        self.offset_scale = offset_scale
        self.pivots = pivots
        self.offset_indices = {word: index for index, word in enumerate(tuned_words)}
        self.offsets = nn.Parameter(torch.zeros(len(tuned_words), embedding_size))

    def build_loader(self, texts: TokenizedTexts) -> BatchLoader:
        """Return a loader of `texts` that provides one batch per encoder, as `forward` expects."""
        offset_indices = np.array([self.offset_indices.get(word, -1) for word in texts.vocabulary])
        is_unmasked = np.array([word not in self.pivots for word in texts.vocabulary])

        def load_batch(rows: Array) -> list[RaggedBatch]:
            batch = texts.build_batch(rows, self.offsets.device)
            batch_offset_indices = offset_indices[batch.word_ids]
            tuned_rows = np.flatnonzero(batch_offset_indices >= 0)
            offsets = self.offsets.index_select(
                0, self._to_tensor(batch_offset_indices[tuned_rows])
            )
            embeddings = batch.embeddings.index_add(
                0, self._to_tensor(tuned_rows), self.offset_scale * offsets
            )
            mask = self._to_tensor(is_unmasked[batch.word_ids, None])
            tables = [embeddings, *(embeddings * mask for _ in range(1, len(self.encoders)))]
            return [replace(batch, embeddings=table) for table in tables]

        return BatchLoader(texts.document_count, load_batch)

    def forward(self, batches: list[RaggedBatch]) -> Tensor:
        outputs = [encoder(batch) for encoder, batch in zip(self.encoders, batches, strict=True)]
        return torch.cat(outputs, dim=1)

    def _to_tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self.offsets.device)
