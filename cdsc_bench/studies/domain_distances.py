"""Label-free measures of the divergence between two sets of texts."""

from __future__ import annotations

from cdsc_bench.contracts.documents import Documents
from cdsc_bench.data.splits import assign_folds, assign_text_ids
from cdsc_bench.evaluation.model_selection import estimate_density_ratio
from cdsc_bench.features.ngrams import Vocabulary
from cdsc_bench.numerics import np, scipy

FOLD_COUNT = 2


def compute_kl_divergence(p: Documents, q: Documents) -> float:
    """Return KL(p || q) in nats between unigram distributions, with add-one smoothing."""
    vocabulary = Vocabulary.fit(p, q, longest=1)
    p_counts = vocabulary.transform(p).sum(axis=0) + 1
    q_counts = vocabulary.transform(q).sum(axis=0) + 1
    return float(scipy.special.rel_entr(p_counts / p_counts.sum(), q_counts / q_counts.sum()).sum())


def compute_proxy_a_distance(source: Documents, target: Documents) -> float:
    """Return 2 (1 - 2 error) for a linear domain classifier (Ben-David et al. 2007).

    The error is the balanced error rate under two-fold cross-validation. The distance ranges from
    0, for indistinguishable domains of any sizes, to 2.
    """
    folds = assign_folds(assign_text_ids(source.texts + target.texts), FOLD_COUNT)
    source_folds, target_folds = np.split(folds, [len(source)])
    error_rates = []
    for fold in range(FOLD_COUNT):
        source_texts = source.take(source_folds == fold).texts
        target_texts = target.take(target_folds == fold).texts
        density_ratios = estimate_density_ratio(
            source.take(source_folds != fold),
            target.take(target_folds != fold),
            Documents(source_texts + target_texts, text_index_key=source.text_index_key),
        )
        false_positives, true_positives = np.split(density_ratios > 1, [len(source_texts)])
        error_rates += [false_positives.mean(), 1 - true_positives.mean()]
    return max(float(2 * (1 - 2 * np.mean(error_rates))), 0.0)
