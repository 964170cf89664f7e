"""The source-only baseline of the instance-weighting methods."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from cdsc_bench import (
    Context,
    Documents,
    LabelledDocuments,
    Method,
    ModelState,
    NgramState,
    hookimpl,
)
from cdsc_bench.numerics import Array, np
from cdsc_bench_plugins.components.baseline import source_only_baseline
from cdsc_bench_plugins.components.naive_bayes import NaiveBayes
from cdsc_bench_plugins.components.sparse_features import fit_source_vocabulary
from cdsc_bench_plugins.methods.ranges import Positive, PositiveInt


@source_only_baseline
@dataclass
class NoAdaptation(Method):
    """Naive Bayes on the source's unigrams and bigrams. The target is not used."""

    name = "no-adaptation"
    entry_title = "Naive Bayes"
    citation = "Xu et al. 2018"
    uses_target: ClassVar[bool] = False
    uses_seed: ClassVar[bool] = False
    uses_backend = False
    default_candidate = True

    min_count: PositiveInt = 4
    """Minimum number of occurrences of an n-gram in the source."""
    binary: bool = True
    """Count an n-gram at most once per document."""
    smoothing: Positive = 1.0
    """Pseudo-count added to the count of each n-gram in each class."""

    def fit(self, source: LabelledDocuments, target: Documents, context: Context) -> None:
        self.fit_weighted(source, np.ones(len(source)))

    def fit_weighted(self, source: LabelledDocuments, weights: Array) -> None:
        """Fit the vocabulary and the classifier.

        Args:
            source: The training documents.
            weights: An instance weight for each document.

        Raises:
            InputError: No n-gram occurs `min_count` times.
        """
        self.vocabulary = fit_source_vocabulary(source, self.min_count)
        self.classifier = NaiveBayes.fit(
            self.vocabulary.transform(source, binary=self.binary),
            np.eye(len(source.classes))[source.labels] * weights[:, None],
            self.smoothing,
        )

    def predict_proba(self, documents: Documents) -> Array:
        x = self.vocabulary.transform(documents, binary=self.binary)
        return self.classifier.predict_proba(x)

    def save_state(self) -> ModelState:
        weights, bias = self.classifier.log_likelihood, self.classifier.log_prior
        return NgramState.from_terms(self.vocabulary.terms, weights, bias, binary=self.binary)


@hookimpl
def register_methods(register: Callable[[type[Method]], None]) -> None:
    register(NoAdaptation)
