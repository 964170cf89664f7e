"""Two CNNs over shared word embeddings, with pivot prediction as an auxiliary task.

One encodes the text. The other encodes it with the pivots masked, and is trained on both domains to
predict which classes' pivots it contained. The class head uses both. Pivots are the words that are
frequent in both domains and have the highest

    p(w|y) log(p(w|y) / p(w|not y))
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from cdsc_bench import Context, LabelledDocuments, Method, hookimpl
from cdsc_bench_plugins.components.baseline import source_only_baseline
from cdsc_bench_plugins.components.pivots import (
    assign_pivot_classes,
    compute_weighted_log_likelihood_ratios,
    find_shared_features,
)
from cdsc_bench_plugins.methods.ranges import (
    FractionBelowOne,
    NonNegative,
    Positive,
    PositiveInt,
    ProperShare,
)
from cdsc_bench_plugins.methods.word_embedding import WordEmbeddingMethod

if TYPE_CHECKING:
    from torch import nn

    from cdsc_bench_plugins.neural.word_models.ragged_batches import TokenizedTexts


@source_only_baseline
@dataclass
class CNN(WordEmbeddingMethod):
    """A convolutional network on the source's words: the baseline of cnn-aux."""

    name: ClassVar[str] = "cnn"
    entry_title: ClassVar[str] = "CNN on words"
    citation = "Yu and Jiang 2016"

    learning_rate: Positive = 0.003
    dropout: FractionBelowOne = 0.5
    tuning: NonNegative = 0.0
    words: PositiveInt = 100
    """Maximum number of words per document. Longer documents are truncated."""
    filters: PositiveInt = 100
    """Number of convolution filters."""

    def _get_length_limits(self) -> tuple[int, None]:
        return self.words, None

    def _build_encoders(self, embedding_size: int, count: int) -> list[nn.Module]:
        from cdsc_bench_plugins.neural.word_models.encoders import ConvolutionalEncoder

        return [ConvolutionalEncoder(embedding_size, self.filters) for _ in range(count)]

    def _fit_network(
        self, texts: TokenizedTexts, source: LabelledDocuments, context: Context
    ) -> None:
        encoders = self._build_encoders(texts.embedding_size, 1)
        self._train_encoders(encoders, self.filters, texts, source, context)


@dataclass
class CNNAux(CNN):
    """A CNN, plus a second one that is trained to predict masked pivots in both domains."""

    name = "cnn-aux"
    entry_title = "CNN-aux (pivot tasks)"
    uses_target = True

    documents: PositiveInt = 5
    """Document frequency that a pivot must exceed in each domain."""
    pivots: ProperShare = 0.25
    """Fraction of each class's candidate words that become pivots."""

    def _fit_network(
        self, texts: TokenizedTexts, source: LabelledDocuments, context: Context
    ) -> None:
        x = texts.build_binary_features()
        x_source, x_target = x[: len(source)], x[len(source) :]
        ratios = compute_weighted_log_likelihood_ratios(
            x_source, source.labels, len(source.classes)
        )
        candidates = find_shared_features(x_source, x_target, self.documents)
        pivot_classes = assign_pivot_classes(texts.vocabulary, candidates, ratios, self.pivots)
        encoders = self._build_encoders(texts.embedding_size, 2)
        self._train_encoders(
            encoders, self.filters, texts, source, context, pivot_classes=pivot_classes
        )


@hookimpl
def register_methods(register: Callable[[type[Method]], None]) -> None:
    register(CNN)
    register(CNNAux)
