"""Score an `NgramState`. This needs NumPy alone, so a saved model starts quickly."""

from __future__ import annotations

from cdsc_bench.contracts.documents import Documents
from cdsc_bench.contracts.model_state import ModelState
from cdsc_bench.features.ngram_matcher import NgramMatcher
from cdsc_bench.models.calibration import compute_softmax
from cdsc_bench.numerics import Array, np

MIN_NORM = 1e-9


class NgramPredictor:
    """The classifier that `NgramState.from_terms` describes."""

    def __init__(self, state: ModelState) -> None:
        arrays = state.arrays
        words = arrays["words"].tobytes().decode().split("\n")
        self._matcher = NgramMatcher(words, arrays["word_ids"])
        self._class_weights = np.ascontiguousarray(arrays["weights"].T)
        self._bias = arrays["bias"]
        self._feature_scale = arrays.get("feature_scale")
        self._is_binary: bool = state.values["binary"]

    def predict_proba(self, documents: Documents) -> Array:
        """Return a row of class probabilities for each of `documents`."""
        rows, columns, counts = self._matcher.count_ngrams(documents.texts)

        def sum_rows(column_values: Array) -> Array:
            values = column_values[columns] if self._is_binary else column_values[columns] * counts
            # `bincount` adds in order, so a row's rounding does not depend on the other rows.
            return np.bincount(rows, values, len(documents))

        scores = np.column_stack(list(map(sum_rows, self._class_weights)))
        if self._feature_scale is not None:
            features = self._feature_scale[columns] * (1 if self._is_binary else counts)
            norms = np.sqrt(np.bincount(rows, features**2, len(documents)))
            scores = scores / norms.clip(min=MIN_NORM)[:, None]
        return compute_softmax(scores + self._bias)
