"""A linear head on any feature extractor, and its training loop with early stopping."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from cdsc_bench import Context, InputError, LabelledDocuments, TrainingError, select_random_holdout
from cdsc_bench.numerics import Array
from cdsc_bench_plugins.backends.torch_backend import TorchBackend

INFERENCE_BATCH_SIZE = 200


@dataclass(frozen=True, kw_only=True)
class TrainingConfig:
    """The hyperparameters of `train_classifier`."""

    learning_rate: float
    batch_size: int
    """Source documents per step."""
    dropout: float
    """Dropout probability of the extracted features."""
    validation_fraction: float
    max_epochs: int
    patience: int
    """Number of epochs without a lower validation loss after which training stops."""


@dataclass(frozen=True)
class BatchLoader:
    """Random access to batches of documents. In training, source rows precede target rows."""

    row_count: int
    load_batch: Callable[[Array], Any]
    """Maps row indices to the feature extractor's input, on the backend's device."""


class WordClassifier(nn.Module):
    """A feature extractor followed by a linear classification head.

    Args:
        feature_extractor: Maps a batch to a tensor of shape (documents, `feature_count`).
        feature_count: Input size of the head.
        class_count: Output size of the head.
        backend: The module is moved to its device.
        auxiliary_losses: Modules that map a step's features, row indices and fractional epoch to
            a loss, which is added to the classification loss.
    """

    def __init__(
        self,
        feature_extractor: nn.Module,
        feature_count: int,
        class_count: int,
        backend: TorchBackend,
        auxiliary_losses: Sequence[nn.Module] = (),
    ) -> None:
        super().__init__()
        self.feature_extractor = feature_extractor
        self.head = nn.Linear(feature_count, class_count)
        self.auxiliary_losses = nn.ModuleList(auxiliary_losses)
        self.backend = backend
        backend.move_to_device(self)

    def forward(self, batch: Any) -> Tensor:
        """Return log-probabilities, of shape (documents, classes)."""
        logits: Tensor = self.head(self.feature_extractor(batch))
        return logits.float().log_softmax(dim=1)

    def predict_proba(self, loader: BatchLoader) -> Array:
        """Return the class probabilities of every row of `loader`."""
        log_probabilities = self.map_batches(self, loader, np.arange(loader.row_count))
        return np.asarray(np.exp(log_probabilities), float)

    def map_batches(
        self, function: Callable[[Any], Tensor], loader: BatchLoader, rows: Array
    ) -> Array:
        """Apply a function to batches of rows, without gradients.

        Args:
            function: Maps a batch to a tensor with one row per document.
            loader: Provides the batches.
            rows: Row indices into `loader`.

        Returns:
            The concatenated outputs.
        """
        with torch.no_grad(), self.backend.deterministic_context(), self.backend.autocast():
            outputs = [
                function(loader.load_batch(batch_rows)).cpu()
                for batch_rows in _split_into_batches(rows, INFERENCE_BATCH_SIZE)
            ]
        return torch.cat(outputs).numpy()


def train_classifier(
    classifier: WordClassifier,
    loader: BatchLoader,
    source: LabelledDocuments,
    config: TrainingConfig,
    context: Context,
    metric_name: str = "validation_loss",
) -> None:
    """Train a classifier in place, and restore the weights with the lowest validation loss.

    Args:
        classifier: If it has auxiliary losses, each step adds a batch of target rows.
        loader: The source's rows, followed by the target's.
        source: The labelled source. Part of it is held out for validation.
        config: The hyperparameters.
        context: The seed and the metric log.
        metric_name: The name under which each epoch's validation loss is logged.

    Raises:
        InputError: The source has fewer than two distinct texts.
        TrainingError: The validation loss is not finite.
    """
    backend = classifier.backend
    rng = np.random.default_rng(context.seed)
    is_held_out = select_random_holdout(source.texts, config.validation_fraction, rng)
    if not is_held_out.any():
        raise InputError(
            f"Early stopping needs at least 2 distinct source texts, not {len(set(source.texts))}."
        )
    train_rows, validation_rows = np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)
    target_rows = np.arange(len(source), loader.row_count)
    optimizer = backend.create_optimizer(classifier.parameters(), config.learning_rate)
    labels = torch.tensor(source.labels, dtype=torch.long, device=backend.device)
    best_loss, best_epoch, best_state = math.inf, 0, {}

    def compute_loss(rows: Array, source_rows: Array, fractional_epoch: float) -> Tensor:
        features = classifier.feature_extractor(loader.load_batch(rows))
        if config.dropout:
            features = backend.apply_dropout(features, config.dropout)
        loss = cross_entropy(classifier.head(features[: len(source_rows)]), labels[source_rows])
        for auxiliary_loss in classifier.auxiliary_losses:
            loss = loss + auxiliary_loss(features, rows, fractional_epoch)
        return loss

    for epoch in range(config.max_epochs):
        batches = _sample_batches(train_rows, target_rows, config.batch_size, rng)
        for step, (source_batch, target_batch) in enumerate(batches):
            rows = (
                np.r_[source_batch, target_batch] if classifier.auxiliary_losses else source_batch
            )
            with backend.deterministic_context():
                with backend.autocast():
                    loss = compute_loss(rows, source_batch, epoch + step / len(batches))
                loss.backward()  # type: ignore[no-untyped-call]
            backend.step_optimizer(optimizer)
            optimizer.zero_grad()

        validation_loss = _compute_mean_loss(classifier, loader, validation_rows, source.labels)
        if not math.isfinite(validation_loss):
            raise TrainingError(
                f"The validation loss is {validation_loss} in epoch {epoch + 1}, at a learning "
                f"rate of {config.learning_rate:g}. Lower learning_rate."
            )
        context.log(metric_name, validation_loss, epoch + 1)
        if validation_loss < best_loss:
            best_loss, best_epoch = validation_loss, epoch
            best_state = copy.deepcopy(classifier.state_dict())
        elif epoch - best_epoch >= config.patience:
            break
    classifier.load_state_dict(best_state)


def _sample_batches(
    source_rows: Array, target_rows: Array, batch_size: int, rng: np.random.Generator
) -> list[tuple[Array, Array]]:
    """Return one epoch of shuffled source batches, each with a target batch of equal size."""
    # A child generator shuffles the target, so a method and its baseline get equal source batches.
    shuffled_target_rows = np.resize(rng.spawn(1)[0].permutation(target_rows), len(source_rows))
    source_batches = _split_into_batches(rng.permutation(source_rows), batch_size)
    target_batches = _split_into_batches(shuffled_target_rows, batch_size)
    return list(zip(source_batches, target_batches, strict=True))


def _compute_mean_loss(
    classifier: WordClassifier, loader: BatchLoader, rows: Array, labels: Array
) -> float:
    """Return the mean cross-entropy of `rows`, which index both `loader` and `labels`."""
    log_probabilities = classifier.map_batches(classifier, loader, rows)
    return -float(log_probabilities[np.arange(len(rows)), labels[rows]].mean())


def _split_into_batches(rows: Array, batch_size: int) -> list[Array]:
    return np.split(rows, range(batch_size, len(rows), batch_size))
