"""Frozen lower layers, whose output is computed once per text for all sources and seeds."""

from __future__ import annotations

from contextlib import AbstractContextManager, ExitStack
from typing import Any

import torch
from torch import Tensor, nn

from cdsc_bench import InputError, Memo, Pretrained
from cdsc_bench.numerics import Array
from cdsc_bench_plugins.neural.batches import Batch
from cdsc_bench_plugins.neural.model_cards import count_frozen_layers
from cdsc_bench_plugins.neural.transformer.encoder import Encoder, use_eval_mode
from cdsc_bench_plugins.neural.transformer.fingerprint import compute_fingerprint
from cdsc_bench_plugins.neural.transformer.skippable_layer import make_skippable, skip_layers

MAX_CACHE_BYTES = 16e9
"""Per model, number of frozen layers and precision. The store also keeps to half of the disk."""


class FrozenLayers:
    """Freezes an encoder's lower layers, and caches their output without dropout.

    The cache is keyed by the parameter values at construction. It is valid only while
    `get_frozen_parameters` returns a non-empty list.

    Args:
        encoder: The encoder, which is modified in place.
        pretrained: The model that it was loaded from.
        fraction: The fraction of layers to freeze. At least one is frozen, and one is not.

    Raises:
        InputError: The model does not have exactly one stack of at least two layers.
    """

    def __init__(self, encoder: Encoder, pretrained: Pretrained, fraction: float) -> None:
        layers = [make_skippable(layer) for layer in _find_layer_stack(encoder.model, fraction)]
        frozen_count = count_frozen_layers(fraction, len(layers))
        self._frozen_layers = layers[:frozen_count]
        self._upper_layers = layers[frozen_count:]
        self._encoder = encoder
        backend = encoder.backend
        self._dtype = getattr(torch, backend.precision)
        # XLNet's hidden states are sequence-first, and all others are batch-first.
        self._batch_axis = 1 if encoder.model.config.model_type == "xlnet" else 0
        self._parameters, output_sample = self._freeze_parameters()
        self._fingerprint = compute_fingerprint(self._parameters)
        # The key includes an output sample, since a hook changes the output but no parameter.
        architecture = repr(nn.ModuleList(self._frozen_layers))
        key = pretrained, architecture, self._fingerprint, output_sample
        directory = Memo.shared_folder(FrozenLayers, key, backend.name, backend.precision)
        self._store = Memo.open_store(directory, MAX_CACHE_BYTES)
        self.use_cache = True
        """False for a saved model, which must not write its texts' activations to disk."""

    def get_frozen_parameters(self) -> list[nn.Parameter]:
        """Return the parameters behind the cached output, or `[]` if any is unfrozen or changed."""
        if any(parameter.requires_grad for parameter in self._parameters):
            return []
        if compute_fingerprint(self._parameters) != self._fingerprint:
            return []
        return self._parameters

    def use_cached_outputs(self, batch: Batch) -> AbstractContextManager[None]:
        """Return a context in which the frozen layers return their cached output for `batch`."""
        attention_mask = batch.attention_mask.cpu()
        states = torch.zeros(*attention_mask.shape, self._encoder.width)
        states[attention_mask] = torch.cat(self.get_hidden_states(batch)).float()
        states = states.to(batch.ids.device).movedim(0, self._batch_axis)
        return skip_layers(self._frozen_layers, (states, None) if self._returns_tuple else states)

    def get_hidden_states(self, batch: Batch) -> list[Tensor]:
        """Return the last frozen layer's output, computing and caching it where it is missing.

        Args:
            batch: The documents to look up.

        Returns:
            A host tensor of shape (tokens, hidden size) for each document.
        """
        fields = torch.stack([batch.ids, batch.token_type_ids, (~batch.words).long()]).cpu()
        tokens = fields[:, batch.attention_mask.cpu()]
        sequences = [sequence.numpy() for sequence in torch.split(tokens, batch.lengths, dim=1)]
        if not self.use_cache:
            contents = self._compute_state_bytes(sequences)
            return [torch.from_numpy(content).view(self._dtype) for content in contents]
        keys = [sequence.tobytes() for sequence in sequences]
        cached_outputs = self._store.read(keys)
        missing_sequences = {
            key: ids for key, ids in zip(keys, sequences, strict=True) if key not in cached_outputs
        }
        if missing_sequences:
            cached_outputs |= self._store.build(
                list(missing_sequences),
                lambda: self._compute_state_bytes(list(missing_sequences.values())),
            )
        return [torch.from_numpy(cached_outputs[key]).view(self._dtype) for key in keys]

    def _freeze_parameters(self) -> tuple[list[nn.Parameter], list[int]]:
        """Freeze every parameter that the last frozen layer's output has a gradient for.

        Besides the embeddings, that may be a projection or a position bias that all layers share.

        Returns:
            Those parameters, and a rounded sample of the output for an empty text.
        """
        encoder = self._encoder
        trainable = {parameter for parameter in encoder.parameters() if parameter.requires_grad}
        encoder.requires_grad_(True)
        frozen_parameters = list(
            nn.ModuleList(self._frozen_layers).requires_grad_(False).parameters()
        )
        candidates = [parameter for parameter in encoder.parameters() if parameter.requires_grad]
        output = self._run_frozen_layers(encoder.batcher.collate(encoder.tokenize([""])))
        self._returns_tuple = isinstance(output, tuple)
        states = output[0] if self._returns_tuple else output
        gradients = torch.autograd.grad(states.sum(), candidates, allow_unused=True)
        for parameter, gradient in zip(candidates, gradients, strict=True):
            parameter.requires_grad_(gradient is None and parameter in trainable)
            if gradient is not None:
                frozen_parameters.append(parameter)
        return frozen_parameters, [round(1000 * value) for value in states.flatten()[:8].tolist()]

    def _compute_state_bytes(self, sequences: list[Array]) -> list[Array]:
        """Return the bytes of the last frozen layer's output for each token sequence."""
        batch = self._encoder.batcher.collate(sequences)
        output = self._run_frozen_layers(batch)
        states = (output[0] if self._returns_tuple else output).movedim(self._batch_axis, 0)
        states = states.to("cpu", self._dtype)[batch.attention_mask.cpu()]
        return [content.numpy() for content in states.view(torch.uint8).split(batch.lengths)]

    def _run_frozen_layers(self, batch: Batch) -> Any:
        """Return the last frozen layer's output, from a pass that skips the upper layers."""
        outputs = []
        with ExitStack() as stack:

            def capture_output(_module: nn.Module, _inputs: Any, output: Any) -> None:
                outputs.append(output)
                stack.enter_context(skip_layers(self._upper_layers, output))

            stack.enter_context(self._frozen_layers[-1].register_forward_hook(capture_output))
            stack.enter_context(use_eval_mode(self._encoder))
            self._encoder.states(batch)
        return outputs[0]


def _find_layer_stack(model: Any, fraction: float) -> nn.ModuleList:
    """Return the list of transformer layers, whose attribute path differs between models."""
    layer_count = model.config.num_hidden_layers
    stacks = [
        module
        for module in model.base_model.modules()
        if isinstance(module, nn.ModuleList) and len(module) == layer_count
    ]
    if len(stacks) != 1 or layer_count < 2:
        raise InputError(
            f"`frozen={fraction}` needs a single stack of at least 2 layers, which this "
            f"{model.config.model_type} model does not have. Set frozen=0."
        )
    return stacks[0]
