"""Cloze-style classification with a pretrained MLM head and a verbalizer."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from cdsc_bench import InputError
from cdsc_bench.numerics import Array
from cdsc_bench_plugins.neural.batches import IDS_ROW, SPECIAL_MASK_ROW, Batch
from cdsc_bench_plugins.neural.transformer.classifier import EncoderClassifier
from cdsc_bench_plugins.neural.transformer.encoder import Encoder


class ClozeTemplate:
    """Inserts texts into a template that has one mask token.

    Args:
        encoder: The encoder that reads the token sequences.
        template: A format string that contains `{mask}` and `{text}`.

    Raises:
        InputError: The template exceeds `max_length`, or contains a literal mask token.
    """

    mask_position: int
    """The index of the mask token in every sequence. It is negative if it follows the text."""

    def __init__(self, encoder: Encoder, template: str) -> None:
        self._encoder = encoder
        tokenizer, max_length = encoder.tokenizer, encoder.max_length
        # A second mask token marks the position of the text.
        marked_template = template.format(mask=tokenizer.mask_token, text=tokenizer.mask_token)
        (self._template,) = encoder.tokenize([marked_template])
        positions = np.flatnonzero(self._template[IDS_ROW] == tokenizer.mask_token_id).tolist()
        token_count = self._template.shape[1]
        if token_count >= max_length:
            raise InputError(
                f"`template={template!r}` leaves no tokens for the text at "
                f"`max_length={max_length}`. Increase `max_length`."
            )
        if len(positions) != 2:
            raise InputError(
                f"`template={template!r}` must not contain the literal {tokenizer.mask_token}."
            )
        if template.index("{mask}") < template.index("{text}"):
            self.mask_position, self._text_position = positions
        else:
            self.mask_position, self._text_position = positions[1] - token_count, positions[0]
        self._template[SPECIAL_MASK_ROW, self.mask_position] = 1
        self._text_prefix = " " if " {text}" in template else ""

    def tokenize(self, texts: Sequence[str]) -> list[Array]:
        """Return the template's tokens with each of `texts` inserted. Only texts are truncated."""
        before_text = self._template[:, : self._text_position]
        after_text = self._template[:, self._text_position + 1 :]
        sequences = []
        for ids in _encode_plain_texts(self._encoder, [self._text_prefix + text for text in texts]):
            text_tokens = np.zeros((3, len(ids)), np.int32)
            text_tokens[IDS_ROW] = ids
            sequence = np.hstack([before_text, text_tokens, after_text])
            text_positions = self._text_position + np.arange(len(ids))
            sequences.append(self._encoder.truncate(sequence, text_positions))
        return sequences

    def get_mask_indices(self, batch: Batch) -> Tensor:
        """Return the token index of each document's mask token in `batch`."""
        starts, stops = batch.boundaries[:, 0], batch.boundaries[:, 1] + 1
        anchors = stops if self.mask_position < 0 else starts
        # The index can be negative for an empty document that pads the batch.
        return (anchors + self.mask_position).clamp(min=0)


class ClozeClassifier(EncoderClassifier):
    """A class's logit is the mean MLM logit of its label word's tokens at the mask position.

    Args:
        encoder: An encoder with an MLM head.
        template: A format string that contains `{mask}` and `{text}`.
        verbalizer: The label word of each class.

    Raises:
        InputError: The template exceeds `max_length`, or the label words are not distinct.
    """

    def __init__(self, encoder: Encoder, template: str, verbalizer: Sequence[str]) -> None:
        super().__init__(encoder)
        self.template = ClozeTemplate(encoder, template)
        self._parse_verbalizer(verbalizer, prefix=" " if " {mask}" in template else "")

    def tokenize(self, texts: Sequence[str]) -> list[Array]:
        return self.template.tokenize(texts)

    def compute_logits(self, batch: Batch) -> Tensor:
        logits = self.encoder.word_logits(batch, self.template.get_mask_indices(batch))
        return (logits[:, self._label_token_ids, None].float() * self._averaging_matrix).sum(dim=1)

    def _parse_verbalizer(self, verbalizer: Sequence[str], prefix: str) -> None:
        label_ids = _encode_plain_texts(self.encoder, [prefix + word for word in verbalizer])
        if len(set(map(tuple, label_ids))) < len(verbalizer) or not all(label_ids):
            raise InputError(
                f"The label words {'/'.join(verbalizer)} must have distinct, non-empty "
                "tokenizations. Set `words` to other words."
            )
        self._label_token_ids = [token_id for ids in label_ids for token_id in ids]
        blocks = [torch.full((len(ids), 1), 1 / len(ids)) for ids in label_ids]
        matrix = torch.block_diag(*blocks)  # type: ignore[no-untyped-call]
        self._averaging_matrix: Tensor = matrix.to(self.encoder.backend.device)


def _encode_plain_texts(encoder: Encoder, texts: list[str]) -> list[list[int]]:
    """Return token ids. A literal special token in a text, such as the mask, stays text."""
    encoding = encoder.tokenizer(texts, add_special_tokens=False, split_special_tokens=True)
    ids: list[list[int]] = encoding["input_ids"]
    return ids
