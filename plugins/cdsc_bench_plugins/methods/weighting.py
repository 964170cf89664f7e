"""Base class for instance-weighting methods."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from cdsc_bench import Context, Documents, InputError, LabelledDocuments
from cdsc_bench.numerics import Array, np
from cdsc_bench_plugins.components.sample_weights import (
    compute_effective_sample_fraction,
    validate_weights,
)
from cdsc_bench_plugins.methods.no_adaptation import NoAdaptation


@dataclass
class InstanceWeighting(NoAdaptation):
    """The classifier of `no-adaptation`, on a source that is weighted to resemble the target."""

    citation: ClassVar[str] = ""
    uses_target: ClassVar[bool] = True
    uses_seed: ClassVar[bool] = True

    keep_class_mass: bool = True
    """Normalise the weights within each class, which preserves the source's class prior."""

    @abstractmethod
    def weights(self, source: LabelledDocuments, target: Documents, context: Context) -> Array:
        """Compute the instance weights.

        Args:
            source: The labelled source documents.
            target: The unlabelled target documents.
            context: The seed, the backend and the metric log.

        Returns:
            A non-negative weight for each source document, on any scale.
        """

    def fit(self, source: LabelledDocuments, target: Documents, context: Context) -> None:
        weights = validate_weights(self.weights(source, target, context), source)
        # Normalise to mean 1, because the scale of the weights would change the smoothing.
        groups = source.labels if self.keep_class_mass else np.zeros(len(source), int)
        for group in np.unique(groups):
            group_weights = weights[groups == group]
            if not group_weights.any():
                raise InputError(
                    f"All instance weights of class {source.classes[group]!r} are 0, so "
                    "keep_class_mass=true can't rescale them. Give one of its documents a "
                    "positive weight, or set keep_class_mass=false."
                )
            # Scaling by a power of two is exact, and keeps the mean from over- or underflowing.
            group_weights = np.ldexp(group_weights, -np.frexp(group_weights.max())[1])
            weights[groups == group] = group_weights / group_weights.mean()
        effective_size = compute_effective_sample_fraction(weights) * len(source)
        context.log("effective_sample_size", effective_size)
        self.fit_weighted(source, weights)
