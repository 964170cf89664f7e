"""XLNet (Yang et al. 2019) on packed batches.

XLNet does not support `AttentionInterface`, so two subclasses add the packed path. They add no
state, and compute as their bases do without a `PackedLayout`.
"""

from __future__ import annotations

from typing import Any

from torch import Tensor
from transformers.models.xlnet.modeling_xlnet import (
    XLNetModel,
    XLNetModelOutput,
    XLNetRelativeAttention,
)

from cdsc_bench_plugins.neural.transformer.packed_attention import PackedLayout, compute_attention


def convert_to_packed(model: Any) -> None:
    """Convert the `XLNetModel` `model` to a `PackedXLNetModel`, in place."""
    model.__class__ = PackedXLNetModel
    for layer in model.layer:
        layer.rel_attn.__class__ = PackedRelativeAttention


class PackedXLNetModel(XLNetModel):
    """An `XLNetModel` that accepts the keyword argument `packed_layout`."""

    def forward(self, *args: Any, packed_layout: PackedLayout | None = None, **kwargs: Any) -> Any:
        if packed_layout is None:
            return super().forward(*args, **kwargs)
        input_ids = kwargs["input_ids"]
        states = self.dropout(self.word_embedding(input_ids.T))
        # The documents share the relative position embeddings, and so their dropout mask.
        max_length = packed_layout.max_length
        positions = self.relative_positional_encoding(  # type: ignore[no-untyped-call]
            max_length, max_length, device=input_ids.device
        )
        positions = self.dropout(positions)
        layer_states = [states]
        for layer in self.layer:
            states = layer(
                states, None, attn_mask_h=packed_layout, attn_mask_g=None, r=positions, seg_mat=None
            )[0]
            if kwargs.get("output_hidden_states"):
                layer_states.append(states)
        return XLNetModelOutput(
            last_hidden_state=self.dropout(states).transpose(0, 1).contiguous(),
            hidden_states=tuple(hidden.transpose(0, 1) for hidden in layer_states),
        )


class PackedRelativeAttention(XLNetRelativeAttention):
    """Relative attention that accepts a `PackedLayout` as its attention mask."""

    def rel_attn_core(self, *projections: Any, **options: Any) -> Any:
        layout = options.get("attn_mask")
        if isinstance(layout, PackedLayout):
            return self._compute_packed_attention(layout, *projections)
        return super().rel_attn_core(*projections, **options)  # type: ignore[no-untyped-call]

    def _compute_packed_attention(self, layout: PackedLayout, *projections: Tensor) -> Tensor:
        """Score key j for query i with (q_i + u) k_j + (q_i + v) r_(i-j) + (q_i + w) s_ij.

        u, v and w are the content, position and segment biases. s_ij is the embedding for "same
        segment" or "different segment". Softmax is shift-invariant, so their difference suffices.
        """
        query, key, value, position_keys = (tensor.permute(1, 2, 0, 3) for tensor in projections)
        content_bias, position_bias, segment_bias = (
            bias[:, None].to(query.dtype) for bias in (self.r_w_bias, self.r_r_bias, self.r_s_bias)
        )
        segment_difference = (self.seg_embed[1] - self.seg_embed[0])[..., None]
        segment_scores = (query + segment_bias) @ segment_difference * self.scale
        position_keys = position_keys * self.scale
        dropout = self.dropout.p if self.training else 0.0

        def attend_documents(
            query: Tensor,
            key: Tensor,
            value: Tensor,
            segment_scores: Tensor,
            segment_ids: Tensor,
            mask: Tensor | None,
        ) -> Tensor:
            position_scores = _compute_position_scores(query + position_bias, position_keys)
            is_other_segment = (segment_ids != segment_ids.mT).to(segment_scores.dtype)
            return compute_attention(
                query + content_bias,
                key,
                value,
                layout.backend,
                scaling=self.scale,
                dropout=dropout,
                mask=mask,
                bias=position_scores.addcmul(segment_scores, is_other_segment),
            )

        segment_ids = layout.batch.token_type_ids[:, None, :, None]
        tensors = query, key, value, segment_scores, segment_ids
        return layout.apply_attention(attend_documents, *tensors).transpose(0, 1)


def _compute_position_scores(query: Tensor, position_keys: Tensor) -> Tensor:
    """Return the score of query i for the distance i - j, in row i and column j."""
    length, center = query.shape[2], position_keys.shape[2] // 2
    # Column m is for the distance `length - m`. The relative shift reads rows of one column fewer.
    scores = query @ position_keys[:, :, center - length : center + length].mT
    shifted_scores = scores.flatten(2)[..., length:].view(*query.shape[:3], 2 * length - 1)
    return shifted_scores[..., :length]
