"""Classifiers on top of an encoder."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial

from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from cdsc_bench.numerics import Array
from cdsc_bench_plugins.neural.batches import Batch
from cdsc_bench_plugins.neural.transformer import compiled_layers
from cdsc_bench_plugins.neural.transformer.encoder import Encoder, use_eval_mode
from cdsc_bench_plugins.neural.transformer.frozen_layers import FrozenLayers
from cdsc_bench_plugins.neural.transformer.user_code import contains_user_code

HEAD_HIDDEN_SIZE = 1024
HEAD_DROPOUT = 0.1


class EncoderClassifier(nn.Module):
    """The base class of the models that `train` accepts. Subclasses implement `compute_logits`."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.encoder = encoder
        self.frozen_layers: FrozenLayers | None = None
        self.completed_steps = 0
        """The total step count of the completed training stages."""
        self.progress = 0.0
        """The completed fraction of the current training stage."""
        self._compiled_layers: compiled_layers.CompiledLayers | None = None

    def compute_logits(self, batch: Batch) -> Tensor:
        """Return the logits of `batch`, with the shape (documents, classes)."""
        raise NotImplementedError

    def forward(self, batch: Batch) -> Tensor:
        """Return the float32 logits of `batch`, using the frozen layers' cached output."""
        with self._use_cached_outputs(batch):
            return self.compute_logits(batch).float()

    def compute_loss(self, batch: Batch, labels: Tensor, weights: Tensor) -> Tensor:
        """Return the sum of the documents' cross-entropies, each times its element of `weights`."""
        return (cross_entropy(self(batch), labels, reduction="none") * weights).sum()

    def supports_fast_path(self) -> bool:
        """Return whether a forward pass is a function of only the batch's tensors and weights."""
        return False

    def compute_features(self, batch: Batch) -> Tensor:
        """Return `encoder.summary(batch)` in float32, using the frozen layers' cached output."""
        with self._use_cached_outputs(batch):
            return self.encoder.summary(batch).float()

    def get_frozen_parameters(self) -> list[nn.Parameter]:
        """Return the parameters whose output is cached, or `[]` if the cache does not apply."""
        return self.frozen_layers.get_frozen_parameters() if self.frozen_layers else []

    def tokenize(self, texts: Sequence[str]) -> list[Array]:
        """Return the token sequence that the classifier reads for each of `texts`."""
        return self.encoder.tokenize(texts)

    def predict_proba(self, texts: list[str]) -> Array:
        """Return a row of class probabilities for each of `texts`, computed without dropout."""
        with use_eval_mode(self):
            sequences = self.tokenize(texts)
            is_long_fit = self.completed_steps >= compiled_layers.MIN_TRAINING_STEPS
            if is_long_fit and self.supports_fast_path():
                return self._predict_with_compiled_layers(sequences)
            return self.encoder.map_batches(sequences, self._compute_probabilities)

    def _predict_with_compiled_layers(self, sequences: list[Array]) -> Array:
        predict = partial(
            self.encoder.batcher.map_batches,
            self.encoder.model,
            function=self._compute_probabilities,
            round_shape=True,
        )
        if not self._compiled_layers:
            self._compiled_layers = compiled_layers.CompiledLayers(self.encoder, predict)
        with self._compiled_layers.activate():
            return predict(sequences)

    def _compute_probabilities(self, batch: Batch) -> Tensor:
        probabilities: Tensor = self(batch).softmax(dim=1)
        return probabilities

    def _use_cached_outputs(self, batch: Batch) -> AbstractContextManager[None]:
        if self.frozen_layers and self.get_frozen_parameters():
            return self.frozen_layers.use_cached_outputs(batch)
        return nullcontext()


class MLPClassifier(EncoderClassifier):
    """The head of Myagmar et al. 2019: GELU(x W1 + b1) W2 + b2, on the classification token."""

    def __init__(self, encoder: Encoder, class_count: int) -> None:
        super().__init__(encoder)
        self.head = nn.Sequential(
            nn.Dropout(HEAD_DROPOUT),
            nn.Linear(encoder.width, HEAD_HIDDEN_SIZE),
            nn.GELU(),
            nn.Linear(HEAD_HIDDEN_SIZE, class_count),
        )
        encoder.backend.move_to_device(self.head)

    def supports_fast_path(self) -> bool:
        encoder = self.encoder
        is_supported = encoder.backend.has_fast_path and encoder.batcher.is_packed
        return is_supported and not (self.frozen_layers or contains_user_code(self))

    def compute_logits(self, batch: Batch) -> Tensor:
        logits: Tensor = self.head(self.encoder.summary(batch))
        return logits
