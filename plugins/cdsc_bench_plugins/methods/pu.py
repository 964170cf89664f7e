"""Instance selection (PUIS) and weighting (PUIW) by positive-unlabelled learning.

The target is the positive set and the source is the unlabelled set. A sample of the target, the
spies, is added to the unlabelled set. Source documents that score below most spies are reliable
negatives. They initialise naive Bayes EM, which yields the log-odds f(x) of the target domain.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from cdsc_bench import Context, Documents, LabelledDocuments, Method, hookimpl
from cdsc_bench.numerics import Array, Sparse, np, scipy
from cdsc_bench_plugins.components.naive_bayes import NaiveBayes
from cdsc_bench_plugins.components.sparse_features import build_binary_features
from cdsc_bench_plugins.methods.ranges import PositiveInt, ProperShare
from cdsc_bench_plugins.methods.weighting import InstanceWeighting


@dataclass
class PULearning(InstanceWeighting):
    """Base class that estimates f(x) for each source document."""

    citation = "Xia et al. 2013"

    features: PositiveInt | None = None
    """Number of most frequent n-grams in the domain classifier. By default, all."""
    spies: ProperShare = 0.15
    """Fraction of the target that is added to the unlabelled set as spies."""
    noise: ProperShare = 0.15
    """Quantile of the spies' scores below which a source document is a reliable negative."""
    rounds: PositiveInt = 5
    """Number of EM iterations."""

    def estimate_log_odds(self, source: Documents, target: Documents, seed: int) -> Array:
        """Estimate the log-odds that each source document belongs to the target domain.

        Args:
            source: The unlabelled set.
            target: The positive set.
            seed: Selects the spies.

        Returns:
            f(x) for each source document.
        """
        x_source, x_target = build_binary_features(source, target, self.features)
        is_spy = np.random.default_rng(seed).permutation(len(target)) < self.spies * len(target)
        positive_weights: Array = np.zeros(len(source))
        classifier = _fit_domain_classifier(
            _count_features(x_source, positive_weights, np.ones(len(source))),
            _count_features(x_target, ~is_spy, is_spy),
        )
        threshold = np.quantile(_predict_log_odds(classifier, x_target[is_spy]), self.noise)

        # In the first iteration, only the reliable negatives of the source have any weight.
        negative_weights: Array = (_predict_log_odds(classifier, x_source) <= threshold).astype(
            float
        )
        target_counts = _count_features(x_target, np.ones(len(target)), np.zeros(len(target)))
        for _ in range(self.rounds):
            source_counts = _count_features(x_source, positive_weights, negative_weights)
            classifier = _fit_domain_classifier(source_counts, target_counts)
            log_odds = _predict_log_odds(classifier, x_source)
            positive_weights = scipy.special.expit(log_odds)
            negative_weights = 1 - positive_weights
        return log_odds


@dataclass
class PUIW(PULearning):
    """Weights s(alpha f) from positive-unlabelled learning of the target."""

    name = "puiw"
    entry_title = "PUIW weighting"

    alpha: ProperShare = 0.02
    """Factor that calibrates the overconfident log-odds of naive Bayes."""

    def weights(self, source: LabelledDocuments, target: Documents, context: Context) -> Array:
        log_odds = self.estimate_log_odds(source, target, context.seed)
        weights: Array = scipy.special.expit(self.alpha * log_odds)
        return weights


@dataclass
class PUIS(PULearning):
    """Keeps the source documents with f > 0, from positive-unlabelled learning of the target."""

    name = "puis"
    entry_title = "PUIS selection"

    at_least: ProperShare = 0.7
    """Minimum fraction of each class to keep, in descending order of f."""

    def weights(self, source: LabelledDocuments, target: Documents, context: Context) -> Array:
        log_odds = self.estimate_log_odds(source, target, context.seed)
        is_selected = log_odds > 0
        for label in np.unique(source.labels):
            in_class = source.labels == label
            threshold = np.quantile(log_odds[in_class], 1 - self.at_least)
            is_selected[in_class] |= log_odds[in_class] >= threshold
        return is_selected.astype(float)


def _count_features(
    x: Sparse, positive_weights: Array, negative_weights: Array
) -> tuple[Array, Array]:
    """Return the feature counts and the total weight of the negative (0) and positive (1) class."""
    membership = np.c_[negative_weights, positive_weights].astype(float)
    return x.T @ membership, membership.sum(axis=0)


def _fit_domain_classifier(source: tuple[Array, Array], target: tuple[Array, Array]) -> NaiveBayes:
    """Fit naive Bayes to the results of `_count_features` for both domains."""
    return NaiveBayes.from_counts(source[0] + target[0], source[1] + target[1])


def _predict_log_odds(classifier: NaiveBayes, x: Sparse) -> Array:
    return np.diff(classifier.predict_joint_log_proba(x))[:, 0]


@hookimpl
def register_methods(register: Callable[[type[Method]], None]) -> None:
    register(PUIS)
    register(PUIW)
