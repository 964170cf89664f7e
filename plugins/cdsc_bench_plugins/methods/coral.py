"""Correlation alignment (CORAL): give the source's features the target's mean and covariance.

    x <- (x - mean_S) (C_S + ridge I)^-1/2 (C_T + ridge I)^1/2 + mean_T

The classifier is fitted on the aligned source, and applied to unchanged target features. A
covariance matrix is quadratic in the number of features, so only the most frequent are aligned.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from cdsc_bench import Documents, Method, hookimpl
from cdsc_bench.numerics import Array, Sparse, np, scipy
from cdsc_bench_plugins.components.sparse_features import select_top_k
from cdsc_bench_plugins.methods.logistic import Logistic
from cdsc_bench_plugins.methods.ranges import Positive, PositiveInt


@dataclass
class CORAL(Logistic):
    """Logistic regression on a source that is aligned with the target's mean and covariance."""

    name = "coral"
    entry_title = "CORAL features"
    citation = "Sun et al. 2016"
    uses_target = True
    memory_gb = 2.0

    features: PositiveInt = 500
    """Number of most frequent n-grams that are aligned. The others are unchanged."""
    ridge: Positive = 1.0
    """Added to the diagonal of both covariance matrices: the paper's lambda."""

    def _extract_training_features(self, source: Documents, target: Documents) -> Sparse:
        x_source, x_target = self._extract_features(source), self._extract_features(target)
        frequencies = x_source.mean(axis=0) + x_target.mean(axis=0)
        columns = select_top_k(np.arange(len(frequencies)), frequencies, None)
        frequent_columns, other_columns = np.split(columns, [self.features])
        aligned = align_features(
            x_source[:, frequent_columns], x_target[:, frequent_columns], self.ridge
        )
        blocks = [scipy.sparse.csr_array(aligned), x_source[:, other_columns]]
        x: Sparse = scipy.sparse.hstack(blocks, format="csr")[:, np.argsort(columns)]
        return x


def align_features(x_source: Sparse, x_target: Sparse, ridge: float) -> Array:
    """Whiten the source's features, and colour them with the target's covariance.

    Args:
        x_source: Features of the source.
        x_target: The same features of the target.
        ridge: A positive value that is added to each variance.

    Returns:
        A dense array of the shape of `x_source`, whose mean is that of `x_target`.
    """
    whitening = _compute_covariance_power(x_source, ridge, -0.5)
    transform = whitening @ _compute_covariance_power(x_target, ridge, 0.5)
    aligned: Array = x_source @ transform
    aligned += x_target.mean(axis=0) - x_source.mean(axis=0) @ transform
    return aligned


def _compute_covariance_power(x: Sparse, ridge: float, exponent: float) -> Array:
    """Return (C + `ridge` I) to the power `exponent`, where C is the covariance of `x`."""
    mean = x.mean(axis=0)
    covariance = (x.T @ x).toarray() / x.shape[0] - np.outer(mean, mean)
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    power: Array = eigenvectors * (eigenvalues.clip(min=0) + ridge) ** exponent @ eigenvectors.T
    return power


@hookimpl
def register_methods(register: Callable[[type[Method]], None]) -> None:
    register(CORAL)
