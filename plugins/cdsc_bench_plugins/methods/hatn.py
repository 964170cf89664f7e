"""The hierarchical attention transfer network: attention over words, then over sentences.

Stage 1 trains one such encoder, P-net, domain-adversarially. Its most attended words are the
pivots. Stage 2 trains from scratch, with position embeddings and a second encoder, NP-net. NP-net
encodes the text with the pivots masked, and is trained on both domains to predict which classes'
pivots it contained. The class head uses both encoders.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from cdsc_bench import Context, LabelledDocuments, Method, hookimpl
from cdsc_bench.numerics import Array, np
from cdsc_bench_plugins.components.baseline import source_only_baseline
from cdsc_bench_plugins.components.pivots import assign_pivot_classes
from cdsc_bench_plugins.methods.ranges import NonNegative, Positive, PositiveInt
from cdsc_bench_plugins.methods.word_embedding import WordEmbeddingMethod

if TYPE_CHECKING:
    from torch import nn

    from cdsc_bench_plugins.neural.word_models.ragged_batches import TokenizedTexts


@source_only_baseline
@dataclass
class HAN(WordEmbeddingMethod):
    """Hierarchical attention on the source's words: the baseline of hatn."""

    name: ClassVar[str] = "han"
    entry_title: ClassVar[str] = "HAN (hierarchical attention)"
    citation = "Li et al. 2018"

    scale: Positive = 1.0
    sentences: PositiveInt = 20
    """Maximum number of sentences per document. Longer documents are truncated."""
    words: PositiveInt = 25
    """Maximum number of words per sentence. Longer sentences are truncated."""
    hidden: PositiveInt = 100
    """Number of dimensions of the attention keys."""

    def _get_length_limits(self) -> tuple[int, int]:
        return self.words, self.sentences

    def _build_encoders(self, embedding_size: int, count: int) -> list[nn.Module]:
        from cdsc_bench_plugins.neural.word_models.encoders import (
            HierarchicalEncoder,
            PositionEmbeddings,
        )

        positions = PositionEmbeddings(embedding_size, self.words, self.sentences)
        return [HierarchicalEncoder(embedding_size, self.hidden, positions) for _ in range(count)]

    def _fit_network(
        self, texts: TokenizedTexts, source: LabelledDocuments, context: Context
    ) -> None:
        embedding_size = texts.embedding_size
        self._train_encoders(
            self._build_encoders(embedding_size, 1), embedding_size, texts, source, context
        )


@dataclass
class HATN(HAN):
    """Hierarchical attention that selects pivots by attention, and is trained to predict them."""

    name = "hatn"
    entry_title = "HATN (attention transfer)"
    uses_target = True

    reversal: NonNegative = 0.1
    """Gradient reversal coefficient of the domain-adversarial loss."""
    votes: PositiveInt = 5
    """Minimum number of source documents in which a pivot is the most attended word."""

    def _fit_network(
        self, texts: TokenizedTexts, source: LabelledDocuments, context: Context
    ) -> None:
        pivot_classes = self._find_pivots(texts, source, context)
        self._train_encoders(
            self._build_encoders(texts.embedding_size, 2),
            texts.embedding_size,
            texts,
            source,
            context,
            reversal=self.reversal,
            pivot_classes=pivot_classes,
        )

    def _find_pivots(
        self, texts: TokenizedTexts, source: LabelledDocuments, context: Context
    ) -> Array:
        """Run stage 1. Each correctly classified document votes for its most attended word."""
        from cdsc_bench_plugins.neural.word_models.encoders import HierarchicalEncoder

        p_net = HierarchicalEncoder(texts.embedding_size, self.hidden)
        self._train_encoders(
            [p_net],
            texts.embedding_size,
            texts,
            source,
            context,
            reversal=self.reversal,
            metric_name="stage_1_loss",
        )
        loader = self.embedding_layer.build_loader(texts)
        source_rows = np.arange(len(source))
        log_probabilities = self.classifier.map_batches(self.classifier, loader, source_rows)
        is_correct = log_probabilities.argmax(axis=1) == source.labels
        top_word_ids = self.classifier.map_batches(
            lambda batches: p_net.find_most_attended_words(*batches), loader, source_rows
        )
        votes = np.zeros((len(texts.vocabulary), len(source.classes)))
        np.add.at(votes, (top_word_ids[is_correct], source.labels[is_correct]), 1)
        candidates = np.flatnonzero(votes.sum(axis=1) >= self.votes)
        return assign_pivot_classes(texts.vocabulary, candidates, votes, fraction=1)


@hookimpl
def register_methods(register: Callable[[type[Method]], None]) -> None:
    register(HAN)
    register(HATN)
