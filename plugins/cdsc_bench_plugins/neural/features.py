"""Cached outputs of a frozen model, shared by all methods, tasks and seeds."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

from cdsc_bench import Backend, Documents, InputError, Memo, Pretrained
from cdsc_bench.numerics import Array, np
from cdsc_bench_plugins.neural.sentence_model import Pooling, SentenceModel

if TYPE_CHECKING:
    from torch import Tensor

    from cdsc_bench_plugins.neural.batches import Batch
    from cdsc_bench_plugins.neural.transformer.cloze import ClozeTemplate
    from cdsc_bench_plugins.neural.transformer.encoder import Encoder

TAIL_FRACTION = 0.5
"""A review's conclusion is often at its end, so a truncated text keeps both of its ends."""


@dataclass(frozen=True)
class CachedOutputs(ABC):
    """A vector per text, computed once per machine. A subclass's fields are part of the cache key.

    torch is not imported if every text is cached.
    """

    progress_description: ClassVar[str] = "Encoding texts"

    pretrained: Pretrained
    backend: Backend
    use_cache: bool = field(default=True, kw_only=True)
    """If false, vectors are neither read from the disk nor kept."""

    def transform(self, documents: Documents) -> Array:
        """Encode documents.

        Args:
            documents: The documents to encode.

        Returns:
            An array with a row per document.

        Raises:
            InputError: The model can't be loaded, or it does not support the settings.
        """
        compute_vectors = self._cache if self.use_cache else self._encode_texts
        return compute_vectors(documents.texts)

    @cached_property
    def _cache(self) -> Memo:
        names = [item.name for item in fields(self) if item.name not in ("backend", "use_cache")]
        settings = tuple(getattr(self, name) for name in names)
        backend = self.backend
        directory = Memo.shared_folder(type(self), settings, backend.name, backend.precision)
        return Memo(self.progress_description, self._encode_texts, directory)

    @abstractmethod
    def _encode_texts(self, texts: list[str]) -> Array:
        """Compute a row for each of `texts`."""


@dataclass(frozen=True)
class EncoderOutputs(CachedOutputs):
    """Pooled hidden states, computed once per text and machine.

    torch is not imported if every text is cached.
    """

    layer: int = -1
    """Index of the layer to pool. 0 is the embeddings, and -1 the last layer."""
    pooling: Pooling = "mean"
    """The mean over all tokens, or the classification token."""
    max_length: int = 256
    """Longer texts are truncated to this many tokens."""

    @cached_property
    def _encoder(self) -> Encoder:
        from cdsc_bench_plugins.neural.transformer.encoder import Encoder

        encoder = Encoder.from_pretrained(self.pretrained, self.backend, self.max_length).eval()
        layer_count = encoder.model.config.num_hidden_layers
        if not -layer_count - 1 <= self.layer <= layer_count:
            raise InputError(
                f"`layer={self.layer}` is out of range: {self.pretrained.model} has the layers "
                f"0 to {layer_count}."
            )
        return encoder

    def _encode_texts(self, texts: list[str]) -> Array:
        return _pool_texts(self._encoder, texts, self.pooling, self.layer)


@dataclass(frozen=True)
class SentenceEmbeddings(CachedOutputs):
    """The embeddings of a sentence-embedding model, with its own pooling and normalization."""

    config: SentenceModel
    max_length: int
    """Longer texts are truncated to this many tokens, or to the model's own length if lower."""
    template: str = "{text}"
    depth: float = 1.0
    """The fraction of the layers, from the bottom, that is computed."""

    @cached_property
    def _encoder(self) -> Encoder:
        max_length = min(self.max_length, self.config.max_length or self.max_length)
        return _load_lower_layers(self.pretrained, self.backend, max_length, self.depth)

    def _encode_texts(self, texts: list[str]) -> Array:
        texts = [self.template.format(text=text) for text in texts]
        if self.config.is_uncased:
            texts = [text.lower() for text in texts]
        embeddings = _pool_texts(self._encoder, texts, self.config.pooling)
        if self.config.is_normalized:
            embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True)
        return embeddings


@dataclass(frozen=True)
class ClozeFeatures(CachedOutputs):
    """A masked language model's state at the mask of a template, followed by its mean state."""

    max_length: int
    template: str
    """A format string that contains `{mask}` and `{text}`."""
    depth: float
    """The fraction of the layers, from the bottom, that is computed."""

    @cached_property
    def _encoder(self) -> Encoder:
        # The MLM head is not computed. Loading it proves that the model was trained to fill masks.
        return _load_lower_layers(
            self.pretrained, self.backend, self.max_length, self.depth, mlm_head=True
        )

    @cached_property
    def _cloze(self) -> ClozeTemplate:
        from cdsc_bench_plugins.neural.transformer.cloze import ClozeTemplate

        return ClozeTemplate(self._encoder, self.template)

    def _encode_texts(self, texts: list[str]) -> Array:
        return self._encoder.map_batches(self._cloze.tokenize(texts), self._pool_states)

    def _pool_states(self, batch: Batch) -> Tensor:
        import torch

        states = self._encoder.states(batch)
        mask_states = states[self._cloze.get_mask_indices(batch)].float()
        return torch.cat([mask_states, batch.average_states(states)], dim=1)


def _pool_texts(encoder: Encoder, texts: list[str], pooling: Pooling, layer: int = -1) -> Array:
    pool = encoder.mean if pooling == "mean" else encoder.summary
    return encoder.map_batches(encoder.tokenize(texts), lambda batch: pool(batch, layer))


def _load_lower_layers(
    pretrained: Pretrained, backend: Backend, max_length: int, depth: float, mlm_head: bool = False
) -> Encoder:
    """Load an encoder for inference, and delete its layers above the fraction `depth`."""
    from torch import nn

    from cdsc_bench_plugins.neural.transformer.encoder import Encoder

    encoder = Encoder.from_pretrained(
        pretrained, backend, max_length, tail=TAIL_FRACTION, mlm_head=mlm_head
    ).eval()
    config = encoder.model.config
    layer_count = max(round(depth * config.num_hidden_layers), 1)
    for module in list(encoder.model.modules()):
        if isinstance(module, nn.ModuleList) and len(module) == config.num_hidden_layers:
            del module[layer_count:]
    config.num_hidden_layers = layer_count  # ALBERT repeats a single layer this many times.
    return encoder
