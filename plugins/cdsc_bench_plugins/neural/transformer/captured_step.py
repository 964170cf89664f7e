"""The forward and backward pass of a training step, as a captured graph for each batch shape."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from cdsc_bench.numerics import Array
from cdsc_bench_plugins.neural.batches import Batch
from cdsc_bench_plugins.neural.transformer.classifier import EncoderClassifier
from cdsc_bench_plugins.neural.transformer.compiled_layers import CompiledLayers


class CapturedStep:
    """Computes the gradient of the weighted cross-entropy of a single micro-batch.

    Args:
        classifier: A classifier whose `supports_fast_path` is true.
        parameters: Its trained parameters.
        compile_layers: Whether to compile the encoder's layers before capturing them.
    """

    def __init__(
        self, classifier: EncoderClassifier, parameters: list[nn.Parameter], compile_layers: bool
    ) -> None:
        self._classifier = classifier
        self._parameters = parameters
        self._backend = classifier.encoder.backend
        self._capture_graph = self._backend.create_graph_recorder()
        self._graphs: dict[tuple[int, ...], tuple[Callable[[], Tensor], list[Tensor]]] = {}
        """The replay function and the input buffers of each shape."""
        self._gradients: dict[nn.Parameter, Tensor] = {}
        """The output buffers, which all graphs share."""
        self._compiled_layers = None
        if compile_layers:
            self._compiled_layers = CompiledLayers(classifier.encoder, self._warm_up)

    def compute_gradients(self, sequences: list[Array], labels: Array, weights: Array) -> Tensor:
        """Set the parameters' gradients, and return the detached loss.

        Args:
            sequences: The token sequences.
            labels: Their class indices.
            weights: The float32 coefficients of their cross-entropies.
        """
        batch = self._classifier.encoder.batcher.collate(sequences, round_shape=True)
        targets = [self._backend.copy_to_device(values) for values in (labels, weights)]
        inputs = [value for value in vars(batch).values() if isinstance(value, Tensor)] + targets
        shape = len(sequences), batch.ids.numel(), batch.max_length
        if shape not in self._graphs:
            with self._compiled_layers.activate() if self._compiled_layers else nullcontext():
                replay_graph = self._capture_graph(partial(self._run_step, batch, *targets))
            self._graphs[shape] = replay_graph, inputs
        replay_graph, buffers = self._graphs[shape]
        for buffer, tensor in zip(buffers, inputs, strict=True):
            buffer.copy_(tensor)
        loss = replay_graph()
        self._backend.sync()
        for parameter, gradient in self._gradients.items():
            parameter.grad = gradient
        return loss

    def _run_step(self, batch: Batch, labels: Tensor, weights: Tensor) -> Tensor:
        with self._backend.autocast():
            loss = self._classifier.compute_loss(batch, labels, weights)
        optional_gradients = torch.autograd.grad(loss, self._parameters, allow_unused=True)
        gradients = {
            parameter: gradient
            for parameter, gradient in zip(self._parameters, optional_gradients, strict=True)
            if gradient is not None
        }
        if not self._gradients:
            self._gradients = {parameter: torch.empty_like(parameter) for parameter in gradients}
        torch._foreach_copy_(list(self._gradients.values()), list(gradients.values()))
        return loss.detach()

    def _warm_up(self, sequences: list[Array]) -> None:
        batch = self._classifier.encoder.batcher.collate(sequences, round_shape=True)
        labels = batch.to_document_tensor(np.zeros(len(batch.lengths), np.int64))
        self._run_step(batch, labels, labels.float())
