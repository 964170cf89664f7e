"""Collate token sequences into micro-batches with little or no padding."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from cdsc_bench import TrainingError
from cdsc_bench.numerics import Array
from cdsc_bench_plugins.backends.torch_backend import TorchBackend

# The rows of a token sequence, which is an integer array of shape (3, length).
IDS_ROW, TOKEN_TYPE_ROW, SPECIAL_MASK_ROW = range(3)
# The steps of a rounded shape's token count and `max_length`.
TOKEN_MULTIPLE = 256
LENGTH_MULTIPLE = 64


@dataclass(frozen=True)
class Batch:
    """Tokenized documents, concatenated in a single row if packed, or else in a padded row each.

    Every tensor but `boundaries` has the shape (rows, columns). A token index refers to the
    flattened tensor.
    """

    ids: Tensor
    """The token ids."""
    token_type_ids: Tensor
    position_ids: Tensor
    """Each token's position within its document."""
    attention_mask: Tensor
    """False at padding."""
    words: Tensor
    """False at padding and at special tokens."""
    document_indices: Tensor
    """The document that each token belongs to."""
    boundaries: Tensor
    """The first and the last token index of each document, with the shape (documents, 2)."""
    lengths: list[int]
    """The token counts of the real documents. A fixed-shape backend appends empty documents."""
    has_rounded_shape: bool = False
    """Whether the packed row ends in 1 to `TOKEN_MULTIPLE` padding tokens."""

    @property
    def max_length(self) -> int:
        """The token count of the longest document, rounded up if the batch's shape is rounded."""
        max_length = max(self.lengths)
        return _round_up(max_length, LENGTH_MULTIPLE) if self.has_rounded_shape else max_length

    def to_document_tensor(self, values: Array) -> Tensor:
        """Return per-document values on the batch's device, with zeros for appended documents.

        Args:
            values: A value for each real document.
        """
        padded_values = np.pad(values, (0, len(self.boundaries) - len(values)))
        return torch.from_numpy(padded_values).to(self.ids.device)

    def average_states(self, states: Tensor) -> Tensor:
        """Return each document's mean state in float32, with the shape (documents, width).

        Args:
            states: A row for each token of the batch, including padding.
        """
        states = states.float().where(self.attention_mask.reshape(-1, 1), 0)
        sums = states.new_zeros(len(self.boundaries), states.shape[1])
        sums = sums.index_add(0, self.document_indices.flatten(), states)
        return sums / (self.boundaries.diff() + 1)


def truncate_sequence(
    sequence: Array, text_positions: Array, max_length: int, tail: float
) -> Array:
    """Return a copy of a token sequence with at most `max_length` tokens.

    Args:
        sequence: The token sequence.
        text_positions: The positions of the tokens that may be removed.
        max_length: The maximum token count.
        tail: The fraction of the remaining text tokens that is taken from the text's end.
    """
    excess_count = max(sequence.shape[1] - max_length, 0)
    head_count = int((len(text_positions) - excess_count) * (1 - tail))
    return np.delete(sequence, text_positions[head_count : head_count + excess_count], axis=1)


def get_lengths(sequences: Sequence[Array]) -> list[int]:
    """Return the token count of each of `sequences`."""
    return [sequence.shape[1] for sequence in sequences]


def argsort_by_length(sequences: Sequence[Array]) -> Array:
    """Return the indices of a stable sort of `sequences`, longest first."""
    return np.argsort([-length for length in get_lengths(sequences)], kind="stable")


class Batcher:
    """Splits token sequences into micro-batches of at most `max_tokens`, and collates them."""

    def __init__(self, backend: TorchBackend, padding_id: int, is_packed: bool) -> None:
        self.backend = backend
        self.padding_id = padding_id
        self.is_packed = is_packed
        self.max_tokens = backend.max_batch_tokens

    def split_micro_batches(self, lengths: Sequence[int]) -> Iterator[slice]:
        """Yield a slice of at least one document for each micro-batch.

        Args:
            lengths: The documents' token counts, in descending order.
        """
        start = 0
        while start < len(lengths):
            if self.is_packed:
                count = int(np.searchsorted(np.cumsum(lengths[start:]), self.max_tokens, "right"))
            else:
                _, padded_length = self.backend.get_padded_shape(1, lengths[start], self.max_tokens)
                count = self.max_tokens // padded_length
            stop = start + max(count, 1)
            yield slice(start, stop)
            start = stop

    def collate(self, sequences: Sequence[Array], round_shape: bool = False) -> Batch:
        """Return a batch on the backend's device.

        Args:
            sequences: Token sequences, as `Encoder.tokenize` returns them.
            round_shape: Whether to pad a packed batch to one of a few shapes.
        """
        lengths = get_lengths(sequences)
        if self.is_packed:
            token_count = sum(lengths)
            shape = 1, _round_up(token_count + 1, TOKEN_MULTIPLE) if round_shape else token_count
            offsets = np.cumsum([0, *lengths[:-1]])
        else:
            shape = self.backend.get_padded_shape(len(lengths), max(lengths), self.max_tokens)
            offsets = np.arange(shape[0]) * shape[1]
        # All fields share a buffer, which takes a single transfer to the device.
        buffer = np.zeros((6, shape[0] * shape[1]), np.int64)
        ids, token_type_ids, position_ids, attention_mask, word_mask, document_indices = buffer
        ids[:] = self.padding_id
        boundaries = np.c_[offsets, offsets]
        for index, sequence in enumerate(sequences):
            span = slice(offsets[index], offsets[index] + lengths[index])
            ids[span] = sequence[IDS_ROW]
            token_type_ids[span] = sequence[TOKEN_TYPE_ROW]
            position_ids[span] = np.arange(lengths[index])
            attention_mask[span] = 1
            word_mask[span] = 1 - sequence[SPECIAL_MASK_ROW]
            document_indices[span] = index
            boundaries[index, 1] = span.stop - 1
        fields = self.backend.copy_to_device(buffer.reshape(6, *shape))
        return Batch(
            ids=fields[0],
            token_type_ids=fields[1],
            position_ids=fields[2],
            attention_mask=fields[3].bool(),
            words=fields[4].bool(),
            document_indices=fields[5],
            boundaries=self.backend.copy_to_device(boundaries),
            lengths=lengths,
            has_rounded_shape=round_shape,
        )

    @torch.no_grad()
    def map_batches(
        self,
        model: torch.nn.Module,
        sequences: Sequence[Array],
        function: Callable[[Batch], Tensor],
        round_shape: bool = False,
    ) -> Array:
        """Apply a function to length-sorted micro-batches, without gradients.

        Args:
            model: The model that `function` runs.
            sequences: Token sequences.
            function: Maps a batch to a row per document.
            round_shape: Whether to pad each packed batch to one of a few shapes.

        Returns:
            The rows as a float32 array, in the order of `sequences`.

        Raises:
            TrainingError: A single document does not fit in memory.
        """
        order = argsort_by_length(sequences)
        sorted_sequences = [sequences[index] for index in order]

        def compute_outputs() -> Array:
            outputs = []
            with self.backend.deterministic_context(), self.backend.inference_context(model):
                for rows in self.split_micro_batches(get_lengths(sorted_sequences)):
                    batch = self.collate(sorted_sequences[rows], round_shape)
                    outputs.append((function(batch).float(), len(batch.lengths)))
                    self.backend.sync()
            return np.concatenate([output.cpu().numpy()[:count] for output, count in outputs])

        output_rows: Array = self.retry_on_oom(compute_outputs)[np.argsort(order)]
        return output_rows

    def retry_on_oom[T](self, function: Callable[[], T]) -> T:
        """Return the result of `function`, halving `max_tokens` after each out-of-memory error.

        Args:
            function: Processes micro-batches from this batcher. It must be safe to restart.

        Raises:
            TrainingError: A single document does not fit in memory.
        """
        while True:
            try:
                return function()
            except (RuntimeError, MemoryError) as error:
                if not self.backend.is_out_of_memory(error):
                    raise
            if self.max_tokens == 1:
                raise TrainingError(
                    f"Backend {self.backend.name!r} ran out of memory with a single document per "
                    "micro-batch. Use a smaller `model` or `max_length`."
                )
            self.max_tokens //= 2


def _round_up(value: int, multiple: int) -> int:
    return value + -value % multiple
