"""Base class for small networks over pretrained word embeddings."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from cdsc_bench import (
    Backend,
    Context,
    Documents,
    InputError,
    LabelledDocuments,
    ModelState,
    Pretrained,
)
from cdsc_bench.numerics import Array, np
from cdsc_bench_plugins.backends.torch_backend import TorchBackend
from cdsc_bench_plugins.components.pivots import NO_PIVOT
from cdsc_bench_plugins.components.sparse_features import select_top_k
from cdsc_bench_plugins.methods.early_stopping import EarlyStoppingMixin
from cdsc_bench_plugins.methods.ranges import NonNegative, Positive
from cdsc_bench_plugins.neural.pretrained_method import PretrainedMethod
from cdsc_bench_plugins.neural.word_models.embeddings import WordEmbeddings, resolve_embeddings

if TYPE_CHECKING:
    from torch import nn

    from cdsc_bench_plugins.neural.word_models.ragged_batches import TokenizedTexts

MAX_TUNED_WORDS = 5000


@dataclass
class WordEmbeddingMethod(EarlyStoppingMixin, PretrainedMethod):
    """A network whose input is pretrained word embeddings."""

    uses_only_word_embeddings = True

    model: str = "google-bert/bert-base-uncased"
    """Source of the embeddings: a hub model, a model directory, or a file in word2vec format."""
    scale: Positive = 0.15
    """Root mean square to which each word embedding is scaled."""
    tuning: NonNegative = 1.0
    """Learning rate multiplier for the embeddings of frequent source words. 0 freezes them."""

    def resolve_pretrained(self) -> Pretrained:
        return resolve_embeddings(self.model, self.revision)

    def fit(self, source: LabelledDocuments, target: Documents, context: Context) -> None:
        self.backend = self._seed_backend(context)
        self.embeddings = WordEmbeddings(self.pretrained(), self.scale)
        texts = self._tokenize_texts(
            source.texts + target.texts if self.uses_target else source.texts
        )
        if not texts.embeddings.any():
            raise InputError(f"model={self.model} has no embedding for any word of the texts.")
        self._fit_network(texts, source, context)

    def predict_proba(self, documents: Documents) -> Array:
        loader = self.embedding_layer.build_loader(self._tokenize_texts(documents.texts))
        return self.classifier.predict_proba(loader)

    def save_state(self) -> ModelState:
        from cdsc_bench_plugins.neural.saved_weights import export_weights

        classifier, layer = self.classifier, self.embedding_layer
        arrays = export_weights(classifier, classifier.auxiliary_losses.parameters())
        if (axes := self.embeddings.get_axes()) is not None:
            arrays["axes"] = axes
        values = {
            "embedding_size": layer.offsets.shape[1],
            "encoder_count": len(layer.encoders),
            "feature_count": classifier.head.in_features,
            "class_count": classifier.head.out_features,
            "tuned_words": list(layer.offset_indices),
            "pivots": sorted(layer.pivots),
        }
        return ModelState(arrays, self.export_pretrained() | values)

    def load_state(self, state: ModelState, backend: Backend) -> None:
        from cdsc_bench_plugins.neural.saved_weights import restore_weights
        from cdsc_bench_plugins.neural.word_models.embedding_layer import TunableEmbedding
        from cdsc_bench_plugins.neural.word_models.trainer import WordClassifier

        values, size = state.values, state.values["embedding_size"]
        self.backend = TorchBackend.from_backend(backend)
        pretrained = self.restore_pretrained(values)
        self.embeddings = WordEmbeddings(pretrained, self.scale, state.arrays.get("axes"))
        encoders = self._build_encoders(size, values["encoder_count"])
        self.embedding_layer = TunableEmbedding(
            encoders, size, values["tuned_words"], self.tuning, frozenset(values["pivots"])
        )
        self.classifier = WordClassifier(
            self.embedding_layer, values["feature_count"], values["class_count"], self.backend
        )
        restore_weights(self.classifier, state.arrays)

    @abstractmethod
    def _build_encoders(self, embedding_size: int, count: int) -> list[nn.Module]:
        """Return `count` untrained encoders of the final network."""

    @abstractmethod
    def _get_length_limits(self) -> tuple[int, int | None]:
        """Return `max_words` and `max_sentences` for `TokenizedTexts.from_texts`."""

    @abstractmethod
    def _fit_network(
        self, texts: TokenizedTexts, source: LabelledDocuments, context: Context
    ) -> None:
        """Build the encoders and call `_train_encoders`. In `texts`, the source comes first."""

    def _tokenize_texts(self, texts: list[str]) -> TokenizedTexts:
        from cdsc_bench_plugins.neural.word_models.ragged_batches import TokenizedTexts

        return TokenizedTexts.from_texts(
            texts, self.embeddings.embed_words, *self._get_length_limits()
        )

    def _train_encoders(
        self,
        encoders: Sequence[nn.Module],
        encoder_size: int,
        texts: TokenizedTexts,
        source: LabelledDocuments,
        context: Context,
        *,
        reversal: float = 0.0,
        pivot_classes: Array | None = None,
        metric_name: str = "validation_loss",
    ) -> None:
        """Set `self.embedding_layer` and `self.classifier`, and train them.

        Args:
            encoders: One encoder, or two with `pivot_classes`.
            encoder_size: Number of output features of each encoder.
            texts: The source's texts, followed by the target's.
            source: The labelled source.
            context: The seed and the metric log.
            reversal: If positive, the first encoder is trained domain-adversarially, with this
                gradient reversal coefficient.
            pivot_classes: A class index or `NO_PIVOT` for each vocabulary word. The second
                encoder's input has the pivots masked, and it is trained to predict their classes.
            metric_name: The name under which the validation loss is logged.
        """
        from cdsc_bench_plugins.neural.word_models.embedding_layer import TunableEmbedding
        from cdsc_bench_plugins.neural.word_models.losses import DomainLoss, PivotLoss
        from cdsc_bench_plugins.neural.word_models.trainer import WordClassifier, train_classifier

        x = texts.build_binary_features()
        class_count = len(source.classes)
        auxiliary_losses: list[nn.Module] = []
        if reversal:
            auxiliary_losses.append(DomainLoss(encoder_size, len(source), reversal))
        pivots: frozenset[str] = frozenset()
        if pivot_classes is not None:
            has_pivot = x @ (pivot_classes[:, None] == np.arange(class_count)) > 0
            auxiliary_losses.append(PivotLoss(encoder_size, has_pivot))
            pivot_ids = np.flatnonzero(pivot_classes != NO_PIVOT)
            pivots = frozenset(texts.vocabulary[word_id] for word_id in pivot_ids)
            context.log("pivots", len(pivots))
        tuned_words = []
        if self.tuning:
            frequencies = x[: len(source)].sum(axis=0)
            tuned_ids = select_top_k(np.flatnonzero(frequencies), frequencies, MAX_TUNED_WORDS)
            tuned_words = [texts.vocabulary[word_id] for word_id in tuned_ids]

        self.embedding_layer = TunableEmbedding(
            encoders, texts.embedding_size, tuned_words, self.tuning, pivots
        )
        feature_count = encoder_size * len(encoders)
        self.classifier = WordClassifier(
            self.embedding_layer, feature_count, class_count, self.backend, auxiliary_losses
        )
        loader = self.embedding_layer.build_loader(texts)
        config = self._build_training_config()
        train_classifier(self.classifier, loader, source, config, context, metric_name)
