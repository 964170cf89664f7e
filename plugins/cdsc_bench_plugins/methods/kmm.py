"""Kernel mean matching (KMM): weights that move the source's mean to the target's in kernel space.

    minimise |mean_S w phi(x) - mean_T phi(x)|^2 + ridge mean_S (w - 1)^2
    subject to   0 <= w <= B  and  mean_S w = 1

phi is the Nystroem feature map of a Gaussian kernel. The quadratic programme is solved in its dual,
which has one variable per feature, so the cost is linear in the number of documents. The paper has
no ridge term. Here it bounds the variance of the weights, and makes the solution unique.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Annotated

from msgspec import Meta

from cdsc_bench import Context, Documents, LabelledDocuments, Method, hookimpl
from cdsc_bench.numerics import Array, Sparse, np, scipy
from cdsc_bench_plugins.components.sample_weights import compute_effective_sample_fraction
from cdsc_bench_plugins.components.sparse_features import build_binary_features, compute_tf_idf
from cdsc_bench_plugins.methods.kliep import compute_squared_distances
from cdsc_bench_plugins.methods.ranges import FractionBelowOne, Positive, PositiveInt
from cdsc_bench_plugins.methods.weighting import InstanceWeighting

RIDGES = tuple(2 ** (exponent / 8) for exponent in range(-160, 96))
"""Candidates for the ridge coefficient, in ascending order."""


@dataclass
class KMM(InstanceWeighting):
    """Weights that match the means of both domains in the feature space of a Gaussian kernel."""

    name = "kmm"
    entry_title = "KMM weighting"
    citation = "Huang et al. 2007"

    centres: PositiveInt = 200
    """Number of target documents in the Nystroem approximation: the maximum rank of the kernel."""
    width: Positive = 1.0
    """Sigma of the kernel. The distance between two documents is at most the square root of 2."""
    max_weight: Annotated[float, Meta(ge=1)] = 1000.0
    """Upper bound of a weight: the paper's B."""
    effective: FractionBelowOne = 0.9
    """Minimum effective sample size, as a fraction of the source. It determines the ridge."""

    def weights(self, source: LabelledDocuments, target: Documents, context: Context) -> Array:
        x_source, x_target = compute_tf_idf(*build_binary_features(source, target))
        rng = np.random.default_rng(context.seed)
        feature_map = fit_nystroem_map(
            x_target[rng.permutation(len(target))[: self.centres]], self.width
        )
        source_features = feature_map(x_source)
        target_mean = feature_map(x_target).mean(axis=0)

        @cache
        def compute_weights(ridge: float) -> Array:
            return match_means(source_features, target_mean, ridge, self.max_weight)

        index = bisect_left(
            RIDGES[:-1],
            self.effective,
            key=lambda ridge: compute_effective_sample_fraction(compute_weights(ridge)),
        )
        context.log("ridge", RIDGES[index])
        return compute_weights(RIDGES[index])


def fit_nystroem_map(centres: Sparse, sigma: float) -> Callable[[Sparse], Array]:
    """Approximate the feature map of a Gaussian kernel by the Nystroem method.

    Args:
        centres: Rows of unit L2 norm, on which the approximation is exact.
        sigma: The kernel width.

    Returns:
        A function from rows of unit L2 norm to at most one feature per centre.
    """

    def compute_kernel(x: Sparse) -> Array:
        kernel: Array = np.exp(compute_squared_distances(x, centres) / (-2 * sigma**2))
        return kernel

    eigenvalues, eigenvectors = np.linalg.eigh(compute_kernel(centres))
    is_nonzero = eigenvalues > 1e-10 * eigenvalues.max()
    whitening = eigenvectors[:, is_nonzero] / np.sqrt(eigenvalues[is_nonzero])
    return lambda x: compute_kernel(x) @ whitening


def match_means(features: Array, target_mean: Array, ridge: float, max_weight: float) -> Array:
    """Solve the quadratic programme.

    Args:
        features: phi of each source document, of shape (documents, features).
        target_mean: The mean of phi on the target.
        ridge: A positive coefficient for the variance of the weights.
        max_weight: B, which is at least 1.

    Returns:
        w for each source document.
    """
    source_mean = features.mean(axis=0)
    # The first multiplier is that of mean w = 1. With the others, in the eigenbasis of the
    # covariance and scaled as below, the dual's Hessian is the identity until a bound is active.
    centred = features - source_mean
    variances, basis = np.linalg.eigh(centred.T @ centred / len(features))
    curvatures = variances.clip(min=0) + ridge
    projection = basis / np.sqrt(curvatures)
    expected_moments = np.r_[1, (target_mean - source_mean) @ projection]
    penalties = np.r_[0, ridge / curvatures]

    def compute_scores(multipliers: Array) -> Array:
        scores: Array = 1 + multipliers[0] + centred @ (projection @ multipliers[1:])
        return scores

    def compute_dual(multipliers: Array) -> tuple[float, Array]:
        scores = compute_scores(multipliers)
        weights = scores.clip(0, max_weight)
        moments = np.r_[weights.sum(), weights @ centred @ projection] / len(weights)
        value = np.mean(weights * (scores - weights / 2))
        value += multipliers @ (penalties * multipliers / 2 - expected_moments)
        return value, moments - expected_moments + penalties * multipliers

    solution = scipy.optimize.minimize(
        compute_dual,
        np.zeros(len(penalties)),
        jac=True,
        method="L-BFGS-B",
        options={"ftol": 0, "gtol": 1e-8, "maxiter": 1000},
    )
    return compute_scores(solution.x).clip(0, max_weight)


@hookimpl
def register_methods(register: Callable[[type[Method]], None]) -> None:
    register(KMM)
