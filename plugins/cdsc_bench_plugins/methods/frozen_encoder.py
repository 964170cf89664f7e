"""A linear probe on a frozen pretrained encoder."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from cdsc_bench import (
    Backend,
    Context,
    Documents,
    LabelledDocuments,
    Method,
    ModelState,
    Pretrained,
    hookimpl,
)
from cdsc_bench.numerics import Array
from cdsc_bench_plugins.methods.ranges import Positive
from cdsc_bench_plugins.methods.transformer import EncoderMethod
from cdsc_bench_plugins.neural.features import CachedOutputs, EncoderOutputs
from cdsc_bench_plugins.neural.sentence_model import Pooling
from cdsc_bench_plugins.neural.transformer.linear_probe import LinearProbe, ProbeTrainer


class LinearProbeMethod(EncoderMethod):
    """A method whose `fit` sets `features`, and the `probe` that classifies them."""

    features: CachedOutputs
    probe: LinearProbe

    @abstractmethod
    def build_features(self, pretrained: Pretrained, backend: Backend) -> CachedOutputs:
        """Return the features that the probe reads, from `pretrained` running on `backend`."""

    def predict_proba(self, documents: Documents) -> Array:
        return self.probe.predict_proba(self.features.transform(documents))

    def save_state(self) -> ModelState:
        """Export the probe. The encoder is not copied, but referred to by name and revision."""
        arrays = {"weights": self.probe.weights, "bias": self.probe.bias}
        return ModelState(arrays, self.export_pretrained())

    def load_state(self, state: ModelState, backend: Backend) -> None:
        pretrained = self.restore_pretrained(state.values)
        self.features = replace(self.build_features(pretrained, backend), use_cache=False)
        self.probe = LinearProbe(state.arrays["weights"], state.arrays["bias"])


@dataclass
class FrozenEncoder(LinearProbeMethod):
    """Logistic regression on the cached outputs of a frozen encoder."""

    name = "frozen-encoder"
    entry_title = "Frozen {model}"
    uses_target = uses_seed = False
    memory_gb = 3.0

    model: str = "FacebookAI/roberta-base"
    layer: int = -1
    """Index of the layer to pool. 0 is the embeddings, and -1 the last layer."""
    pooling: Pooling = "mean"
    """The mean over all tokens, or the classification token."""
    c: Positive = 0.01
    """Inverse of the L2 penalty, on standardized features."""

    @classmethod
    def format_entry_title(cls, parameters: Mapping[str, Any]) -> str:
        """Omit the parameters, which are appended only if they distinguish two entries."""
        return cls.entry_title

    def build_features(self, pretrained: Pretrained, backend: Backend) -> CachedOutputs:
        return EncoderOutputs(pretrained, backend, self.layer, self.pooling, self.max_length)

    def fit(self, source: LabelledDocuments, target: Documents, context: Context) -> None:
        self.features = self.build_features(self.pretrained(), context.backend)
        trainer = ProbeTrainer(self.features.transform(source), source.labels, self.c)
        self.probe = trainer.fit_source()


@hookimpl
def register_methods(register: Callable[[type[Method]], None]) -> None:
    register(FrozenEncoder)
