"""Sequence packing: run documents concatenated in a single row, without padding.

Only the attention function is replaced, through the `AttentionInterface` of transformers.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface

from cdsc_bench_plugins.neural.transformer.packed_attention import PackedLayout, compute_attention

BERT_MODEL_TYPES = {"bert", "roberta", "xlm-roberta"}


def try_enable_packing(model: Any) -> bool:
    """Make a model accept a packed batch, described by the keyword argument `packed_layout`.

    Args:
        model: A Hugging Face model, which is modified in place.

    Returns:
        Whether its architecture supports packing.
    """
    model_type = model.config.model_type
    if model_type in BERT_MODEL_TYPES | {"modernbert"}:
        model.set_attn_implementation("packed")
        return True
    if model_type == "xlnet":
        from cdsc_bench_plugins.neural.transformer.xlnet import convert_to_packed

        convert_to_packed(model.base_model)
        return True
    return False


def get_layers(model: Any) -> Any:
    """Return the layers of `model`, a Hugging Face base model that supports packing."""
    if model.config.model_type in BERT_MODEL_TYPES:
        model = model.encoder
    return model.layers if hasattr(model, "layers") else model.layer


def find_final_tokenwise_block(model: Any, is_packed: bool) -> nn.Module | None:
    """Return the module after the last attention, or `None` for an unknown architecture.

    Tokens are independent from its inputs onward, so selecting tokens there saves most of a layer.

    Args:
        model: A Hugging Face base model.
        is_packed: Whether its batches are packed.
    """
    block: nn.Module | None = None
    if model.config.model_type in BERT_MODEL_TYPES:
        block = get_layers(model)[-1].attention.output
    elif model.config.model_type == "xlnet" and is_packed:
        block = get_layers(model)[-1].ff
    return block


def _compute_packed_attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    packed_layout: PackedLayout,
    scaling: float,
    dropout: float = 0.0,
    sliding_window: int | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    if packed_layout.can_use_flash_attention(query):
        output = packed_layout.apply_flash_attention(
            query, key, value, scaling=scaling, dropout=dropout, sliding_window=sliding_window
        )
        return output, None

    def attend_documents(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> Tensor:
        if sliding_window:
            positions = torch.arange(query.shape[2], device=query.device)
            distances = (positions[:, None] - positions).abs()
            in_window = distances < sliding_window
            # A padding token attends to itself, so that no softmax row is fully masked.
            mask = in_window if mask is None else (in_window & mask) | (distances == 0)
        return compute_attention(
            query, key, value, packed_layout.backend, scaling=scaling, dropout=dropout, mask=mask
        )

    return packed_layout.apply_attention(attend_documents, query, key, value), None


AttentionInterface.register("packed", _compute_packed_attention)
