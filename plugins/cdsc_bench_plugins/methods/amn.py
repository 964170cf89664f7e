"""The adversarial memory network. Its memory is the document's word embeddings m_i.

From a learnt query q, each hop computes

    h_i = tanh(W m_i + b),    a = softmax(h_i.q),    q <- sum a_i m_i + linear(q)

The last q feeds the class head and, through gradient reversal, a domain head. Attention therefore
concentrates on domain-invariant words that predict the class.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from cdsc_bench import Context, LabelledDocuments, Method, hookimpl
from cdsc_bench_plugins.components.baseline import source_only_baseline
from cdsc_bench_plugins.methods.ranges import NonNegative, PositiveInt
from cdsc_bench_plugins.methods.word_embedding import WordEmbeddingMethod

if TYPE_CHECKING:
    from torch import nn

    from cdsc_bench_plugins.neural.word_models.ragged_batches import TokenizedTexts


@source_only_baseline
@dataclass
class MemoryNetwork(WordEmbeddingMethod):
    """A memory network on the source's words: the baseline of amn."""

    name: ClassVar[str] = "memory-network"
    entry_title: ClassVar[str] = "Memory network"
    citation = "Li et al. 2017"

    words: PositiveInt = 500
    """Maximum number of words per document. Longer documents are truncated."""
    hops: PositiveInt = 3
    """Number of attention hops."""

    def _get_length_limits(self) -> tuple[int, None]:
        return self.words, None

    def _build_encoders(self, embedding_size: int, count: int) -> list[nn.Module]:
        from cdsc_bench_plugins.neural.word_models.encoders import MemoryEncoder

        return [MemoryEncoder(embedding_size, self.hops) for _ in range(count)]

    def _fit_network(
        self, texts: TokenizedTexts, source: LabelledDocuments, context: Context
    ) -> None:
        self._train_memory_encoder(texts, source, context, reversal=0)

    def _train_memory_encoder(
        self, texts: TokenizedTexts, source: LabelledDocuments, context: Context, reversal: float
    ) -> None:
        encoders = self._build_encoders(texts.embedding_size, 1)
        self._train_encoders(
            encoders, texts.embedding_size, texts, source, context, reversal=reversal
        )


@dataclass
class AMN(MemoryNetwork):
    """A memory network with domain-adversarial training."""

    name = "amn"
    entry_title = "AMN (adversarial memory)"
    uses_target = True

    reversal: NonNegative = 0.1
    """Gradient reversal coefficient of the domain-adversarial loss."""

    def _fit_network(
        self, texts: TokenizedTexts, source: LabelledDocuments, context: Context
    ) -> None:
        self._train_memory_encoder(texts, source, context, self.reversal)


@hookimpl
def register_methods(register: Callable[[type[Method]], None]) -> None:
    register(MemoryNetwork)
    register(AMN)
