"""Multi-clustering logistic approximation (MLA): a mixture of one ILA selector per source cluster.

    equation 1:  w(x) = eta_d (N_s / N_d) alpha_d s(beta_d.x)   for the cluster d of x
    equation 2:  w(x) = sum_d eta_d alpha_d s(beta_d.x)

eta_d is the mixture weight of cluster d, and alpha_d normalises selector d to mean 1 on that
cluster. The paper states equation 2, but its derivation implies equation 1.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from cdsc_bench import Context, Documents, LabelledDocuments, Method, hookimpl
from cdsc_bench.numerics import Array, Sparse, np, scipy
from cdsc_bench_plugins.components.sparse_features import build_binary_features, compute_tf_idf
from cdsc_bench_plugins.methods.ila import ILA, compute_log_mean_sigmoid
from cdsc_bench_plugins.methods.ranges import Fraction, PositiveInt

MAX_K_MEANS_ITERATIONS = 30


@dataclass
class MLA(ILA):
    """ILA for a multi-domain source, with one selector per cluster."""

    name = "mla"
    entry_title = "MLA weighting"
    citation = "Xu et al. 2018"
    uses_seed = True

    clusters: PositiveInt = 2
    """Number of k-means clusters of the source."""
    equation: Literal[1, 2] = 2
    """1: a selector weights only its cluster. 2: every selector weights every document."""
    eta: Fraction | None = None
    """Mixture weight of the cluster nearest the target. By default, proportional to its size."""

    def weights(self, source: LabelledDocuments, target: Documents, context: Context) -> Array:
        binary_features = build_binary_features(source, target)
        x_source, x_target = self._select_features(*binary_features)
        source_tf_idf, target_tf_idf = compute_tf_idf(*binary_features)
        rng = np.random.default_rng(context.seed)
        membership = fit_spherical_k_means(source_tf_idf, self.clusters, rng)
        cluster_sums = membership.T.astype(float) @ source_tf_idf
        similarities = _compute_similarities(target_tf_idf.mean(axis=0), cluster_sums)
        mixture_weights = self._compute_mixture_weights(membership, similarities)

        weights = np.zeros(len(source))
        for in_cluster, eta in zip(membership.T, mixture_weights, strict=True):
            logits = x_source @ self._fit_selector(x_source[in_cluster], x_target)
            log_normalizer = compute_log_mean_sigmoid(logits[in_cluster])
            cluster_weights = eta * np.exp(scipy.special.log_expit(logits) - log_normalizer)
            if self.equation == 1:
                cluster_weights *= np.where(in_cluster, 1 / in_cluster.mean(), 0)
            weights += cluster_weights
        return weights

    def _compute_mixture_weights(self, membership: Array, similarities: Array) -> Array:
        """Return eta_d for each cluster, given its similarity to the target."""
        fractions: Array = membership.mean(axis=0)
        if self.eta is None or len(fractions) == 1:
            return fractions
        is_nearest = np.arange(len(fractions)) == similarities.argmax()
        remaining_weights: Array = (1 - self.eta) * fractions / fractions[~is_nearest].sum()
        return np.where(is_nearest, self.eta, remaining_weights)


def fit_spherical_k_means(x: Sparse, cluster_count: int, rng: np.random.Generator) -> Array:
    """Cluster rows by cosine similarity.

    Args:
        x: Rows of unit L2 norm.
        cluster_count: Maximum number of clusters. Empty clusters are dropped.
        rng: Generates the initial assignment.

    Returns:
        A boolean membership matrix of shape (rows, clusters).
    """
    cluster_indices = np.arange(cluster_count)
    membership: Array = (rng.permutation(x.shape[0]) % cluster_count)[:, None] == cluster_indices
    sums = np.ascontiguousarray(membership.T.astype(float) @ x)
    for _ in range(MAX_K_MEANS_ITERATIONS - 1):
        similarities = _compute_similarities(x, sums)
        similarities[:, ~membership.any(axis=0)] = -np.inf
        updated_membership = similarities.argmax(axis=1)[:, None] == cluster_indices
        moved_rows = np.flatnonzero((updated_membership != membership).any(axis=1))
        if not len(moved_rows):
            break
        sums += (updated_membership[moved_rows].astype(float) - membership[moved_rows]).T @ x[
            moved_rows
        ]
        membership = updated_membership
    return membership[:, membership.any(axis=0)]


def _compute_similarities(x: Sparse | Array, sums: Array) -> Array:
    """Return the product of `x` with the unit vector of each row of `sums`."""
    return np.stack([x @ row / max(np.sqrt(row @ row), 1e-12) for row in sums], axis=-1)


@hookimpl
def register_methods(register: Callable[[type[Method]], None]) -> None:
    register(MLA)
