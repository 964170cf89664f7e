"""Intervals and p-values for a weighted mean of bounded per-text values under several seeds.

Variation over texts. A normal approximation fails with few texts or few errors, where the sample
variance can be zero. So each one-sided result comes from a Bayesian bootstrap with one additional
text at the unfavourable bound (Gaffke, 2005), evaluated in closed form by matching two moments.
For one fit on distinct texts, an accuracy gets the Clopper-Pearson interval and a difference of
accuracies gets McNemar's exact test. With many texts both tend to the cluster-robust normal ones.

Variation over seeds. Texts and seeds are crossed, and the variance between either contains their
interaction. The interaction is subtracted from the text term, where it is estimated well:

    variance = between seeds + max(between texts - interaction, 0)

Student's t then accounts for the uncertainty of the seed term.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Protocol

from msgspec import Struct

from cdsc_bench.numerics import Array, np, scipy

SIGNIFICANCE_LEVEL = 0.05
_NORMAL_QUANTILE = NormalDist().inv_cdf(1 - SIGNIFICANCE_LEVEL / 2)
_EPSILON = 1e-12
_MIN_ERROR_IN_TEXTS = -math.log(SIGNIFICANCE_LEVEL / 2) / _NORMAL_QUANTILE
"""Gives the margin 3.7 / n, which is that of the exact interval after n texts without an error."""


class Estimate(Struct, frozen=True):
    """A point estimate with its 95% confidence interval and p-value."""

    value: float
    margin: float
    """The distance from `value` to the farther of `low` and `high`."""
    p: float
    """The two-sided p-value for the null hypothesis that the true value is zero."""
    low: float
    """The lower bound of the 95% interval. Both bounds are within the possible range."""
    high: float

    @property
    def significant(self) -> bool:
        """Whether `p` is below `SIGNIFICANCE_LEVEL`."""
        return self.p < SIGNIFICANCE_LEVEL


class ScoreSample(Protocol):
    """A score under each seed, with its variation over texts. Subtraction pairs two scores."""

    @property
    def seeds(self) -> Sequence[int | None]: ...

    @property
    def scores(self) -> Array: ...

    def __sub__(self, other: ScoreSample) -> ScoreSample: ...

    def compute_estimate(self) -> Estimate:
        """Return the mean over seeds, with its confidence interval and p-value."""


@dataclass(frozen=True, eq=False)
class SampleDesign:
    """The properties of a score that do not depend on the predictions."""

    weights: Array
    """Each text's weight in the score. They sum to 1."""
    squared_weight_sum: float
    unseen_weight: float
    """The weight of the additional text at the unfavourable bound."""
    bounds: tuple[float, float]
    """The lowest and the highest possible value."""


def estimate_mean(scores: Array, influence: Array, design: SampleDesign) -> Estimate:
    """Estimate the mean of `scores` with its 95% interval, and test it against zero.

    Args:
        scores: The score under each seed.
        influence: For each seed (row) and text (column), the text's weight times the deviation
            of its value from that seed's score.
        design: The weights of the texts and the range of their values.

    Returns:
        The estimate. With one seed it covers the variation over texts only.
    """
    value, mean_influence = float(scores.mean()), influence.mean(axis=0)
    text_variance = sum_squares(mean_influence)
    seed_variation = _SeedVariation.from_scores(scores, influence, text_variance)

    text_error = _compute_null_error(value, mean_influence, design)
    error, degrees_of_freedom = seed_variation.combine_errors(text_error)
    p = float(2 * scipy.special.stdtr(degrees_of_freedom, -abs(value) / error))

    limits = []
    for bound in design.bounds:
        distance = _compute_distance(value, text_variance, bound, design)
        margin = seed_variation.compute_margin(distance / _NORMAL_QUANTILE)
        # The two approximations can disagree when zero is near a limit. The test then decides.
        if bound * value < 0 and (margin < abs(value)) != (p < SIGNIFICANCE_LEVEL):
            margin = seed_variation.compute_margin(text_error)
        limits.append(value + math.copysign(margin, bound - sum(design.bounds) / 2))
    return _clip_estimate(value, p, limits, design.bounds)


def estimate_from_replicates(
    scores: Array, deviations: Array, bounds: tuple[float, float], text_effect: float
) -> Estimate:
    """Estimate the mean of `scores` from a bootstrap over texts, and test it against zero.

    Args:
        scores: The score under each seed.
        deviations: For some of the seeds (rows) and each replicate (columns), the change of the
            score. They are not centred, so the bias of a minimum widens the interval.
        bounds: The lowest and the highest possible value.
        text_effect: The effect of one text on the score. It bounds the error from below, since
            the replicates of a few texts without errors do not vary.

    Returns:
        The estimate. With one seed it covers the variation over texts only.
    """
    value, influence = float(scores.mean()), deviations / math.sqrt(deviations.shape[1])
    text_variance = sum_squares(influence.mean(axis=0))
    seed_variation = _SeedVariation.from_scores(scores, influence, text_variance)
    text_error = max(math.sqrt(text_variance), _MIN_ERROR_IN_TEXTS * text_effect)
    error, degrees_of_freedom = seed_variation.combine_errors(text_error)
    p = float(2 * scipy.special.stdtr(degrees_of_freedom, -abs(value) / error))
    margin = seed_variation.compute_margin(text_error)
    return _clip_estimate(value, p, [value - margin, value + margin], bounds)


def _clip_estimate(
    value: float, p: float, limits: list[float], bounds: tuple[float, float]
) -> Estimate:
    # A sum of scores can be outside `bounds` by a rounding error.
    low, high = min(max(limits[0], bounds[0]), value), max(min(limits[1], bounds[1]), value)
    return Estimate(value, max(value - low, high - value), p, low, high)


def sum_squares(array: Array) -> float:
    """Return the sum of the squared elements of a vector or matrix."""
    # Not a dot product: starting the BLAS threads costs twenty times the sum itself.
    return float(np.einsum("...i,...i->...", array, array).sum())


@dataclass(frozen=True)
class _SeedVariation:
    variance: float
    """The variance of the mean over seeds."""
    interaction: float
    degrees_of_freedom: int

    @classmethod
    def from_scores(cls, scores: Array, influence: Array, text_variance: float) -> _SeedVariation:
        if len(scores) == 1:
            return cls(0, 0, 1)
        degrees_of_freedom = len(scores) - 1
        row_variance = max(sum_squares(influence) / len(influence) - text_variance, 0)
        # The part of `text_variance` that is interaction. With one row, it can't be estimated.
        interaction = row_variance / max(len(influence) - 1, 1)
        variance = float(scores.var()) / degrees_of_freedom
        return cls(variance, interaction, degrees_of_freedom)

    def combine_errors(self, text_error: float) -> tuple[float, float]:
        """Return the total standard error and its degrees of freedom."""
        variance = max(self.variance + max(text_error**2 - self.interaction, 0), _EPSILON**2)
        fraction = max(self.variance / variance, _EPSILON**2)
        # Satterthwaite's exponent is 2. With few seeds that rejects too often, as their variance
        # is often far underestimated. These exponents keep the simulated type I error below 7%.
        exponent = 0.4 if self.degrees_of_freedom == 1 else 1
        return math.sqrt(variance), self.degrees_of_freedom / fraction**exponent

    def compute_margin(self, text_error: float) -> float:
        error, degrees_of_freedom = self.combine_errors(text_error)
        return float(scipy.special.stdtrit(degrees_of_freedom, 1 - SIGNIFICANCE_LEVEL / 2)) * error


def _compute_distance(value: float, variance: float, bound: float, design: SampleDesign) -> float:
    """Return the distance from `value` to the confidence limit over texts towards `bound`.

    The bootstrap distribution is approximated by a beta distribution on `design.bounds`.
    """
    width, unseen_weight = design.bounds[1] - design.bounds[0], design.unseen_weight
    bound_distance, total_weight = abs(bound - value), 1 + unseen_weight
    if bound_distance < _EPSILON:
        return 0
    shift = bound_distance * unseen_weight / total_weight
    squared_sum = (
        variance
        + design.squared_weight_sum * shift**2
        + (unseen_weight * (bound_distance - shift)) ** 2
    )
    normalizer = total_weight**2 + design.squared_weight_sum + unseen_weight**2
    # On a scale where `bound` is 0 and the opposite bound is 1.
    mean, scaled_variance = (bound_distance - shift) / width, squared_sum / normalizer / width**2
    concentration = max(mean * (1 - mean) / scaled_variance - 1, 1)
    limit = scipy.special.betaincinv(
        mean * concentration, (1 - mean) * concentration, SIGNIFICANCE_LEVEL / 2
    )
    return max(bound_distance - width * float(limit), 0)


def _compute_null_error(value: float, influence: Array, design: SampleDesign) -> float:
    """Return the standard error under which a z-test gives the p-value over texts.

    The contributions with the sign of `value`, and those against it, each have a bootstrap sum
    that is approximated by a gamma distribution. The p-value is twice the probability that the
    second sum exceeds the first.
    """
    contributions = influence + value * design.weights
    if value < 0:
        contributions = -contributions
    supporting_terms = np.maximum(contributions, 0)
    opposing_terms = supporting_terms - contributions
    supporting_sum, supporting_squares = (
        float(supporting_terms.sum()),
        sum_squares(supporting_terms),
    )
    if abs(value) < _EPSILON or supporting_squares == 0:
        return math.inf
    unseen_term = design.unseen_weight * max(map(abs, design.bounds))
    opposing_sum = float(opposing_terms.sum()) + unseen_term
    opposing_squares = sum_squares(opposing_terms) + unseen_term**2
    supporting_scale = supporting_squares / supporting_sum
    opposing_scale = opposing_squares / opposing_sum
    tail = scipy.special.betainc(
        supporting_sum / supporting_scale,
        opposing_sum / opposing_scale,
        opposing_scale / (supporting_scale + opposing_scale),
    )
    if tail == 0:  # Underflow, where the normal approximation is sufficient.
        return math.sqrt(sum_squares(influence) + unseen_term**2)
    return abs(value) / -float(scipy.special.ndtri(tail)) if tail < 0.5 else math.inf
