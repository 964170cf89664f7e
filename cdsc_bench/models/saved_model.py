"""Predict with a loaded model."""

from __future__ import annotations

import sys
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import redirect_stdout
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from cdsc_bench.contracts.documents import Documents
from cdsc_bench.errors import InputError, TrainingError, format_exception
from cdsc_bench.models.manifest import Manifest
from cdsc_bench.models.ngram_predictor import NgramPredictor
from cdsc_bench.numerics import Array, np
from cdsc_bench.system.paths import StrPath

if TYPE_CHECKING:
    from cdsc_bench.data.tabular.data_file import DataLike

PREDICTION_COLUMNS = ("predicted_label", "predicted_probability")
PROBABILITY_DIGITS = 6
MAX_BATCH_TEXTS = 4096
MAX_BATCH_CHARACTERS = 500_000


class Prediction(NamedTuple):
    """The prediction for one row. Both attributes are `None` if the row has no text.

    Attributes:
        label: The most probable class, as it is spelled in the source file.
        probability: The probability of that class.
    """

    label: str | None = None
    probability: float | None = None


class Predictor(Protocol):
    """A fitted method, or the scorer of its state."""

    def predict_proba(self, documents: Documents) -> Array: ...


class SavedModel:
    """A calibrated classifier from `load_model`. A text's result is independent of the others.

    Attributes:
        method: The name of the fitted method, with its non-default parameters.
        classes: The class names as the training data spells them, in the order of `predict_proba`.
        text_column: The name of the training data's text column.
        estimated_accuracy: The estimated accuracy on the target of `train`, as a fraction.
        estimated_accuracy_interval: The bounds of its 90% interval.
    """

    def __init__(self, manifest: Manifest, predictor: Predictor) -> None:
        self.method = manifest.name
        self.classes = manifest.classes
        self.text_column = manifest.text_column
        self.estimated_accuracy = manifest.estimated_accuracy
        self.estimated_accuracy_interval = manifest.estimated_accuracy_interval
        self._calibration = manifest.calibration
        self._target_calibration = manifest.target_calibration
        self._predictor = predictor

    def __repr__(self) -> str:
        return f"SavedModel(method={self.method!r}, classes={self.classes!r})"

    def predict(self, texts: Iterable[str | None]) -> list[Prediction]:
        """Label texts.

        Args:
            texts: The texts, or a DataFrame with the column `text_column`.

        Returns:
            The `label` and `probability` of each text. Both are `None` for a blank or missing text.

        Raises:
            InputError: `texts` is a single string, or holds a value that is not a string.
        """
        return list(map(Prediction._make, self.predict_rows(texts)))

    def predict_proba(self, texts: Iterable[str | None]) -> Array:
        """Compute the calibrated probability of every class.

        Args:
            texts: As for `predict`. A missing text is scored as an empty one.

        Returns:
            An array of shape (texts, classes).

        Raises:
            InputError: As for `predict`.
        """
        return self._compute_probabilities(self._read_texts(texts))

    def predict_rows(
        self, texts: Iterable[str | None], *, all_probabilities: bool = False
    ) -> list[list[Any]]:
        """Compute the cells that `predict_file` appends to each row.

        Args:
            texts: As for `predict`.
            all_probabilities: Whether to add the probability of every class.

        Returns:
            For each text, its label, that label's probability, and those of `classes` if requested.

        Raises:
            InputError: As for `predict`.
        """
        strings = self._read_texts(texts)
        probabilities = self._compute_probabilities(strings)
        output_probabilities = probabilities.max(axis=1, keepdims=True)
        if all_probabilities:
            output_probabilities = np.hstack([output_probabilities, probabilities])
        labels = [self.classes[index] for index in probabilities.argmax(axis=1).tolist()]
        rows = zip(
            strings, labels, output_probabilities.round(PROBABILITY_DIGITS).tolist(), strict=True
        )
        return [
            [label, *values] if text.strip() else [None] * (1 + len(values))
            for text, label, values in rows
        ]

    def predict_file(
        self, target: DataLike, output: StrPath, *, all_probabilities: bool = False
    ) -> Counter[str | None]:
        """Label a file of any size, in bounded memory.

        Args:
            target: The data to label. A path is read with the column `text_column`.
            output: A file to write, with the rows and columns of `target` followed by
                `predicted_label` and `predicted_probability`. Its suffix selects the format.
            all_probabilities: Whether to add a column `probability_CLASS` for every class.

        Returns:
            The number of rows with each predicted label. `None` counts the rows without a text.

        Raises:
            InputError: `target` is invalid, or `output` is an input file. Nothing is written.
        """
        from cdsc_bench.data.tabular.data_file import to_data_file
        from cdsc_bench.data.tabular.target_chunks import read_target_chunks
        from cdsc_bench.data.tabular.writers import open_table_writer
        from cdsc_bench.models.output_file import check_output_file

        data_file = to_data_file(target, text_column=self.text_column)
        output_path = Path(output).expanduser()
        columns = get_output_columns(self.classes if all_probabilities else ())
        chunks = read_target_chunks(data_file)
        first_chunk = next(chunks)
        check_output_file(output_path, columns, data_file, first_chunk)
        label_counts: Counter[str | None] = Counter()
        with open_table_writer(output_path, [*first_chunk.header, *columns]) as write_rows:
            for chunk in chain([first_chunk], chunks):
                results = self.predict_rows(chunk.texts, all_probabilities=all_probabilities)
                rows = zip(chunk.rows, results, strict=True)
                write_rows([[*cells, *result] for cells, result in rows])
                label_counts.update(result[0] for result in results)
        return label_counts

    def _read_texts(self, texts: Any) -> list[str]:
        if isinstance(texts, str | bytes | Path | dict):
            raise InputError(
                f"texts must be a list of strings or a DataFrame, not {type(texts).__name__}. "
                "Use predict_file for a file."
            )
        if hasattr(texts, "columns"):
            if self.text_column not in texts.columns:
                raise InputError(
                    f"texts has no column {self.text_column!r}. Pass the column itself."
                )
            texts = texts[self.text_column]
        return [
            unicodedata.normalize("NFC", text)
            if isinstance(text, str)
            else _read_missing_text(text)
            for text in texts
        ]

    def _compute_probabilities(self, texts: Sequence[str]) -> Array:
        blocks = [self._predict_batch(batch) for batch in _split_batches(texts)]
        probabilities = np.vstack([np.empty((0, len(self.classes))), *blocks])
        calibrated_probabilities = self._calibration.apply(probabilities)
        if self._target_calibration:
            rows = self._target_calibration.find_rows(texts)
            calibrated_probabilities[rows] = self._target_calibration.calibration.apply(
                probabilities[rows]
            )
        return calibrated_probabilities

    def _predict_batch(self, texts: list[str]) -> Array:
        if isinstance(self._predictor, NgramPredictor):
            return self._predictor.predict_proba(Documents(texts))
        from cdsc_bench.data.corpus import normalize_whitespace
        from cdsc_bench.evaluation.fitting import to_output_array, validate_probabilities

        documents = Documents(list(map(normalize_whitespace, texts)))
        try:
            with redirect_stdout(sys.stderr):
                output = self._predictor.predict_proba(documents)
            return validate_probabilities(to_output_array(output, len(texts), len(self.classes)))
        except Exception as error:
            raise TrainingError(f"{self.method} failed: {format_exception(error)}") from None


def get_output_columns(classes: Iterable[str] = ()) -> list[str]:
    """Return the names of the prediction columns, with a probability for each of `classes`."""
    return [*PREDICTION_COLUMNS, *(f"probability_{name}" for name in classes)]


def _read_missing_text(value: object) -> str:
    """Return an empty text for None, NaN or pandas' NA, and raise `InputError` for other values."""
    if str(value) not in ("None", "nan", "<NA>"):
        raise InputError(f"texts must hold strings, not {type(value).__name__}: {value!r:.50}.")
    return ""


def _split_batches(texts: Sequence[str]) -> Iterator[list[str]]:
    """Yield consecutive batches whose intermediate arrays are small enough for the CPU's cache."""
    batch: list[str] = []
    character_count = 0
    for text in texts:
        batch.append(text)
        character_count += len(text)
        if len(batch) == MAX_BATCH_TEXTS or character_count >= MAX_BATCH_CHARACTERS:
            yield batch
            batch, character_count = [], 0
    if batch:
        yield batch
