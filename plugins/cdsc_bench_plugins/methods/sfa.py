"""Spectral feature alignment: embed domain-specific features by their co-occurrence with pivots.

The pivots, or domain-independent features, are the frequent ones with the least mutual information
with the domain. M counts the documents in which each other feature occurs with each pivot. With U
the top left singular vectors of D_row^-1/2 M D_col^-1/2, the classifier's input is
[x, gamma x_specific U].
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from cdsc_bench import Method, hookimpl
from cdsc_bench.numerics import Array, Sparse, np, scipy
from cdsc_bench_plugins.components.pivots import find_shared_features
from cdsc_bench_plugins.components.sparse_features import compute_information_gain, select_top_k
from cdsc_bench_plugins.methods.logistic import ProjectionMethod, compute_left_singular_vectors
from cdsc_bench_plugins.methods.ranges import Positive, PositiveInt


@dataclass
class SFA(ProjectionMethod):
    """Spectral alignment of domain-specific features, through domain-independent ones."""

    name = "sfa"
    entry_title = "SFA features"
    citation = "Pan et al. 2010"

    pivots: PositiveInt = 500
    """Maximum number of domain-independent features."""
    documents: PositiveInt = 20
    """Document frequency that a pivot must exceed in each domain."""
    dimensions: PositiveInt = 100
    """Number of singular vectors in the projection."""
    gamma: Positive = 5.0
    """Weight of the aligned features relative to the original ones."""

    def fit_projection(
        self, x_source: Sparse, x_target: Sparse, labels: Array, terms: list[str]
    ) -> Array:
        x = scipy.sparse.vstack([x_source, x_target], format="csr")
        pivots = select_top_k(
            find_shared_features(x_source, x_target, self.documents),
            -compute_information_gain(x_source, x_target),
            self.pivots,
        )
        return self.gamma * compute_spectral_embedding(x, pivots, self.dimensions)


def compute_spectral_embedding(x: Sparse, pivots: Array, dimensions: int) -> Array:
    """Compute U.

    Args:
        x: Binary features of both domains.
        pivots: Column indices of the domain-independent features.
        dimensions: Maximum number of singular vectors.

    Returns:
        An array of shape (features, dimensions), with zero rows for the pivots.
    """
    cooccurrences = (x.T @ x[:, pivots]).toarray()
    cooccurrences[pivots] = 0
    for degrees in [cooccurrences.sum(axis=axis, keepdims=True) for axis in (1, 0)]:
        cooccurrences /= np.sqrt(degrees.clip(min=1))
    return compute_left_singular_vectors(cooccurrences, dimensions)


@hookimpl
def register_methods(register: Callable[[type[Method]], None]) -> None:
    register(SFA)
