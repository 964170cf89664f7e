"""KLIEP: the density ratio as a sum of Gaussian kernels on target documents.

    w(x) = sum_l a_l exp(-|x - c_l|^2 / 2 sigma^2)
    maximise mean_T log w   subject to   a >= 0  and  mean_S w = 1

With each kernel scaled to a source mean of 1, the coefficients are mixture weights, and
expectation-maximisation fits them without a step size.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter

from cdsc_bench import Context, Documents, LabelledDocuments, Method, hookimpl
from cdsc_bench.numerics import Array, Sparse, np
from cdsc_bench_plugins.components.sample_weights import compute_effective_sample_fraction
from cdsc_bench_plugins.components.sparse_features import build_binary_features, compute_tf_idf
from cdsc_bench_plugins.methods.ranges import Fraction, Positive, PositiveInt
from cdsc_bench_plugins.methods.weighting import InstanceWeighting

RELATIVE_WIDTHS = (1 / 64, 1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2)
"""Candidates for sigma, as multiples of the median distance from the target to the centres."""
FOLD_COUNT = 5
MAX_EM_ITERATIONS = 2000


@dataclass
class KLIEP(InstanceWeighting):
    """Weights from a Gaussian-kernel estimate of the density ratio."""

    name = "kliep"
    entry_title = "KLIEP weighting"
    citation = "Sugiyama et al. 2008"

    centres: PositiveInt = 200
    """Number of target documents used as kernel centres."""
    features: PositiveInt | None = None
    """Number of most frequent n-grams in the kernel's input. By default, all."""
    width: Positive | None = None
    """Sigma as a multiple of the median distance. By default, cross-validated on the target."""
    effective: Fraction = 0.75
    """Minimum effective sample size, as a fraction of the source. 0 disables tempering."""

    def weights(self, source: LabelledDocuments, target: Documents, context: Context) -> Array:
        x_source, x_target = compute_tf_idf(*build_binary_features(source, target, self.features))
        rng = np.random.default_rng(context.seed)
        # Use at most half of the target as centres, to leave documents for cross-validation.
        centres = x_target[rng.permutation(len(target))[::2][: self.centres]]
        source_distances = compute_squared_distances(x_source, centres)
        target_distances = compute_squared_distances(x_target, centres)
        median_distance = float(np.sqrt(np.median(target_distances))) or 1.0
        if self.width:
            sigma = self.width * median_distance
        else:
            sigmas = [width * median_distance for width in RELATIVE_WIDTHS]
            sigma = select_sigma(source_distances, target_distances, sigmas, rng)
        context.log("width", sigma / median_distance)
        log_weights, _ = estimate_log_density_ratio(source_distances, target_distances, sigma)
        return _temper_weights(log_weights, self.effective)


def compute_squared_distances(x: Sparse, centres: Sparse) -> Array:
    """Compute squared Euclidean distances between rows of unit L2 norm.

    An empty row is treated as orthogonal to every centre. As the origin, it would be close to all.

    Args:
        x: Document vectors.
        centres: Kernel centres.

    Returns:
        An array of shape (documents, centres).
    """
    distances: Array = (x @ (-2 * centres.T)).toarray()
    distances += 2
    return distances.clip(min=0, out=distances)


def estimate_log_density_ratio(
    source_distances: Array, target_distances: Array, sigma: float
) -> tuple[Array, Array]:
    """Fit w for one kernel width.

    Args:
        source_distances: Squared distances, of shape (source documents, centres).
        target_distances: Squared distances, of shape (target documents, centres).
        sigma: The kernel width.

    Returns:
        log w on the source and on the target.
    """
    log_means = _compute_log_kernel_means(source_distances, sigma)
    source = _KernelMatrix.from_distances(source_distances, sigma, log_means)
    target = _KernelMatrix.from_distances(target_distances, sigma, log_means)
    coefficients = _fit_mixture(target.scaled, np.ones((len(target_distances), 1)), tolerance=1e-4)
    return (
        source.compute_log_mixture(coefficients)[:, 0],
        target.compute_log_mixture(coefficients)[:, 0],
    )


def select_sigma(
    source_distances: Array,
    target_distances: Array,
    sigmas: Sequence[float],
    rng: np.random.Generator,
) -> float:
    """Select the kernel width by likelihood cross-validation on the target.

    Args:
        source_distances: Squared distances, of shape (source documents, centres).
        target_distances: Squared distances, of shape (target documents, centres).
        sigmas: The candidates.
        rng: Assigns target documents to folds.

    Returns:
        The candidate with the highest held-out log w; the largest of them in a tie.
    """
    is_held_out = (rng.permutation(len(target_distances)) % FOLD_COUNT)[:, None] == np.arange(
        FOLD_COUNT
    )
    # Never hold out a centre or its duplicate: it would favour the narrowest kernel.
    is_held_out &= (target_distances.min(axis=1, keepdims=True) > 1e-9) & (
        len(target_distances) > 1
    )

    def build_kernels(sigma: float, log_means: Array) -> _KernelMatrix:
        return _KernelMatrix.from_distances(target_distances, sigma, log_means)

    # A mixture is at most its largest kernel. Widths are fitted in descending order of that upper
    # bound, until it falls below the best likelihood.
    candidates = []
    for sigma in sigmas:
        log_means = _compute_log_kernel_means(source_distances, sigma)
        upper_bound = build_kernels(sigma, log_means).log_scale[is_held_out.any(axis=1)].sum()
        candidates.append((upper_bound, sigma, log_means))
    best_likelihood_and_sigma = -np.inf, 0.0
    for upper_bound, sigma, log_means in sorted(candidates, key=itemgetter(0), reverse=True):
        if upper_bound < best_likelihood_and_sigma[0]:
            break
        kernels = build_kernels(sigma, log_means)
        coefficients = _fit_mixture(kernels.scaled, ~is_held_out, tolerance=0.05)
        best_likelihood_and_sigma = max(
            best_likelihood_and_sigma,
            (kernels.compute_log_mixture(coefficients)[is_held_out].sum(), sigma),
        )
    return best_likelihood_and_sigma[1]


def _temper_weights(log_weights: Array, min_effective_fraction: float) -> Array:
    """Return the weights to the largest power in [0, 1] that meets `min_effective_fraction`.

    This trades bias for variance (Shimodaira 2000): on text, a few documents dominate the ratio.
    """
    powers = np.linspace(1, 0, 1001)
    log_weights = log_weights - log_weights.max()
    index = bisect_left(
        powers,
        min_effective_fraction,
        key=lambda power: compute_effective_sample_fraction(np.exp(power * log_weights)),
    )
    weights: Array = np.exp(powers[index] * log_weights)
    return weights


def _fit_mixture(kernels: Array, train_masks: Array, tolerance: float) -> Array:
    """For each column of `train_masks`, return the g that maximises mean log(kernels g) on it.

    The EM update g <- g * gradient is monotonic, but converges slowly where kernels overlap. It is
    over-relaxed by an exponent that grows while the objective improves (Salakhutdinov and Roweis
    2003). The optimality gap is at most log(max gradient), which is compared with `tolerance`.
    """
    row_weights = train_masks / train_masks.sum(axis=0)
    coefficients = np.full((kernels.shape[1], train_masks.shape[1]), 1 / kernels.shape[1])
    ratio = kernels @ coefficients
    exponent = 1.0
    for _ in range(MAX_EM_ITERATIONS):
        gradient = ((row_weights / ratio).T @ kernels).T
        if np.log(gradient.max()) < tolerance:
            break
        while True:
            candidate = coefficients * (gradient / gradient.max(axis=0)) ** exponent
            candidate = (candidate / candidate.sum(axis=0)).clip(min=1e-100)
            candidate_ratio = kernels @ candidate
            if exponent == 1 or (row_weights * np.log(candidate_ratio / ratio)).sum() >= 0:
                break
            exponent = max(exponent / 4, 1)
        coefficients, ratio = candidate, candidate_ratio
        exponent = min(exponent * 2, 1024)
    return coefficients


@dataclass(frozen=True)
class _KernelMatrix:
    """Kernel values with each row's maximum factored out, to prevent underflow."""

    log_values: Array
    log_scale: Array
    """The maximum of each row of `log_values`."""

    @classmethod
    def from_distances(cls, distances: Array, sigma: float, log_means: Array) -> _KernelMatrix:
        """Evaluate the kernels, each divided by its mean on the source."""
        log_values = distances / (-2 * sigma**2)
        log_values -= log_means
        return cls(log_values, log_values.max(axis=1, keepdims=True))

    @cached_property
    def scaled(self) -> Array:
        values: Array = self.log_values - self.log_scale
        return np.exp(values.clip(min=-400, out=values), out=values)

    def compute_log_mixture(self, coefficients: Array) -> Array:
        log_mixture: Array = np.log(self.scaled @ coefficients) + self.log_scale
        return log_mixture


def _compute_log_kernel_means(distances: Array, sigma: float) -> Array:
    """Return the logarithm of each kernel's mean over the rows of `distances`."""
    log_values = distances / (-2 * sigma**2)
    column_max = log_values.max(axis=0)
    log_values -= column_max
    log_means: Array = np.log(np.exp(log_values, out=log_values).mean(axis=0)) + column_max
    return log_means


@hookimpl
def register_methods(register: Callable[[type[Method]], None]) -> None:
    register(KLIEP)
