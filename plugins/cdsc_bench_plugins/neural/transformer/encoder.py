"""A pretrained transformer with its tokenizer, batching and pooling."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from cdsc_bench import Backend, InputError, Pretrained
from cdsc_bench.numerics import Array
from cdsc_bench_plugins.backends.torch_backend import TorchBackend
from cdsc_bench_plugins.neural.batches import SPECIAL_MASK_ROW, Batch, Batcher, truncate_sequence
from cdsc_bench_plugins.neural.transformer import packing
from cdsc_bench_plugins.neural.transformer.loading import load_model_and_tokenizer
from cdsc_bench_plugins.neural.transformer.packed_attention import PackedLayout

# Models whose position ids start after the padding id.
OFFSET_POSITION_MODEL_TYPES = {"roberta", "xlm-roberta"}


class Encoder(nn.Module):
    """Maps texts to token sequences, and batches to hidden states.

    Args:
        model: A Hugging Face model. It is modified in place and moved to the backend's device.
        tokenizer: The model's tokenizer.
        backend: The backend to compute on.
        max_length: Longer texts are truncated to this many tokens.
        tail: The fraction of a truncated text's tokens that is taken from its end.

    Raises:
        InputError: `max_length` exceeds the model's limit, or the model can't classify texts.
    """

    def __init__(
        self, model: Any, tokenizer: Any, backend: TorchBackend, max_length: int, tail: float = 0
    ) -> None:
        super().__init__()
        self.model = model
        self.tokenizer = tokenizer
        self.backend = backend
        self.max_length = max_length
        self.width = int(model.config.hidden_size)
        """The hidden size."""
        self._tail = tail
        padding_id = tokenizer.pad_token_id or 0
        has_offset = model.config.model_type in OFFSET_POSITION_MODEL_TYPES
        self._position_offset = padding_id + 1 if has_offset else 0
        self._validate_config()
        self.is_causal = _detect_causal_attention(model, len(tokenizer))
        # In a causal model only the last token attends to the whole text.
        self._pools_last_token = self.is_causal or self._is_classification_token_last()
        self._accepted_inputs = set(inspect.signature(model.base_model.forward).parameters)
        if self.is_causal:  # GPT-2 would add a word embedding for each token type.
            self._accepted_inputs.discard("token_type_ids")
        can_pack = backend.packed_attention is not None and not self.is_causal
        self.batcher = Batcher(backend, padding_id, can_pack and packing.try_enable_packing(model))
        if not (self.batcher.is_packed or backend.has_attention_dropout):
            model.set_attn_implementation("eager")
        _install_backend_dropout(model, backend)
        backend.move_to_device(self)

    @classmethod
    def from_pretrained(
        cls,
        pretrained: Pretrained,
        backend: Backend,
        max_length: int,
        *,
        tail: float = 0,
        mlm_head: bool = False,
    ) -> Encoder:
        """Load an encoder, without running any code from the model's repository.

        Args:
            pretrained: The model and its revision.
            backend: A `TorchBackend`.
            max_length: Longer texts are truncated to this many tokens.
            tail: The fraction of a truncated text's tokens that is taken from its end.
            mlm_head: Whether to load the MLM head, which `word_logits` needs.

        Raises:
            InputError: The model can't be loaded, or it does not support these arguments.
        """
        backend = TorchBackend.from_backend(backend)
        model, tokenizer = load_model_and_tokenizer(pretrained, mlm_head)
        encoder = cls(model, tokenizer, backend, max_length, tail)
        if mlm_head and encoder.is_causal:
            raise InputError(
                f"This method needs a masked language model, such as BERT, but {pretrained.model} "
                "is decoder-only."
            )
        return encoder

    def tokenize(self, texts: Sequence[str]) -> list[Array]:
        """Tokenize and truncate texts.

        Args:
            texts: The texts to tokenize.

        Returns:
            For each text, an array of three rows: ids, token type ids and the special-token mask.
        """
        fields = ("input_ids", "token_type_ids", "special_tokens_mask")
        encoding = self.tokenizer(
            list(texts), return_token_type_ids=True, return_special_tokens_mask=True, verbose=False
        )
        # If the tokenizer adds no special token, an empty text would have no token to pool.
        placeholder = [self.tokenizer.eos_token_id or 0], [0], [1]
        sequences = []
        for rows in zip(*map(encoding.get, fields), strict=True):
            sequence = np.array(rows if rows[0] else placeholder, np.int32)
            text_positions = np.flatnonzero(sequence[SPECIAL_MASK_ROW] == 0)
            sequences.append(self.truncate(sequence, text_positions))
        return sequences

    def truncate(self, sequence: Array, text_positions: Array) -> Array:
        """Return a copy of a token sequence with at most `max_length` tokens.

        Args:
            sequence: The token sequence.
            text_positions: The positions of the tokens that may be removed.
        """
        return truncate_sequence(sequence, text_positions, self.max_length, self._tail)

    def states(self, batch: Batch, layer: int = -1) -> Tensor:
        """Compute the hidden state of every token, including padding.

        Args:
            batch: The documents to encode.
            layer: The layer index. 0 is the embeddings, and -1 the last layer.

        Returns:
            A tensor of shape (`batch.ids.numel()`, `width`).
        """
        inputs = self._build_model_inputs(batch)
        output = self.model.base_model(**inputs, output_hidden_states=layer != -1)
        states: Tensor = output[0] if layer == -1 else output.hidden_states[layer]
        return states.flatten(0, 1)

    def summary(self, batch: Batch, layer: int = -1) -> Tensor:
        """Compute the hidden state of the classification token, or of a decoder's last token.

        Args:
            batch: The documents to encode.
            layer: The layer index. 0 is the embeddings, and -1 the last layer.

        Returns:
            A tensor of shape (documents, `width`).
        """
        token_indices = batch.boundaries[:, 1 if self._pools_last_token else 0]
        if layer == -1:
            return self._compute_selected_outputs(self.model.base_model, batch, token_indices)
        return self.states(batch, layer)[token_indices]

    def mean(self, batch: Batch, layer: int = -1) -> Tensor:
        """Compute the mean hidden state of each document.

        Args:
            batch: The documents to encode.
            layer: The layer index. 0 is the embeddings, and -1 the last layer.

        Returns:
            A float32 tensor of shape (documents, `width`).
        """
        return batch.average_states(self.states(batch, layer))

    def word_logits(self, batch: Batch, slots: Tensor) -> Tensor:
        """Compute the MLM head's logits at selected tokens only.

        Args:
            batch: The documents to encode.
            slots: Token indices into `batch.ids.flatten()`.

        Returns:
            A tensor of shape (`len(slots)`, vocabulary size).
        """
        return self._compute_selected_outputs(self.model, batch, slots)

    def map_batches(self, sequences: Sequence[Array], function: Callable[[Batch], Tensor]) -> Array:
        """Apply a function to length-sorted micro-batches, without gradients.

        Args:
            sequences: Token sequences.
            function: Maps a batch to a row per document.

        Returns:
            The rows as a float32 array, in the order of `sequences`.

        Raises:
            TrainingError: A single document does not fit in memory.
        """
        return self.batcher.map_batches(self.model, sequences, function)

    def _validate_config(self) -> None:
        config = self.model.config
        position_count = getattr(config, "max_position_embeddings", -1) - self._position_offset
        limit = min(position_count, self.tokenizer.model_max_length)
        if 0 < limit < self.max_length:
            raise InputError(
                f"`max_length={self.max_length}` exceeds the model's limit of {limit} tokens. "
                f"Set max_length={limit}."
            )
        if config.model_type == "xlnet" and (config.bi_data or config.attn_type != "bi"):
            raise InputError(
                "This XLNet is configured for pretraining or generation. "
                'In its config.json, set "bi_data" to false and "attn_type" to "bi".'
            )

    def _is_classification_token_last(self) -> bool:
        special_ids = self.tokenizer("")["input_ids"]
        if not special_ids:
            raise InputError(
                f"The tokenizer of this {self.model.config.model_type} model adds no "
                "classification token."
            )
        return bool(special_ids[0] != self.tokenizer.cls_token_id == special_ids[-1])

    def _compute_selected_outputs(
        self, module: nn.Module, batch: Batch, token_indices: Tensor
    ) -> Tensor:
        """Return the output of `module` at `token_indices`, discarding the other tokens early."""

        def select_tokens(states: Tensor) -> Tensor:
            return states.flatten(0, 1).index_select(0, token_indices)[None]

        def select_inputs(_module: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
            return tuple(map(select_tokens, inputs))

        def select_output(_module: nn.Module, _inputs: Any, output: Any) -> None:
            output.last_hidden_state = select_tokens(output.last_hidden_state)

        base_model = self.model.base_model
        if block := packing.find_final_tokenwise_block(base_model, self.batcher.is_packed):
            hook = block.register_forward_pre_hook(select_inputs)
        else:
            hook = base_model.register_forward_hook(select_output)
        with hook:
            outputs: Tensor = module(**self._build_model_inputs(batch))[0]
        return outputs.flatten(0, 1)

    def _build_model_inputs(self, batch: Batch) -> dict[str, Any]:
        optional_inputs = {
            "token_type_ids": batch.token_type_ids,
            "use_mems": False,
            "use_cache": False,
        }
        inputs = {
            name: value for name, value in optional_inputs.items() if name in self._accepted_inputs
        }
        inputs["input_ids"] = batch.ids
        if self.batcher.is_packed:
            inputs["position_ids"] = batch.position_ids + self._position_offset
            inputs["packed_layout"] = PackedLayout(batch, self.backend)
        else:
            inputs["attention_mask"] = batch.attention_mask.long()
        return inputs


@contextmanager
def use_eval_mode(module: nn.Module) -> Iterator[None]:
    """Put `module` in evaluation mode, and restore each submodule's mode on exit."""
    modes = {submodule: submodule.training for submodule in module.modules()}
    module.eval()
    try:
        yield
    finally:
        for submodule, is_training in modes.items():
            submodule.training = is_training


class _BackendDropout(nn.Dropout):
    """Dropout through `TorchBackend.apply_dropout`."""

    def __init__(self, probability: float, backend: TorchBackend) -> None:
        super().__init__(probability)
        self._backend = backend

    def forward(self, input: Tensor) -> Tensor:
        return self._backend.apply_dropout(input, self.p) if self.training and self.p else input


def _install_backend_dropout(model: nn.Module, backend: TorchBackend) -> None:
    for name, module in list(model.named_modules()):
        if isinstance(module, nn.Dropout):
            model.set_submodule(name, _BackendDropout(module.p, backend))


@torch.no_grad()
def _detect_causal_attention(model: Any, vocabulary_size: int) -> bool:
    """Return whether the first token's output is independent of the tokens after it.

    This is measured, since no configuration field marks every decoder-only model.
    """
    ids = torch.linspace(vocabulary_size // 4, vocabulary_size // 2, 16).long().view(2, 8)
    ids[1, 0] = ids[0, 0]
    ids = ids.to(model.device)
    with use_eval_mode(model):
        states = model.base_model(input_ids=ids, attention_mask=torch.ones_like(ids))[0]
    first_state, second_state = states[:, 0]
    return bool((first_state - second_state).norm() <= 1e-5 * first_state.norm())
