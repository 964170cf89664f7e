"""The training parameters of the small neural methods."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from cdsc_bench import Backend, Context
from cdsc_bench_plugins.backends.torch_backend import TorchBackend
from cdsc_bench_plugins.methods.ranges import FractionBelowOne, Positive, PositiveInt, ProperShare

if TYPE_CHECKING:
    from cdsc_bench_plugins.neural.word_models.trainer import TrainingConfig


@dataclass
class EarlyStoppingMixin:
    """For a `Method` that is trained by Adam with early stopping. List it before the `Method`."""

    uses_target: ClassVar[bool] = False
    libraries: ClassVar[tuple[str, ...]] = ("torch",)
    cores: ClassVar[int] = 2
    memory_gb: ClassVar[float] = 2.0

    learning_rate: Positive = 0.001
    """Learning rate of Adam."""
    batch_size: PositiveInt = 50
    """Source documents per step. An adaptation method adds as many target documents."""
    dropout: FractionBelowOne = 0.0
    """Dropout probability of the features that are passed to the heads."""
    validation: ProperShare = 0.1
    """Fraction of the source that is held out for early stopping."""
    epochs: PositiveInt = 30
    """Maximum number of training epochs."""
    patience: PositiveInt = 2
    """Stop after this many epochs without a lower validation loss."""

    def supports_backend(self, backend_class: type[Backend]) -> bool:
        return issubclass(backend_class, TorchBackend)

    def _build_training_config(self) -> TrainingConfig:
        from cdsc_bench_plugins.neural.word_models.trainer import TrainingConfig

        return TrainingConfig(
            learning_rate=self.learning_rate,
            batch_size=self.batch_size,
            dropout=self.dropout,
            validation_fraction=self.validation,
            max_epochs=self.epochs,
            patience=self.patience,
        )

    def _seed_backend(self, context: Context) -> TorchBackend:
        """Seed the job's backend and return it."""
        backend = TorchBackend.from_backend(context.backend)
        backend.set_seed(context.seed)
        return backend
