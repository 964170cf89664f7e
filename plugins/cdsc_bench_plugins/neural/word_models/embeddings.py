"""Word embeddings from a transformer's input embedding table or from a word2vec file."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from cdsc_bench import Memo, Pretrained
from cdsc_bench.numerics import Array, np
from cdsc_bench_plugins.backends.cpu import CPU
from cdsc_bench_plugins.neural import model_revision
from cdsc_bench_plugins.neural.word_models.word2vec import read_word2vec

MAX_DIMENSIONS = 300


def resolve_embeddings(model: str, revision: str | None) -> Pretrained:
    """Pin a source of word embeddings to its current contents.

    Args:
        model: A word2vec file, a model directory, or a hub model's name.
        revision: A branch, tag or commit of a hub model.

    Returns:
        `model` with a content digest or a commit hash.

    Raises:
        InputError: The model or revision can't be found, or the file is a Git LFS pointer.
    """
    file = Path(model).expanduser()
    if not file.is_file():
        return model_revision.resolve_revision(model, revision)
    model_revision.reject_lfs_pointer(file)
    with file.open("rb") as stream:
        digest = hashlib.file_digest(stream, "sha256").hexdigest()
    return Pretrained(model, f"sha256:{digest[:16]}")


@dataclass(frozen=True, eq=False)
class WordEmbeddings:
    """Looks up pretrained word embeddings."""

    pretrained: Pretrained
    scale: float
    """Root mean square to which each embedding is scaled."""
    saved_axes: Array | None = None
    """The principal axes of a saved model. Computed ones may differ in sign between machines."""

    def embed_words(self, words: list[str]) -> Array:
        """Look up the embeddings of words.

        Args:
            words: Lower-case words.

        Returns:
            An array of shape (words, dimensions), with zeros for a word that has no embedding.

        Raises:
            InputError: The word2vec file or the model can't be read.
        """
        if self._file:
            embeddings = read_word2vec(self._file, words)
        elif self.saved_axes is None:
            embeddings = self._cache(words)
        else:
            embeddings = self._sum_subword_embeddings(words)
        root_mean_squares = np.sqrt((embeddings**2).mean(axis=1, keepdims=True)).clip(min=1e-12)
        scaled_embeddings: Array = embeddings / root_mean_squares * self.scale
        return scaled_embeddings

    def get_axes(self) -> Array | None:
        """Return the value for `saved_axes`, which is None for a word2vec file."""
        return None if self._file else self._subword_model[2]

    @property
    def _file(self) -> Path | None:
        path = Path(self.pretrained.model).expanduser()
        return path if path.is_file() else None

    @cached_property
    def _cache(self) -> Memo:
        directory = Memo.shared_folder(type(self), self.pretrained)
        return Memo("Embedding words", self._sum_subword_embeddings, directory)

    @cached_property
    def _subword_model(self) -> tuple[Any, Array, Array]:
        """The tokenizer, the input embeddings projected on their principal axes, and the axes."""
        from cdsc_bench_plugins.neural.transformer.encoder import Encoder

        encoder = Encoder.from_pretrained(self.pretrained, CPU(), max_length=4)
        table = encoder.model.get_input_embeddings().weight.detach().numpy()
        table = table - table.mean(axis=0)
        axes = self.saved_axes
        if axes is None:
            axes = np.linalg.eigh(table.T @ table)[1][:, ::-1][:, :MAX_DIMENSIONS]
        return encoder.tokenizer, table @ axes, axes

    def _sum_subword_embeddings(self, words: list[str]) -> Array:
        tokenizer, table, _ = self._subword_model
        # Byte-level tokenizers encode a word inside a sentence together with its leading space.
        token_ids = tokenizer([f" {word}" for word in words], add_special_tokens=False)["input_ids"]
        return np.array([table[subword_ids].sum(axis=0) for subword_ids in token_ids])
