"""Call a method's `fit` and `predict_proba`, isolating their inputs and validating the output."""

from __future__ import annotations

import copy
import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from cdsc_bench.contracts.backend import Backend
from cdsc_bench.contracts.documents import Documents, LabelledDocuments
from cdsc_bench.contracts.method import Context, Method
from cdsc_bench.errors import InputError
from cdsc_bench.numerics import Array, np

ROW_SUM_TOLERANCE = 3e-2
"""A softmax computed in bfloat16, which has 8 significant bits, sums to 1 within this."""
NEGATIVE_TOLERANCE = 1e-6
"""A probability computed as 1 minus the others can round to just below 0."""


@contextmanager
def open_fit_context(
    seed: int, backend: Backend, checkpoint_directory: Path | None = None
) -> Iterator[Context]:
    """Yield the context of a fit, and redirect the method's stdout to stderr meanwhile.

    Args:
        seed: The seed of the fit.
        backend: The backend to compute on.
        checkpoint_directory: Where the method may write checkpoints. If `None`, it gets a
            temporary directory that is removed on exit.
    """
    with ExitStack() as stack:
        if checkpoint_directory is None:
            checkpoint_directory = Path(stack.enter_context(TemporaryDirectory()), "fit")
        stack.enter_context(redirect_stdout(sys.stderr))
        yield Context(seed, backend, checkpoint_directory)


def make_child_context(context: Context, name: str) -> Context:
    """Return the context of a nested fit: checkpoints in the subdirectory `name`, and a new log."""
    checkpoint_directory = context.checkpoints / name if context.checkpoints else None
    return Context(context.seed, context.backend, checkpoint_directory)


def clone_and_seed(method: Method, seed: int) -> Method:
    """Return a deep copy of `method`, after seeding Python's and NumPy's global generators."""
    random.seed(seed)
    np.random.seed(seed)
    return copy.deepcopy(method)


def fit_clone(
    method: Method, source: LabelledDocuments, target: Documents, context: Context
) -> Method:
    """Return a fitted copy of `method`. It gets no documents that it declares to be unused."""
    model = clone_and_seed(method, context.seed)
    visible_target = _copy_documents(target) if model.uses_target else target.take([])
    model.fit(get_visible_source(model, source), visible_target, context)
    return model


def get_visible_source(method: Method, source: LabelledDocuments) -> LabelledDocuments:
    """Return a copy of `source`, with its classes but no documents unless `method` uses them."""
    return _copy_documents(source) if method.uses_source else source.take([])


def predict_probabilities(model: Method, documents: Documents, class_count: int) -> Array:
    """Return the validated output of `model.predict_proba`.

    Raises:
        InputError: The output is not a `(len(documents), class_count)` matrix of probabilities.
    """
    output = model.predict_proba(_copy_documents(documents))
    return validate_probabilities(to_output_array(output, len(documents), class_count))


def fit_predict(
    method: Method,
    source: LabelledDocuments,
    target: Documents,
    documents: Documents,
    context: Context,
) -> Array:
    """Fit a copy of `method`, and return the probabilities of `documents`.

    `source` may have no document of some of `source.classes`, as a validation split can. The method
    is fitted on the remaining classes, and the columns of the absent ones are 0.
    """
    present_classes, labels = np.unique(source.labels, return_inverse=True)
    probabilities = np.zeros((len(documents), len(source.classes)))
    if len(present_classes) == 1:
        probabilities[:, present_classes] = 1
        return probabilities
    class_names = tuple(source.classes[index] for index in present_classes)
    model = fit_clone(method, replace(source, labels=labels, classes=class_names), target, context)
    probabilities[:, present_classes] = predict_probabilities(model, documents, len(class_names))
    return probabilities


def validate_probabilities(rows: Array) -> Array:
    """Return the finite matrix `rows`, with rounding errors clipped to the interval [0, 1].

    Raises:
        InputError: A row has a negative value or does not sum to 1.
    """
    row_sums = rows.sum(axis=1)
    has_negative = (rows < -NEGATIVE_TOLERANCE).any(axis=1)
    invalid_indices = np.flatnonzero(has_negative | (np.abs(row_sums - 1) > ROW_SUM_TOLERANCE))
    if len(invalid_indices):
        index = invalid_indices[0]
        values = ", ".join(f"{value:.4g}" for value in rows[index])
        raise InputError(
            f"predict_proba returned values that are not probabilities for {len(invalid_indices)} "
            f"of {len(rows)} documents: row {index} is [{values}], with sum {row_sums[index]:.4g}. "
            "Return rows that sum to 1 with no negative value: for scores or log-probabilities, "
            "apply scipy.special.softmax(scores, axis=1)."
        )
    return rows.clip(0, 1)


def to_output_array(output: object, document_count: int, class_count: int) -> Array:
    """Convert the output of `predict_proba` to a float array.

    Raises:
        InputError: `output` is not a finite, dense `(document_count, class_count)` matrix.
    """
    expected_shape = document_count, class_count
    try:
        array = np.asarray(output, float)
    except (TypeError, ValueError):
        raise InputError(
            f"predict_proba must return a dense array of numbers, not {type(output).__name__}."
        ) from None
    if array.shape != expected_shape:
        actual = "None" if output is None else f"the shape {array.shape}"
        raise InputError(
            f"predict_proba returned {actual}. Return {expected_shape}: "
            "a row for each document and a column for each class."
        )
    if invalid_count := int((~np.isfinite(array)).any(axis=1).sum()):
        raise InputError(
            f"predict_proba returned NaN or infinity for {invalid_count} of {document_count} "
            "documents. Check for a division by zero or an overflow."
        )
    return array


def _copy_documents[D: Documents](documents: D) -> D:
    """Copy `documents`, so that a method that mutates its input cannot affect a later fit."""
    return documents.take(np.arange(len(documents)))
