"""Build, select and scale sparse n-gram features."""

from __future__ import annotations

from cdsc_bench import Documents, InputError, Vocabulary
from cdsc_bench.numerics import Array, Sparse, np, scipy

MIN_JOINT_COUNT = 4
"""Minimum number of occurrences of an n-gram in the source and the target together."""


def fit_source_vocabulary(source: Documents, min_count: int) -> Vocabulary:
    """Fit a classifier's vocabulary of unigrams and bigrams.

    Args:
        source: The training documents.
        min_count: Minimum number of occurrences of an n-gram.

    Returns:
        A non-empty vocabulary.

    Raises:
        InputError: No n-gram occurs `min_count` times.
    """
    vocabulary = Vocabulary.fit(source, min_count=min_count)
    if not len(vocabulary):
        raise InputError(
            f"No word occurs {min_count} times in the source's {len(source):,} texts. Add source "
            "texts, or lower min_count, as in --method no-adaptation:min_count=1."
        )
    return vocabulary


def build_binary_features(
    source: Documents, target: Documents, max_features: int | None = None
) -> tuple[Sparse, Sparse]:
    """Build binary unigram and bigram features on the joint vocabulary of both domains.

    Args:
        source: The source documents.
        target: The target documents.
        max_features: Number of most frequent n-grams to keep, or `None` for all.

    Returns:
        The feature matrices of the source and the target.
    """
    vocabulary = Vocabulary.fit(source, target, min_count=MIN_JOINT_COUNT, limit=max_features)
    return vocabulary.transform(source, binary=True), vocabulary.transform(target, binary=True)


def normalize_rows(x: Sparse) -> Sparse:
    """Return `x` with each non-empty row scaled to unit L2 norm."""
    data = x.data / np.repeat(np.sqrt(x.power(2).sum(axis=1)), np.diff(x.indptr))
    return scipy.sparse.csr_array((data, x.indices, x.indptr), shape=x.shape)


def compute_idf(document_frequencies: Array, document_count: int) -> Array:
    """Return log((N + 1) / df), which is near 0 for a feature that occurs in all N documents."""
    idf: Array = np.log((document_count + 1) / document_frequencies)
    return idf


def compute_smooth_idf(document_frequencies: Array, document_count: int) -> Array:
    """Return log(1 + N / df), which is log 2 for a feature that occurs in all N documents."""
    idf: Array = np.log1p(document_count / document_frequencies)
    return idf


def compute_tf_idf(x_source: Sparse, x_target: Sparse) -> tuple[Sparse, Sparse]:
    """Weight binary features by `compute_idf` of both domains, and normalise the rows.

    Distances then reflect topic rather than document length and function words.

    Args:
        x_source: Binary features of the source.
        x_target: The same features of the target.

    Returns:
        The tf-idf matrices of the source and the target, with rows of unit L2 norm.
    """
    document_frequencies = x_source.sum(axis=0) + x_target.sum(axis=0)
    idf = compute_idf(document_frequencies, x_source.shape[0] + x_target.shape[0])
    source_tf_idf, target_tf_idf = (
        normalize_rows(scipy.sparse.csr_array((idf[x.indices], x.indices, x.indptr), shape=x.shape))
        for x in (x_source, x_target)
    )
    return source_tf_idf, target_tf_idf


def compute_information_gain(*groups: Sparse) -> Array:
    """Compute the mutual information between each feature and the group of a document.

    Args:
        groups: A binary feature matrix for each group, such as a class or a domain.

    Returns:
        One value per feature, in nats.
    """
    group_sizes = np.array([[x.shape[0]] for x in groups])
    frequencies = np.stack([x.sum(axis=0) for x in groups])
    joint = np.stack([frequencies, group_sizes - frequencies]) / group_sizes.sum()
    marginal_product = joint.sum(axis=0, keepdims=True) * joint.sum(axis=1, keepdims=True)
    gain: Array = scipy.special.rel_entr(joint, marginal_product).sum(axis=(0, 1))
    return gain


def select_top_k(candidates: Array, scores: Array, k: int | None) -> Array:
    """Select the highest-scoring candidates. Ties keep the order of `candidates`.

    Args:
        candidates: Indices into `scores`.
        scores: A score for every feature.
        k: Maximum number to select, or `None` for all.

    Returns:
        The selected indices, by descending score.
    """
    return candidates[np.argsort(-scores[candidates], kind="stable")[:k]]
