"""Validate and summarise instance weights."""

from __future__ import annotations

from cdsc_bench import Documents, InputError
from cdsc_bench.numerics import Array, np


def validate_weights(weights: Array, source: Documents) -> Array:
    """Check that there is one usable instance weight per source document.

    Args:
        weights: The weights to check.
        source: The documents that they apply to.

    Returns:
        A float copy of `weights`.

    Raises:
        InputError: The shape is wrong, a weight is negative or not finite, or all weights are 0.
    """
    weights = np.array(weights, float)
    requirement = f"The weights must be {len(source)} finite numbers, none negative"
    if weights.shape != (len(source),):
        raise InputError(f"{requirement}, but their shape is {weights.shape}.")
    invalid_indices = np.flatnonzero((weights < 0) | ~np.isfinite(weights))
    if len(invalid_indices):
        index = invalid_indices[0]
        raise InputError(f"{requirement}, but weights[{index}] is {weights[index]}.")
    if not weights.any():
        raise InputError(
            f"All {len(source)} instance weights are 0. At least one must be positive. "
            "If they are exponentials, subtract the largest exponent first to avoid underflow."
        )
    return weights


def compute_effective_sample_fraction(weights: Array) -> float:
    """Compute the effective sample size, (sum w)^2 / sum w^2, relative to the sample size.

    Args:
        weights: Non-negative instance weights, not all 0.

    Returns:
        A value in (0, 1]. It is 1 if the weights are equal.
    """
    return float(weights.mean() ** 2 / (weights**2).mean())
