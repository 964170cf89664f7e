"""Estimate the class prior of an unlabelled target under label shift.

An n-gram is weighted by how well the source's classes, mixed by the prior r, explain its target
frequency. Naive Bayes on the weighted n-grams is then nearly domain-invariant, so its mean
prediction on the target is the mixture, by r, of its mean predictions on each source class
(Bella et al. 2010). The weights and r are updated alternately.

That holds only if the weighted n-grams carry enough evidence. In short texts, or where the words
that indicate a class change with the domain, the estimate is biased, so none is returned.
"""

from __future__ import annotations

from cdsc_bench.numerics import Array, Sparse, np, scipy

MIN_DOCUMENT_FREQUENCY = 10
DRIFT_STD = 0.7
"""Standard deviation of the Gaussian that maps a change in log frequency to an n-gram weight."""
REFERENCE_FEATURE_COUNT = 100
"""Number of n-grams, the most frequent in both domains, whose median drift is defined as zero."""
INVERSE_TEMPERATURE = 3.0
ITERATION_COUNT = 6
MIN_RELATIVE_PRIOR = 0.2
"""Lower bound on a class's prior, relative to uniform. The estimate can't distinguish a rare class
from an absent one."""
STANDARD_ERROR = 0.1
"""Standard error of the estimate on dev12. It is caused by domain shift, so more documents do not
reduce it."""
MIN_NGRAMS_PER_DOCUMENT = 15
"""Minimum weighted n-grams per target document. dev12 has over 30, and crisis-dev7 under 8."""
MIN_RETAINED_EVIDENCE = 0.32
"""The mean n-gram weight, by frequency and squared log ratio between the classes. It is over 0.36
for sentiment in the tuning domains, and under 0.28 for their topics."""
MIN_SINGULAR_VALUE = 0.4
"""Of the confusion matrix, whose inverse amplifies errors. dev12 has over 0.54, and crisis-dev7
under 0.21."""


def estimate_class_prior(x_source: Sparse, labels: Array, x_target: Sparse) -> Array | None:
    """Estimate the target's class prior.

    Args:
        x_source: Binary n-gram features of the source.
        labels: Class index of each source document.
        x_target: The same features of the target.

    Returns:
        The estimated fraction of the target in each class, or None if the domain-invariant n-grams
        carry too little evidence for an estimate.
    """
    one_hot = np.eye(labels.max() + 1)[labels]
    prior: Array = one_hot.mean(axis=0)
    is_frequent = x_source.sum(axis=0) >= MIN_DOCUMENT_FREQUENCY
    if not is_frequent.any():
        return None
    counts = x_source.T @ one_hot + 1
    class_totals = counts.sum(axis=0)
    counts = counts[is_frequent]
    x_source, x_target = x_source[:, is_frequent], x_target[:, is_frequent]
    likelihoods = counts / class_totals
    target_counts = x_target.sum(axis=0) + 1
    shared_rates = np.minimum(counts.sum(axis=1) / len(labels), target_counts / x_target.shape[0])
    reference_features = np.argsort(-shared_rates, kind="stable")[:REFERENCE_FEATURE_COUNT]
    # Leave-one-out: a source document's counts must not affect its score, as in the target.
    correction = np.log((counts - 1).clip(min=1) / counts)
    for _ in range(ITERATION_COUNT):
        drift = np.log(target_counts / (likelihoods @ prior))
        # Centre on a median, because a few topic words can inflate the total count.
        drift -= np.median(drift[reference_features])
        weights = np.exp(-((drift / DRIFT_STD) ** 2) / 2)[:, None]
        # Renormalise, so that a class is not penalised for its mass on down-weighted n-grams.
        log_likelihoods = np.log(likelihoods / (weights * likelihoods).sum(axis=0))
        source_scores = _average_features(x_source, log_likelihoods, weights)
        source_scores += one_hot * _average_features(x_source, correction, weights)
        target_scores = _average_features(x_target, log_likelihoods, weights)
        score_std = (source_scores - source_scores.mean(axis=1, keepdims=True)).std()
        if score_std == 0:
            return None
        source_probabilities, target_probabilities = (
            scipy.special.softmax(INVERSE_TEMPERATURE * scores / score_std, axis=1)
            for scores in (source_scores, target_scores)
        )
        confusion = source_probabilities.T @ one_hot / one_hot.sum(axis=0)
        prior = scipy.optimize.nnls(confusion, target_probabilities.mean(axis=0))[0].clip(min=1e-9)
        prior = clip_prior(prior / prior.sum())
    evidence = (likelihoods @ prior) * np.ptp(np.log(likelihoods), axis=1) ** 2
    is_reliable = (
        (x_target @ weights).mean() >= MIN_NGRAMS_PER_DOCUMENT
        and evidence @ weights[:, 0] >= MIN_RETAINED_EVIDENCE * evidence.sum()
        and np.linalg.svdvals(confusion).min() >= MIN_SINGULAR_VALUE
    )
    return prior if is_reliable else None


def clip_prior(prior: Array, min_relative_prior: float = MIN_RELATIVE_PRIOR) -> Array:
    """Return `prior` renormalized, after raising it to `min_relative_prior` times the uniform."""
    clipped_prior = prior.clip(min=min_relative_prior / len(prior))
    normalized_prior: Array = clipped_prior / clipped_prior.sum()
    return normalized_prior


def shrink_to_source_prior(estimate: Array, source_prior: Array) -> Array:
    """Shrink an estimated class prior towards the source's.

    A difference of one standard error is mostly removed, and one of three is mostly kept.

    Args:
        estimate: The estimated fraction of the target in each class.
        source_prior: The fraction of the source in each class.

    Returns:
        The posterior mean, where no label shift and a uniformly distributed class prior are
        equally probable a priori.
    """
    distance = np.abs(estimate - source_prior).sum() / 2
    normalizer = STANDARD_ERROR * np.sqrt(2 * np.pi)
    no_shift_likelihood = np.exp(-((distance / STANDARD_ERROR) ** 2) / 2) / normalizer
    mean: Array = (no_shift_likelihood * source_prior + estimate) / (no_shift_likelihood + 1)
    return mean


def _average_features(x: Sparse, values: Array, weights: Array) -> Array:
    """Return each document's weighted mean of `values`, shrunk towards 0 if it has few n-grams."""
    mean: Array = x @ (weights * values) / (x @ weights + 2)
    return mean
