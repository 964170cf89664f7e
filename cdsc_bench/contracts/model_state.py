"""The fitted state of a method, as plain data that a saved model stores."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from cdsc_bench.numerics import Array, np


@dataclass(frozen=True, eq=False)
class ModelState:
    """What `Method.save_state` returns and `Method.load_state` receives. It holds no code."""

    arrays: Mapping[str, Array] = field(repr=False)
    """NumPy arrays by name, of any dtype but `object`."""
    values: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """JSON-serializable values by name."""
    version: int = 1
    """The version of the method's layout of `arrays` and `values`."""


class NgramState(ModelState):
    """A linear classifier of word n-grams. The core scores it, so `load_state` is not called."""

    @classmethod
    def from_terms(
        cls,
        terms: Sequence[str],
        weights: Array,
        bias: Array,
        *,
        binary: bool = True,
        feature_scale: Array | None = None,
    ) -> Self:
        """Build the state of the classifier `softmax(x @ weights / norm + bias)`.

        Args:
            terms: The n-gram of each column of x, as in `Vocabulary.terms`.
            weights: An array of shape (terms, classes).
            bias: A vector with one element per class.
            binary: Whether x holds 1 for each n-gram of a document, instead of its count.
            feature_scale: A vector with one element per term. With it, `norm` is the L2 norm of
                `x * feature_scale`. Without it, `norm` is 1.

        Returns:
            The state.

        Raises:
            ValueError: The shape of `weights` does not match `terms` and `bias`.
        """
        if np.shape(weights) != (expected_shape := (len(terms), len(bias))):
            raise ValueError(f"weights has the shape {np.shape(weights)}, not {expected_shape}.")
        words, word_ids = encode_terms(terms)
        arrays = {
            "words": np.frombuffer("\n".join(words).encode(), np.uint8),
            "word_ids": word_ids,
            "weights": np.asarray(weights, float),
            "bias": np.asarray(bias, float),
        }
        if feature_scale is not None:
            arrays["feature_scale"] = np.asarray(feature_scale, float)
        return cls(arrays, {"binary": binary})


def encode_terms(terms: Sequence[str]) -> tuple[list[str], Array]:
    """Return the sorted words of `terms`, and each term as a zero-padded row of 1-based indices."""
    ngrams = [term.split(" ") for term in terms]
    words = sorted({word for ngram in ngrams for word in ngram})
    id_by_word = {word: word_id for word_id, word in enumerate(words, 1)}
    lengths = np.array(list(map(len, ngrams)), int)
    word_ids = np.zeros((len(terms), lengths.max(initial=1)), np.int32)
    is_word = np.arange(word_ids.shape[1]) < lengths[:, None]
    word_ids[is_word] = [id_by_word[word] for ngram in ngrams for word in ngram]
    return words, word_ids
