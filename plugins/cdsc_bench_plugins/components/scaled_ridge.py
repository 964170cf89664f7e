"""Ridge classification on binary n-grams, for several weightings of the documents at once.

An n-gram is scaled by sqrt(idf * |naive Bayes log ratio|), and each row to unit length. With those
rows A, document weights W and centred one-hot responses Y, the coefficients B minimize

    |sqrt(W) (A B - Y)|^2 + penalty |B|^2

Conjugate gradients solve this for all weightings and classes together, so an iteration costs two
sparse block products. The iterates are those of LSQR, but are kept in the dual form B = A' alpha,
which has a row per document rather than per n-gram.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

from cdsc_bench.numerics import Array, Sparse, np, scipy
from cdsc_bench_plugins.components.sparse_features import compute_smooth_idf

type CompressedSparse = Sparse | scipy.sparse.csc_array[Any]

ITERATION_COUNT = 8
TOLERANCE = 1e-6
"""The relative squared norm of a gradient that float32 cannot distinguish from zero."""
MIN_ROW_NORM = 1e-9
MAX_BLOCK_WIDTH = 32
"""Weightings are batched up to this many columns. Wider blocks cost memory and gain no speed."""


@dataclass(frozen=True)
class NormalizedLinearModel:
    """The scores `x @ coefficients / |x * feature_scale|` of binary rows x."""

    feature_scale: Array
    coefficients: Array
    """Of shape (n-grams, classes)."""

    def predict_scores(self, x: Sparse) -> Array:
        """Return the scores of the rows of `x`, of shape (documents, classes)."""
        scores: Array = x @ self.coefficients / _compute_norms(x, self.feature_scale**2)[:, None]
        return scores


class ScaledRidge:
    """Fits ridge classifiers to one set of documents, under varying labels and weights."""

    def __init__(self, x: Sparse, class_count: int, penalty: float) -> None:
        """Prepare the binary features `x`, of shape (documents, n-grams), with no empty column."""
        # In column-major order, both products read the block that has a row per n-gram in sequence,
        # and access only the much smaller one at random. That halves their time.
        self._x = scipy.sparse.csc_array(x.astype(np.float32, copy=False))
        self._idf = compute_smooth_idf(np.diff(self._x.indptr), x.shape[0]).astype(np.float32)
        self._row_lengths = self._x.sum(axis=1)
        self._class_count = class_count
        self._penalty = penalty

    def fit(self, labels: Array, weights: Array) -> NormalizedLinearModel:
        """Fit one classifier.

        Args:
            labels: The class index of each document.
            weights: The weight of each document. The label of one with weight 0 is ignored.

        Returns:
            The classifier.
        """
        squared_scale, row_coefficients, _ = self._solve_dual(labels, weights[:, None])
        coefficients = squared_scale * (self._x.T @ row_coefficients[:, 0])
        feature_scale = np.sqrt(squared_scale[:, 0], dtype=float)
        return NormalizedLinearModel(feature_scale, _add_first_class(coefficients.astype(float)))

    def fit_predict(self, labels: Array, weightings: Array) -> Array:
        """Fit a classifier for each weighting, and score all documents with it.

        Args:
            labels: The class index of each document.
            weightings: Document weights, of shape (documents, weightings).

        Returns:
            The scores, of shape (documents, weightings, classes).
        """
        batch_size = max(1, MAX_BLOCK_WIDTH // self._class_count)
        scores = [
            self._solve_dual(labels, weightings[:, start : start + batch_size])[2]
            for start in range(0, weightings.shape[1], batch_size)
        ]
        return _add_first_class(np.concatenate(scores, axis=1))

    def _solve_dual(self, labels: Array, weightings: Array) -> tuple[Array, Array, Array]:
        """Return the squared feature scale, alpha divided by the row norms, and the scores.

        The axes are n-gram or document, weighting, and class. The first class is omitted.
        """
        weights = weightings.astype(np.float32)[:, :, None]
        one_hot = np.eye(self._class_count, dtype=np.float32)[labels][:, None]
        membership = weights * one_hot
        squared_scale = self._compute_squared_scale(membership)
        row_norms = _compute_norms(self._x, squared_scale)[:, :, None]

        def multiply_by_kernel(block: Array) -> Array:
            features = _multiply_block(self._x.T, block / row_norms)
            features *= squared_scale[:, :, None]
            product: Array = _multiply_block(self._x, features) / row_norms
            return product

        responses = one_hot[:, :, 1:] - membership.sum(axis=0)[:, 1:] / weights.sum(axis=0)
        alpha, scores = _minimize_loss(multiply_by_kernel, responses, weights, self._penalty)
        return squared_scale, alpha / row_norms, scores

    def _compute_squared_scale(self, membership: Array) -> Array:
        counts = _multiply_block(self._x.T, membership)
        counts += 1
        totals = np.tensordot(self._row_lengths, membership, axes=1) + len(counts)
        # NumPy's reductions over a short last axis are several times slower than this.
        likelihoods = [counts[:, :, index] / total for index, total in enumerate(totals.T)]
        ratios = reduce(np.maximum, likelihoods) / reduce(np.minimum, likelihoods)
        squared_scale: Array = self._idf[:, None] * np.log(ratios)
        return squared_scale


def _minimize_loss(
    multiply_by_kernel: Callable[[Array], Array], responses: Array, weights: Array, penalty: float
) -> tuple[Array, Array]:
    """Return alpha and the scores A A' alpha, given the product with the kernel A A'."""
    alpha, scores, direction, direction_scores = np.zeros((4, *responses.shape), np.float32)
    threshold = TOLERANCE * _compute_inner_products(weights * responses, weights * responses)
    squared_norm = np.ones_like(threshold)
    is_active = np.ones(threshold.shape, bool)
    for _ in range(ITERATION_COUNT):
        residual = weights * (responses - scores) - penalty * alpha  # The gradient is -A' residual.
        residual_scores = multiply_by_kernel(residual)
        previous_norm, squared_norm = (
            squared_norm,
            _compute_inner_products(residual, residual_scores),
        )
        is_active &= squared_norm > threshold
        momentum = _divide_where(squared_norm, previous_norm, is_active)
        direction = residual + momentum * direction
        direction_scores = residual_scores + momentum * direction_scores
        curvature = _compute_inner_products(
            direction_scores, weights * direction_scores + penalty * direction
        )
        step = _divide_where(squared_norm, curvature, is_active)
        alpha += step * direction
        scores += step * direction_scores
    return alpha, scores


def _multiply_block(x: CompressedSparse, block: Array) -> Array:
    """Return the product of `x` and a three-dimensional `block`, over the block's first axis."""
    row_count, weighting_count, class_count = block.shape
    product: Array = x @ block.reshape(row_count, weighting_count * class_count)
    return product.reshape(len(product), weighting_count, class_count)


def _compute_inner_products(left: Array, right: Array) -> Array:
    products: Array = np.einsum("dwc,dwc->wc", left, right)
    return products


def _divide_where(numerator: Array, denominator: Array, mask: Array) -> Array:
    quotient: Array = np.divide(numerator, denominator, out=np.zeros_like(numerator), where=mask)
    return quotient


def _compute_norms(x: CompressedSparse, squared_scale: Array) -> Array:
    """Return the L2 norms of the rows of binary `x`, after scaling its columns."""
    norms: Array = np.sqrt(x @ squared_scale).clip(min=MIN_ROW_NORM)
    return norms


def _add_first_class(values: Array) -> Array:
    """The responses sum to zero over the classes, so the first one follows from the others."""
    return np.concatenate([-values.sum(axis=-1, keepdims=True), values], axis=-1)
