"""Domain-adversarial training: learn features that are discriminative and domain-invariant.

    h = s(W x + b)
    E = loss(label head(h), y) - lambda loss(domain head(h), d)

The domain head maximises E and the rest minimises it, in one step, through gradient reversal.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar

from cdsc_bench import (
    Backend,
    Context,
    Documents,
    InputError,
    LabelledDocuments,
    Method,
    ModelState,
    Vocabulary,
    hookimpl,
)
from cdsc_bench.numerics import Array, np
from cdsc_bench_plugins.backends.torch_backend import TorchBackend, torch
from cdsc_bench_plugins.components.baseline import source_only_baseline
from cdsc_bench_plugins.methods.early_stopping import EarlyStoppingMixin
from cdsc_bench_plugins.methods.ranges import NonNegative, PositiveInt, ProperShare

if TYPE_CHECKING:
    from cdsc_bench_plugins.neural.word_models.trainer import BatchLoader, TrainingConfig


@source_only_baseline
@dataclass
class MLP(EarlyStoppingMixin, Method):
    """One hidden layer on the source's unigrams and bigrams: the baseline of dann and damsda."""

    name: ClassVar[str] = "mlp"
    entry_title: ClassVar[str] = "MLP on n-grams"
    citation = "Ganin et al. 2016"

    features: PositiveInt = 5000
    """Number of most frequent n-grams in the input."""
    hidden: PositiveInt = 50
    """Number of hidden units."""

    def fit(self, source: LabelledDocuments, target: Documents, context: Context) -> None:
        from cdsc_bench_plugins.neural.word_models.trainer import WordClassifier, train_classifier

        self.backend = self._seed_backend(context)
        domains = (source, target) if self.uses_target else (source,)
        self.vocabulary = Vocabulary.fit(*domains, limit=self.features)
        if not len(self.vocabulary):
            raise InputError("The vocabulary is empty: no text has a word of at least two letters.")
        x = self._extract_features(*domains)
        hidden_layer = self._build_hidden_layer(x.shape[1])
        auxiliary_losses = self._build_auxiliary_losses(source)
        self.classifier = WordClassifier(
            hidden_layer, self.hidden, len(source.classes), self.backend, auxiliary_losses
        )
        config = self._build_training_config()
        train_classifier(self.classifier, _build_loader(x), source, config, context)

    def _build_hidden_layer(self, input_size: int) -> torch.nn.Module:
        self._input_size = input_size
        return torch.nn.Sequential(torch.nn.Linear(input_size, self.hidden), torch.nn.Sigmoid())

    def _build_auxiliary_losses(self, source: Documents) -> list[torch.nn.Module]:
        return []

    def _extract_features(self, *domains: Documents) -> torch.Tensor:
        matrices = [
            self.vocabulary.transform(documents, binary=True).astype(bool).toarray()
            for documents in domains
        ]
        dtype = getattr(torch, self.backend.precision)
        return torch.from_numpy(np.vstack(matrices)).to(self.backend.device, dtype)

    def predict_proba(self, documents: Documents) -> Array:
        return self.classifier.predict_proba(_build_loader(self._extract_features(documents)))

    def save_state(self) -> ModelState:
        from cdsc_bench_plugins.neural.saved_weights import export_weights

        classifier = self.classifier
        values = {
            "terms": self.vocabulary.terms,
            "input_size": self._input_size,
            "class_count": classifier.head.out_features,
        }
        return ModelState(
            export_weights(classifier, classifier.auxiliary_losses.parameters()), values
        )

    def load_state(self, state: ModelState, backend: Backend) -> None:
        from cdsc_bench_plugins.neural.saved_weights import restore_weights
        from cdsc_bench_plugins.neural.word_models.trainer import WordClassifier

        self.backend = TorchBackend.from_backend(backend)
        self.vocabulary = Vocabulary.from_terms(state.values["terms"])
        hidden_layer = self._build_hidden_layer(state.values["input_size"])
        self.classifier = WordClassifier(
            hidden_layer, self.hidden, state.values["class_count"], self.backend
        )
        restore_weights(self.classifier, state.arrays)


@dataclass
class DANN(MLP):
    """One hidden layer with domain-adversarial training, by gradient reversal."""

    name: ClassVar[str] = "dann"
    entry_title: ClassVar[str] = "DANN on n-grams"
    uses_target = True

    reversal: NonNegative = 0.31
    """Gradient reversal coefficient of the domain-adversarial loss: the paper's lambda."""

    def _build_auxiliary_losses(self, source: Documents) -> list[torch.nn.Module]:
        from cdsc_bench_plugins.neural.word_models.losses import DomainLoss

        return [DomainLoss(self.hidden, len(source), self.reversal)]


@dataclass
class DAmSDA(DANN):
    """DANN on the layers of a marginalised denoising autoencoder of both domains.

    As in the paper, it uses a tenth of `learning_rate`, because its input is large and dense.
    """

    name = "damsda"
    entry_title = "DAmSDA (mSDA + DANN)"
    memory_gb = 4.0

    layers: PositiveInt = 5
    """Number of autoencoder layers."""
    noise: ProperShare = 0.5
    """Probability that the autoencoder's corruption removes a feature."""

    def fit(self, source: LabelledDocuments, target: Documents, context: Context) -> None:
        from cdsc_bench_plugins.neural.word_models.msda import DenoisingAutoencoder

        self.autoencoder = DenoisingAutoencoder(self.layers, self.noise)
        super().fit(source, target, context)

    def save_state(self) -> ModelState:
        from cdsc_bench_plugins.neural.saved_weights import export_tensor

        state = super().save_state()
        weights, biases = zip(*self.autoencoder.layers, strict=True)
        arrays = {
            "autoencoder.weights": export_tensor(torch.stack(weights)),
            "autoencoder.biases": export_tensor(torch.stack(biases)),
        }
        return replace(state, arrays={**state.arrays, **arrays})

    def load_state(self, state: ModelState, backend: Backend) -> None:
        from cdsc_bench_plugins.neural.word_models.msda import DenoisingAutoencoder

        super().load_state(state, backend)
        dtype = getattr(torch, self.backend.precision)
        weights, biases = (
            torch.from_numpy(state.arrays[name]).to(self.backend.device, dtype)
            for name in ("autoencoder.weights", "autoencoder.biases")
        )
        self.autoencoder = DenoisingAutoencoder(self.layers, self.noise)
        self.autoencoder.layers = list(zip(weights, biases, strict=True))

    def _extract_features(self, *domains: Documents) -> torch.Tensor:
        return self.autoencoder.encode(super()._extract_features(*domains))

    def _build_training_config(self) -> TrainingConfig:
        return replace(super()._build_training_config(), learning_rate=self.learning_rate / 10)


def _build_loader(x: torch.Tensor) -> BatchLoader:
    from cdsc_bench_plugins.neural.word_models.trainer import BatchLoader

    return BatchLoader(len(x), lambda rows: x.index_select(0, torch.from_numpy(rows).to(x.device)))


@hookimpl
def register_methods(register: Callable[[type[Method]], None]) -> None:
    register(MLP)
    register(DANN)
    register(DAmSDA)
