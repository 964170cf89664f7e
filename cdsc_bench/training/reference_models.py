"""Two naive Bayes models whose support for a predicted label indicates whether it is correct.

The source model is fitted on the source's labels. The target model is fitted on the predicted
labels of the target, and scores each text with that text left out: it supports the labels that are
consistent with the rest of the target. Neither reads the method's own confidence, which
self-training inflates.
"""

from __future__ import annotations

from dataclasses import dataclass

from cdsc_bench.contracts.documents import Documents, LabelledDocuments
from cdsc_bench.data.splits import assign_text_ids
from cdsc_bench.features.ngrams import Vocabulary
from cdsc_bench.models.calibration import compute_softmax
from cdsc_bench.numerics import Array, Sparse, np

MAX_FEATURES = 200_000
MIN_COUNT = 2
"""The number of training documents that an n-gram must occur in."""


@dataclass(frozen=True, eq=False)
class ReferenceScores:
    """The labels that a method predicted for some documents, and the reference models' scores."""

    predicted: Array
    probabilities: tuple[Array, Array]
    """The uncalibrated class probabilities under the source model and the target model."""
    novelty: float
    """The fraction of the documents' words that the source lacks, averaged over the documents."""


def compute_reference_scores(
    source: LabelledDocuments, target: Documents, predicted: Array, block_size: int
) -> ReferenceScores:
    """Score `target` with both reference models.

    Args:
        source: The documents that the method was trained on.
        target: The documents that it labelled, in an order that is independent of their labels.
        predicted: The predicted class index of each document of `target`.
        block_size: The approximate number of texts that a target model is fitted on. Scores are
            comparable only between targets with the same value.
    """
    text_ids = assign_text_ids(target.texts)
    first_rows = np.unique(text_ids, return_index=True)[1]
    distinct_target = target.take(first_rows)  # A duplicate would defeat leaving its text out.
    vocabulary = Vocabulary.fit(source, distinct_target, min_count=MIN_COUNT, limit=MAX_FEATURES)
    x_source = vocabulary.transform(source, binary=True)
    x_target = vocabulary.transform(distinct_target, binary=True)
    one_hot = np.eye(len(source.classes))
    source_logits = _score_by_source(x_source, one_hot[source.labels], x_target)
    blocks = np.array_split(np.arange(len(first_rows)), max(round(len(first_rows) / block_size), 1))
    target_logits = np.vstack(
        [
            _score_leave_one_out(x_target[rows], one_hot[predicted[first_rows[rows]]])
            for rows in blocks
        ]
    )
    # The log-odds of naive Bayes overstate the evidence of a long text.
    scale = np.sqrt(np.diff(x_target.indptr).clip(min=1))[:, None]
    probabilities = (
        compute_softmax(source_logits / scale)[text_ids],
        compute_softmax(target_logits / scale)[text_ids],
    )
    return ReferenceScores(predicted, probabilities, _compute_novelty(source, distinct_target))


def _score_by_source(x_source: Sparse, membership: Array, x_target: Sparse) -> Array:
    counts = x_source.T @ membership
    is_used = counts.sum(axis=1) >= MIN_COUNT
    counts = counts[is_used] + 1
    log_likelihoods = x_target[:, is_used] @ np.log(counts / counts.sum(axis=0))
    logits: Array = log_likelihoods + np.log(membership.sum(axis=0))
    return logits


def _score_leave_one_out(x: Sparse, membership: Array) -> Array:
    x = x[:, x.sum(axis=0) > MIN_COUNT]
    counts = x.T @ membership + 1
    lengths = np.diff(x.indptr)[:, None]
    # A document's own counts are subtracted from its class alone.
    log_counts = np.where(membership, x @ np.log((counts - 1).clip(min=1)), x @ np.log(counts))
    totals = (counts.sum(axis=0) - membership * lengths).clip(min=1)
    class_sizes = membership.sum(axis=0) - membership + 1
    logits: Array = log_counts - lengths * np.log(totals) + np.log(class_sizes)
    return logits


def _compute_novelty(source: Documents, target: Documents) -> float:
    vocabulary = Vocabulary.fit(target, longest=1)
    is_novel = vocabulary.transform(source, binary=True).sum(axis=0) == 0
    x_target = vocabulary.transform(target, binary=True)
    word_counts = np.diff(x_target.indptr)
    fractions = (x_target @ is_novel.astype(float)) / word_counts.clip(min=1)
    return float(np.where(word_counts > 0, fractions, 1).mean())
