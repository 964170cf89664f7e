"""A linear probe on a frozen encoder, adapted by cross-fitted self-training."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any

from msgspec import Meta

from cdsc_bench import (
    Backend,
    Context,
    Documents,
    LabelledDocuments,
    Method,
    Pretrained,
    entry_name,
    hookimpl,
)
from cdsc_bench.numerics import Array, np
from cdsc_bench_plugins.components.pseudo_labels import (
    cross_fit_scores,
    score_folds_separately,
    select_most_confident,
)
from cdsc_bench_plugins.components.templates import validate_template
from cdsc_bench_plugins.methods.frozen_encoder import LinearProbeMethod
from cdsc_bench_plugins.methods.ranges import NonNegativeInt, Positive, PositiveInt, SequenceLength
from cdsc_bench_plugins.neural.features import CachedOutputs, ClozeFeatures, SentenceEmbeddings
from cdsc_bench_plugins.neural.sentence_model import read_sentence_model
from cdsc_bench_plugins.neural.transformer.linear_probe import LinearProbe, ProbeTrainer

PositiveFraction = Annotated[float, Meta(gt=0, le=1)]

CLOZE_TEMPLATE = "It was {mask}. {text}"
CLOZE_DEPTH = 5 / 6
"""Layer 20 of 24. The layers above it are specialized in predicting the masked word."""
FOLD_COUNT = 3


@dataclass
class Probe(LinearProbeMethod):
    """Logistic regression on a frozen encoder, with cross-fitted self-training on the target.

    A masked language model reads each text in a cloze template. The features are one layer's state
    at the mask, and its mean state. A sentence-embedding model provides its own embedding.

    Each round pseudo-labels the most confident texts of each predicted class, and scores every text
    again with a fit on the source and the pseudo-labels of the other folds. The final probe is
    fitted on the source and the pseudo-labels of all folds.
    """

    name = "probe"
    entry_title = "{model} probe"
    memory_gb = 4.0

    model: str = "FacebookAI/roberta-large"
    """A masked language model or a sentence-embedding model, on the hub or in a directory."""
    max_length: SequenceLength = 512
    """A longer text keeps this many tokens, half from each end. A sentence-embedding model's own
    length applies if it is lower."""
    template: str | None = None
    """The encoder's input. The default is "It was {mask}. {text}" for a masked language model, and
    "{text}" for a sentence-embedding model."""
    depth: PositiveFraction | None = None
    """Fraction of the layers, from the bottom, that is computed. The default is 5/6 for a masked
    language model, and 1 for a sentence-embedding model."""
    c: Positive = 0.001
    """Inverse of the L2 penalty, on standardized features."""
    balance: bool | None = None
    """Whether all classes have equal weight, in the source and in the pseudo-labels. Without that,
    a weak probe drifts towards its most predicted class. The default is true, except for a masked
    language model on two classes."""
    rounds: NonNegativeInt = 4
    """Number of self-training rounds. With 0, the target is not used."""
    fraction: PositiveFraction = 0.9
    """Fraction of each predicted class that is pseudo-labelled."""
    max_target_texts: PositiveInt = 10_000
    """Maximum number of unlabelled texts to encode and adapt to."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.rounds:
            vars(self).update(uses_target=False, uses_seed=False)

    @classmethod
    def format_entry_title(cls, parameters: Mapping[str, Any]) -> str:
        return "{model} adaptive probe" if parameters["rounds"] else cls.entry_title

    @property
    def baseline(self) -> str | None:
        if not self.rounds:
            return None
        defaults = type(self)
        return entry_name(
            replace(
                self,
                rounds=0,
                fraction=defaults.fraction,
                max_target_texts=defaults.max_target_texts,
            )
        )

    def build_features(self, pretrained: Pretrained, backend: Backend) -> CachedOutputs:
        if config := read_sentence_model(pretrained):
            template, depth = self.template or "{text}", self.depth or 1.0
            validate_template(template, "text")
            return SentenceEmbeddings(pretrained, backend, config, self.max_length, template, depth)
        template, depth = self.template or CLOZE_TEMPLATE, self.depth or CLOZE_DEPTH
        validate_template(template, "mask", "text")
        return ClozeFeatures(pretrained, backend, self.max_length, template, depth)

    def fit(self, source: LabelledDocuments, target: Documents, context: Context) -> None:
        self.features = self.build_features(self.pretrained(), context.backend)
        balance = self.balance
        if balance is None:
            balance = isinstance(self.features, SentenceEmbeddings) or len(source.classes) > 2
        trainer = ProbeTrainer(self.features.transform(source), source.labels, self.c, balance)
        self.probe = trainer.fit_source()
        # The subset does not depend on the seed, so that all seeds share its cached features.
        target_texts = list(dict.fromkeys(target.texts))[: self.max_target_texts]
        if self.rounds and target_texts:
            target_features = self.features.transform(Documents(target_texts))
            self.probe = self._self_train(trainer, target_features, context.seed)

    def _self_train(self, trainer: ProbeTrainer, features: Array, seed: int) -> LinearProbe:
        def fit_predict(pseudo_labels: Array, is_held_out: Array) -> Array:
            probe = trainer.fit_pseudo_labels(features, pseudo_labels)
            return probe.predict_proba(features[is_held_out])

        probabilities = cross_fit_scores(
            self.probe.predict_proba(features),
            select_most_confident,
            score_folds_separately(fit_predict),
            fractions=[self.fraction] * self.rounds,
            fold_count=FOLD_COUNT,
            rng=np.random.default_rng(seed),
        )
        pseudo_labels = select_most_confident(probabilities, self.fraction)
        return trainer.fit_pseudo_labels(features, pseudo_labels)


@hookimpl
def register_methods(register: Callable[[type[Method]], None]) -> None:
    register(Probe)
