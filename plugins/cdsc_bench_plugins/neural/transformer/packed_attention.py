"""Attention on a packed batch, in which each token attends only to its document."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad, scaled_dot_product_attention

from cdsc_bench_plugins.backends.torch_backend import TorchBackend
from cdsc_bench_plugins.neural.batches import TOKEN_MULTIPLE, Batch

MAX_EAGER_LENGTH = 512
"""Up to this many tokens, eager attention is faster than the CPU's fused kernel."""
MAX_FLASH_HEAD_SIZE = 128

AttentionFunction = Callable[..., Tensor]
"""Takes tensors with a row per document, and a `mask` of the real keys (`None` if all are real)."""


class PackedLayout:
    """The document boundaries of a packed batch. It takes the role of the attention mask."""

    def __init__(self, batch: Batch, backend: TorchBackend) -> None:
        self.batch = batch
        self.backend = backend
        self.max_length = batch.max_length
        if backend.packed_attention == "padded":
            self._compute_padding_indices()
        if backend.has_flash_attention:
            self._compute_offsets()

    def can_use_flash_attention(self, query: Tensor) -> bool:
        """Return whether `apply_flash_attention` supports the type and head size of `query`."""
        head_size = query.shape[-1]
        is_supported_size = head_size % 8 == 0 and head_size <= MAX_FLASH_HEAD_SIZE
        is_bfloat16 = query.dtype == torch.bfloat16
        return self.backend.has_flash_attention and is_bfloat16 and is_supported_size

    def apply_flash_attention(
        self, *tensors: Tensor, scaling: float, dropout: float, sliding_window: int | None
    ) -> Tensor:
        """Compute the attention of all documents in a single kernel, without padding them.

        Args:
            *tensors: The query, key and value, of shape (1, heads, tokens, head size).
            scaling: The factor of the dot products.
            dropout: The dropout probability of the attention weights.
            sliding_window: A token attends only to those at a smaller distance.

        Returns:
            A packed tensor of shape (1, tokens, heads, head size).
        """
        radius = sliding_window - 1 if sliding_window else None
        # The public wrapper of this kernel, `varlen_attn`, does not support dropout.
        output: Tensor = torch.ops.aten._flash_attention_forward(
            *(tensor.squeeze(0).transpose(0, 1) for tensor in tensors),
            self._offsets,
            self._offsets,
            self._max_segment_length,
            self._max_segment_length,
            dropout,
            is_causal=False,
            return_debug_mask=False,
            scale=scaling,
            window_size_left=radius,
            window_size_right=radius,
        )[0]
        return output[None]

    def apply_attention(self, function: AttentionFunction, *tensors: Tensor) -> Tensor:
        """Apply an attention function to the documents, as `backend.packed_attention` specifies.

        Args:
            function: Computes the attention of unpacked documents.
            *tensors: Its packed arguments, of shape (1, heads, tokens, head size).

        Returns:
            A packed tensor of shape (1, tokens, heads, head size).
        """
        if self.backend.packed_attention == "per_document":
            return self._apply_per_document(function, *tensors)
        return self._apply_padded(function, *tensors)

    def _apply_per_document(self, function: AttentionFunction, *tensors: Tensor) -> Tensor:
        splits = [torch.split(tensor, self.batch.lengths, dim=2) for tensor in tensors]
        outputs = [function(*arguments, mask=None) for arguments in zip(*splits, strict=True)]
        return torch.cat([output.transpose(1, 2) for output in outputs], dim=1)

    def _apply_padded(self, function: AttentionFunction, *tensors: Tensor) -> Tensor:
        def pad_documents(tensor: Tensor) -> Tensor:
            tokens = tensor.squeeze(0).transpose(0, 1)
            padded_states = _MoveRows.apply(tokens, *self._to_padded, *self._to_packed)
            return torch.unflatten(padded_states, 0, self._key_mask.shape).transpose(1, 2)

        output = function(*map(pad_documents, tensors), mask=self._key_mask[:, None, None])
        padded_states = output.transpose(1, 2).flatten(0, 1)
        packed_states: Tensor = _MoveRows.apply(padded_states, *self._to_packed, *self._to_padded)
        return packed_states[None]

    def _compute_padding_indices(self) -> None:
        batch = self.batch
        first_tokens, last_tokens = batch.boundaries[:, :1], batch.boundaries[:, 1:]
        token_indices = first_tokens + torch.arange(self.max_length, device=batch.ids.device)
        self._key_mask = token_indices <= last_tokens
        self._to_padded = token_indices.minimum(last_tokens).flatten(), self._key_mask.flatten()
        padded_indices = batch.document_indices * self.max_length + batch.position_ids
        self._to_packed = padded_indices.flatten(), batch.attention_mask.flatten()

    def _compute_offsets(self) -> None:
        """Set the cumulative segment lengths. Padding is a segment, or its output is undefined."""
        batch = self.batch
        self._offsets = pad(batch.boundaries[:, 1].int() + 1, (1, 0))
        self._max_segment_length = self.max_length
        if batch.has_rounded_shape:
            self._offsets = pad(self._offsets, (0, 1), value=batch.ids.numel())
            self._max_segment_length = max(self.max_length, TOKEN_MULTIPLE)


class _MoveRows(torch.autograd.Function):
    """Gathers the rows at `indices`, with zeros where `mask` is false. No row is used twice.

    The gradient is then the inverse gather, which unlike a scatter is both fast and deterministic.
    """

    @staticmethod
    def forward(
        context: Any,
        rows: Tensor,
        indices: Tensor,
        mask: Tensor,
        inverse_indices: Tensor,
        inverse_mask: Tensor,
    ) -> Tensor:
        context.save_for_backward(inverse_indices, inverse_mask)
        return _gather_rows(rows, indices, mask)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        return _gather_rows(gradient, *context.saved_tensors), None, None, None, None


def _gather_rows(rows: Tensor, indices: Tensor, mask: Tensor) -> Tensor:
    return rows[indices].where(mask[:, None, None], 0)


def compute_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    backend: TorchBackend,
    *,
    scaling: float,
    dropout: float,
    mask: Tensor | None,
    bias: Tensor | None = None,
) -> Tensor:
    """Compute dropout(softmax(scaling * query @ key.T + bias)) @ value.

    Args:
        query: A tensor of shape (documents, heads, tokens, head size).
        key: A tensor of the same shape.
        value: A tensor of the same shape.
        backend: Provides the dropout of eager attention.
        scaling: The factor of the dot products.
        dropout: The dropout probability of the attention weights.
        mask: False where a query must not attend to a key.
        bias: Added to the attention scores.

    Returns:
        A tensor with the shape of `query`.
    """
    # The CPU's fused kernel does not support dropout.
    prefers_eager = mask is None and (dropout or query.shape[2] <= MAX_EAGER_LENGTH)
    if prefers_eager or (dropout and not backend.has_attention_dropout):
        scores = query * scaling @ key.mT
        if bias is not None:
            scores = scores + bias
        weights = (scores if mask is None else scores.where(mask, -torch.inf)).softmax(dim=-1)
        return (backend.apply_dropout(weights, dropout) if dropout else weights) @ value
    if bias is not None:
        mask = bias if mask is None else bias.where(mask, -torch.inf)
    return scaled_dot_product_attention(query, key, value, mask, dropout, scale=scaling)
