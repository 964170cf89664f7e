"""Structural correspondence learning: features correspond if they predict the same pivots.

The pivots are the shared features with the most mutual information with the source label. Each is
predicted from the other features, on both domains. With W the positive weights of those predictors
and theta its top left singular vectors, the classifier's input is [x, c theta'x].
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from cdsc_bench import Method, hookimpl
from cdsc_bench.numerics import Array, Sparse, np, scipy
from cdsc_bench_plugins.components.pivots import find_shared_features
from cdsc_bench_plugins.components.sparse_features import compute_information_gain, select_top_k
from cdsc_bench_plugins.methods.logistic import ProjectionMethod, compute_left_singular_vectors
from cdsc_bench_plugins.methods.ranges import Positive, PositiveInt


@dataclass
class SCL(ProjectionMethod):
    """Structural correspondence learning, with pivots chosen by mutual information."""

    name = "scl"
    entry_title = "SCL features"
    citation = "Blitzer et al. 2007"

    pivots: PositiveInt = 1000
    """Maximum number of pivots."""
    documents: PositiveInt = 5
    """Document frequency that a pivot must exceed in each domain."""
    features: PositiveInt = 4000
    """Number of most frequent n-grams that predict the pivots."""
    ridge: Positive = 0.3
    """L2 penalty of the pivot predictors, per document."""
    dimensions: PositiveInt = 50
    """Number of singular vectors in the projection."""
    scale: Positive = 0.3
    """L1 norm of the projected source features, relative to that of the original ones."""

    def fit_projection(
        self, x_source: Sparse, x_target: Sparse, labels: Array, terms: list[str]
    ) -> Array:
        x = scipy.sparse.vstack([x_source, x_target], format="csr")
        gain = compute_information_gain(*(x_source[labels == label] for label in np.unique(labels)))
        pivots = select_top_k(
            find_shared_features(x_source, x_target, self.documents), gain, self.pivots
        )
        inputs = select_top_k(np.arange(len(terms)), x.sum(axis=0), self.features)
        masked_columns = find_overlapping_terms(
            [terms[index] for index in pivots], [terms[index] for index in inputs]
        )
        penalty = self.ridge * x.shape[0]
        weights = fit_pivot_predictors(x[:, inputs], x[:, pivots], masked_columns, penalty)
        singular_vectors = compute_left_singular_vectors(weights.clip(min=0), self.dimensions)
        theta = np.zeros((len(terms), singular_vectors.shape[1]))
        theta[inputs] = singular_vectors
        projected_norm = np.abs(x_source @ theta).sum() or 1
        return theta * float(self.scale * x_source.sum() / projected_norm)


def find_overlapping_terms(pivots: list[str], terms: list[str]) -> list[list[int]]:
    """Find the terms that have a word in common with each pivot, and so would leak it.

    Args:
        pivots: The pivot n-grams.
        terms: The n-grams that predict them.

    Returns:
        For each pivot, sorted indices into `terms`.
    """
    indices_by_word = defaultdict(set)
    for index, term in enumerate(terms):
        for word in term.split():
            indices_by_word[word].add(index)
    return [
        sorted({index for word in pivot.split() for index in indices_by_word[word]})
        for pivot in pivots
    ]


def fit_pivot_predictors(
    x: Sparse, y: Sparse, masked_columns: list[list[int]], penalty: float
) -> Array:
    """Fit a ridge regression, with an intercept, for each pivot.

    One inverse A = (X'X + penalty I)^-1 serves all pivots: constraining the weights at the indices
    m to zero turns the unconstrained solution w into w - A[:, m] A[m, m]^-1 w[m].

    Args:
        x: Input features, of shape (documents, features).
        y: Pivot occurrences, of shape (documents, pivots).
        masked_columns: For each pivot, the columns of `x` that its predictor must not use.
        penalty: The L2 penalty.

    Returns:
        The weights, of shape (features, pivots).
    """
    mean = x.mean(axis=0)
    gram = (x.T @ x).toarray() - np.outer(mean, x.sum(axis=0))
    gram[np.diag_indices_from(gram)] += penalty
    inverse = scipy.linalg.inv(gram, overwrite_a=True, check_finite=False, assume_a="pos")
    weights = ((y.T @ x).toarray() - np.outer(y.sum(axis=0), mean)) @ inverse
    for pivot_weights, masked_indices in zip(weights, masked_columns, strict=True):
        multipliers = np.linalg.solve(
            inverse[np.ix_(masked_indices, masked_indices)], pivot_weights[masked_indices]
        )
        pivot_weights -= multipliers @ inverse[masked_indices]
    return np.asarray(weights.T)


@hookimpl
def register_methods(register: Callable[[type[Method]], None]) -> None:
    register(SCL)
