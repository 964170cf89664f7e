"""Compute the gradient of a training step by accumulation over micro-batches."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from cdsc_bench import InputError
from cdsc_bench.numerics import Array
from cdsc_bench_plugins.neural.batches import Batch, argsort_by_length, get_lengths
from cdsc_bench_plugins.neural.transformer.captured_step import CapturedStep
from cdsc_bench_plugins.neural.transformer.classifier import EncoderClassifier

ExtraLoss = Callable[[Batch, Batch], Tensor]
"""Maps a source and a target micro-batch of equal size to a mean loss over their documents."""
BatchLoss = Callable[[Tensor, Tensor], Tensor]
"""Maps the features of all source and all target documents of a step to a scalar loss."""
NONDETERMINISM_MESSAGE = "does not have a deterministic implementation"


class TrainingStep:
    """The objective of a training stage, and the parameters that it trains."""

    def __init__(
        self,
        classifier: EncoderClassifier,
        extra_loss: ExtraLoss | None = None,
        batch_loss: BatchLoss | None = None,
        compile_layers: bool = False,
    ) -> None:
        self.classifier = classifier
        self.parameters = [
            parameter for parameter in classifier.parameters() if parameter.requires_grad
        ]
        self._extra_loss = extra_loss
        self._batch_loss = batch_loss
        self._backend = classifier.encoder.backend
        self._batcher = classifier.encoder.batcher
        self._compile_layers = compile_layers
        self._can_capture = not (extra_loss or batch_loss) and classifier.supports_fast_path()
        self._captured_step: CapturedStep | None = None
        self._is_strictly_deterministic = True

    def compute_gradients(
        self,
        source: list[Array],
        labels: Array,
        weights: Array,
        target: list[Array],
        on_progress: Callable[[float], None],
    ) -> list[Tensor]:
        """Set the parameters' gradients to those of a batch.

        Args:
            source: The token sequences of the source documents.
            labels: Their class indices.
            weights: Their weights in the cross-entropy.
            target: As many target token sequences, or none if there is no adaptation loss.
            on_progress: Called after each micro-batch with the completed fraction of the step.

        Returns:
            Detached terms whose sum is the loss.

        Raises:
            InputError: An adaptation loss is not a differentiable scalar, or it depends on
                parameters that are not trained.
            TrainingError: A single document does not fit in memory.
        """
        order = argsort_by_length(source)
        source = [source[index] for index in order]
        target = [target[index] for index in argsort_by_length(target)] or source
        lengths = list(map(max, get_lengths(source), get_lengths(target)))
        labels = labels[order]
        weights = (weights[order] / len(source)).astype(np.float32)

        def accumulate_gradients() -> list[Tensor]:
            if captured_step := self._get_captured_step(sum(lengths)):
                loss = captured_step.compute_gradients(source, labels, weights)
                on_progress(1)
                return [loss]
            self.classifier.zero_grad()
            loss_terms = []
            for rows in self._batcher.split_micro_batches(lengths):
                batch = self._batcher.collate(source[rows])
                with self._backend.autocast():
                    loss = self._compute_source_loss(batch, labels[rows], weights[rows])
                    if self._extra_loss:
                        extra_loss = self._extra_loss(batch, self._batcher.collate(target[rows]))
                        fraction = len(batch.lengths) / len(source)
                        loss = loss + _validate_loss(extra_loss, "extra_loss") * fraction
                loss_terms.append(self._backpropagate_loss(loss))
                on_progress(sum(lengths[: rows.stop]) / sum(lengths))
            if self._batch_loss:
                features = self._compute_features(source), self._compute_features(target)
                loss = _validate_loss(self._batch_loss(*features), "batch_loss")
                if loss.requires_grad:
                    loss_terms.append(self._backpropagate_loss(loss))
            return loss_terms

        return self._batcher.retry_on_oom(lambda: self._run_deterministically(accumulate_gradients))

    def _run_deterministically[T](self, function: Callable[[], T]) -> T:
        """Fall back to torch's warning if a user's operator has no deterministic kernel."""
        try:
            with self._backend.deterministic_context(self._is_strictly_deterministic):
                return function()
        except RuntimeError as error:
            if not (self._is_strictly_deterministic and NONDETERMINISM_MESSAGE in str(error)):
                raise
        self._is_strictly_deterministic = False
        return self._run_deterministically(function)

    def _get_captured_step(self, token_count: int) -> CapturedStep | None:
        """Return `None` if the step must run eagerly, as it must after an out-of-memory error."""
        if self._batcher.max_tokens < self._backend.max_batch_tokens:
            self._captured_step = None  # This frees the graphs' memory.
            return None
        if not self._can_capture or token_count > self._batcher.max_tokens:
            return None
        if not self._captured_step:
            self._captured_step = CapturedStep(
                self.classifier, self.parameters, self._compile_layers
            )
        return self._captured_step

    def _compute_source_loss(self, batch: Batch, labels: Array, weights: Array) -> Tensor:
        return self.classifier.compute_loss(
            batch, *map(batch.to_document_tensor, (labels, weights))
        )

    def _compute_features(self, sequences: list[Array]) -> Tensor:
        """Use activation checkpointing, so that memory holds a single micro-batch's activations."""

        def encode_batch(batch: Batch, seed: int) -> Tensor:
            self._backend.set_seed(seed)  # The recomputation needs the same dropout masks.
            with self._backend.autocast():
                return self.classifier.compute_features(batch)[: len(batch.lengths)]

        slices = self._batcher.split_micro_batches(get_lengths(sequences))
        batches = [self._batcher.collate(sequences[rows]) for rows in slices]
        seeds = [int(torch.randint(2**31, ())) for _ in batches]
        features = [
            checkpoint(encode_batch, batch, seed, use_reentrant=False)
            for batch, seed in zip(batches, seeds, strict=True)
        ]
        return torch.cat(features)

    def _backpropagate_loss(self, loss: Tensor) -> Tensor:
        has_adaptation_loss = self._extra_loss or self._batch_loss
        if has_adaptation_loss and not _find_graph_parameters(loss).issubset(self.parameters):
            raise InputError(
                "The loss uses parameters that are not being trained. Attach them to the "
                "classifier in `network`, or call `requires_grad_(False)` on them."
            )
        loss.backward()  # type: ignore[no-untyped-call]
        self._backend.sync()
        return loss.detach()


def _validate_loss(value: Tensor | float, name: str) -> Tensor:
    """Return `value` as a tensor. A constant 0 is valid, and disables the loss."""
    loss = torch.as_tensor(value)
    if loss.numel() != 1:
        raise InputError(f"`{name}` must return a scalar, but has the shape {tuple(loss.shape)}.")
    if not loss.requires_grad and loss != 0:
        raise InputError(
            f"`{name}` returned {loss.item()}, which has no gradient. Compute it in torch, and "
            "don't detach it."
        )
    return loss


def _find_graph_parameters(loss: Tensor) -> set[torch.nn.Parameter]:
    """Return the parameters in the autograd graph of `loss`."""
    frontier = {loss.grad_fn}
    visited_nodes: set[object] = set()
    while frontier := frontier - visited_nodes:
        visited_nodes |= frontier
        frontier = {parent for node in frontier if node for parent, _ in node.next_functions}
    leaves = (getattr(node, "variable", None) for node in visited_nodes)
    return {leaf for leaf in leaves if isinstance(leaf, torch.nn.Parameter)}
