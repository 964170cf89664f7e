"""In-target-domain logistic approximation (ILA): the density ratio as a logistic selector.

    w(x) = s(beta.x) / mean_S s(beta.x)
    J    = -mean_T log s(beta.x) + log mean_S s(beta.x)

J is the KL divergence from the target to the weighted source, up to a constant. On separable text
it has no lower bound, so gradient descent stops at a threshold on the effective sample size.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from cdsc_bench import Context, Documents, LabelledDocuments, Method, hookimpl
from cdsc_bench.numerics import Array, Sparse, np, scipy
from cdsc_bench_plugins.components.sample_weights import compute_effective_sample_fraction
from cdsc_bench_plugins.components.sparse_features import (
    build_binary_features,
    compute_information_gain,
    normalize_rows,
    select_top_k,
)
from cdsc_bench_plugins.methods.ranges import Fraction, Positive, PositiveInt, ProperShare
from cdsc_bench_plugins.methods.weighting import InstanceWeighting


@dataclass
class ILA(InstanceWeighting):
    """Weights from an in-target-domain logistic selector."""

    name: ClassVar[str] = "ila"
    entry_title: ClassVar[str] = "ILA weighting"
    citation: ClassVar[str] = "Xia et al. 2014"
    uses_seed: ClassVar[bool] = False

    features: PositiveInt | None = 1000
    """Number of n-grams in the selector, chosen by information gain about the domain."""
    mix: Fraction = 0.0
    """Weight in the objective of the logistic loss of target against source."""
    effective: ProperShare = 0.7
    """Stop when the effective sample size falls to this fraction of the source."""
    rate: Positive = 5.0
    """Step size of gradient descent."""
    max_steps: PositiveInt = 200
    """Maximum number of gradient descent steps."""

    def weights(self, source: LabelledDocuments, target: Documents, context: Context) -> Array:
        x_source, x_target = self._select_features(*build_binary_features(source, target))
        return _compute_weights(x_source @ self._fit_selector(x_source, x_target))

    def _select_features(self, x_source: Sparse, x_target: Sparse) -> tuple[Sparse, Sparse]:
        """Keep the `features` columns that best predict the domain, and normalise the rows."""
        gain = compute_information_gain(x_source, x_target)
        columns = np.sort(select_top_k(np.arange(len(gain)), gain, self.features))
        return normalize_rows(x_source[:, columns]), normalize_rows(x_target[:, columns])

    def _fit_selector(self, x_source: Sparse, x_target: Sparse) -> Array:
        """Return beta, by gradient descent from zero, where all weights are equal."""
        beta = np.zeros(x_source.shape[1])
        for _ in range(self.max_steps):
            _, gradient, weights = compute_objective(beta, x_source, x_target, self.mix)
            if compute_effective_sample_fraction(weights) <= self.effective:
                break
            beta -= self.rate * gradient
        return beta


def compute_objective(
    beta: Array, x_source: Sparse, x_target: Sparse, mix: float
) -> tuple[float, Array, Array]:
    """Evaluate (1 - mix) J + mix L, where L is the logistic loss of target against source.

    Args:
        beta: The selector's coefficients.
        x_source: Features of the source.
        x_target: Features of the target.
        mix: Weight of L.

    Returns:
        The objective, its gradient with respect to `beta`, and the source's instance weights.
    """
    expit, log_expit = scipy.special.expit, scipy.special.log_expit
    source_logits, target_logits = x_source @ beta, x_target @ beta
    weights = _compute_weights(source_logits)
    value = (
        -log_expit(target_logits).mean()
        + (1 - mix) * compute_log_mean_sigmoid(source_logits)
        - mix * log_expit(-source_logits).mean()
    )
    logit_gradient = (1 - mix) * weights * expit(-source_logits) + mix * expit(source_logits)
    source_term = x_source.T @ logit_gradient / len(source_logits)
    target_term = x_target.T @ expit(-target_logits) / len(target_logits)
    return float(value), source_term - target_term, weights


def compute_log_mean_sigmoid(logits: Array) -> float:
    """Return log mean s(`logits`), which is -log alpha in the paper, without underflow."""
    return float(np.logaddexp.reduce(scipy.special.log_expit(logits)) - np.log(len(logits)))


def _compute_weights(logits: Array) -> Array:
    """Return s(`logits`), normalised to mean 1."""
    weights: Array = np.exp(scipy.special.log_expit(logits) - compute_log_mean_sigmoid(logits))
    return weights


@hookimpl
def register_methods(register: Callable[[type[Method]], None]) -> None:
    register(ILA)
