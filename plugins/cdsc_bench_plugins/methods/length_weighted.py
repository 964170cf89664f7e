"""A control for the instance-weighting methods: weights from document length, with no target.

    w(x) = |x|^-exponent,   where |x| is the number of distinct vocabulary n-grams in x

A long document dominates the counts of naive Bayes. Weights that decrease with length therefore
help whatever the target is, and only the gain beyond this method's can be due to adaptation.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from cdsc_bench import Context, Documents, LabelledDocuments, Method, hookimpl
from cdsc_bench.numerics import Array
from cdsc_bench_plugins.components.baseline import format_baseline_name
from cdsc_bench_plugins.components.sparse_features import fit_source_vocabulary
from cdsc_bench_plugins.methods.no_adaptation import NoAdaptation
from cdsc_bench_plugins.methods.ranges import Fraction
from cdsc_bench_plugins.methods.weighting import InstanceWeighting


@dataclass
class LengthWeighted(InstanceWeighting):
    """Lower weights for longer documents: a control that does not use the target."""

    name = "length-weighted"
    entry_title = "Length weighting"
    citation = "Rennie et al. 2003"
    uses_target = uses_seed = False

    exponent: Fraction = 0.75
    """0: equal weights. 0.5: documents of unit L2 norm. 1: documents of unit L1 norm."""

    @property
    def baseline(self) -> str:
        return format_baseline_name(self, NoAdaptation)

    def weights(self, source: LabelledDocuments, target: Documents, context: Context) -> Array:
        x = fit_source_vocabulary(source, self.min_count).transform(source, binary=True)
        weights: Array = x.sum(axis=1).clip(min=1) ** -self.exponent
        return weights


@hookimpl
def register_methods(register: Callable[[type[Method]], None]) -> None:
    register(LengthWeighted)
