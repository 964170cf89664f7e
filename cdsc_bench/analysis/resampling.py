"""A bootstrap over texts, for the metrics that are not a mean of per-document values.

Each replicate gives every distinct text a Poisson count, which applies to all its duplicates, in
every task and for every entry. The counts are seeded, so a result is reproducible, and the
replicates of two entries are paired. Their spread replaces the closed form of `inference` as the
variation over texts; the variation over seeds is treated in the same way.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from cdsc_bench.analysis.inference import Estimate, ScoreSample, estimate_from_replicates
from cdsc_bench.contracts.metric import MeanMetric, Predictions
from cdsc_bench.data.corpus import LabelIndex
from cdsc_bench.data.suite import Task
from cdsc_bench.numerics import Array, np
from cdsc_bench.results.entry import TaskResult
from cdsc_bench.results.metric_scores import MetricScorer
from cdsc_bench.results.metrics import GroundTruth, compute_metric
from cdsc_bench.results.summary import Seed, Summary, pair_seeds

REPLICATE_COUNT = 100
RESAMPLED_SEED_COUNT = 2
"""Two seeds suffice to separate the variation over texts from its interaction with the seed."""


@dataclass(frozen=True, eq=False)
class ResampledScore:
    """A score under each seed, and its bootstrap replicates. Subtraction pairs both."""

    seeds: Sequence[Seed]
    scores: Array
    deviations: Array
    """For the first seeds (rows) and each replicate (columns), the change of the score."""
    bounds: tuple[float, float]
    text_effect: float
    """The effect of one text on the score, if it moved across the whole range."""

    def __sub__(self, other: ScoreSample) -> ResampledScore:
        assert isinstance(other, ResampledScore)
        left_indices, right_indices = pair_seeds(self.seeds, other.seeds)
        low, high = self.bounds
        return ResampledScore(
            seeds=range(len(left_indices)),
            scores=self.scores[left_indices] - other.scores[right_indices],
            deviations=self.deviations - other.deviations,
            bounds=(low - high, high - low),
            text_effect=max(self.text_effect, other.text_effect),
        )

    def compute_estimate(self) -> Estimate:
        """Return the mean over seeds, with its confidence interval and p-value."""
        return estimate_from_replicates(self.scores, self.deviations, self.bounds, self.text_effect)


class Resampler:
    """Computes the bootstrap replicates of one metric, for the entries of one protocol."""

    def __init__(self, label_index: LabelIndex, scorer: MetricScorer) -> None:
        self._label_index = label_index
        self._scorer = scorer
        self._cache: dict[int, tuple[TaskResult, Array]] = {}

    def resample_score(
        self, summary: Summary, truths: dict[Task, GroundTruth], seeds: Sequence[Seed]
    ) -> ResampledScore:
        """Resample an entry's score.

        Args:
            summary: The entry.
            truths: The labels of each task to aggregate over.
            seeds: Those of the entry's seeds whose results have what the metric needs.

        Returns:
            The score under each seed, with its replicates.
        """
        metric, metric_scores = self._scorer.metric, self._scorer.score_entry(summary)
        means = np.array([metric_scores.get_task_score(task) for task in truths])
        value, deviations = metric.aggregate(means.tolist()), []
        for seed in seeds[:RESAMPLED_SEED_COUNT]:
            task_deviations = [
                self._get_deviations(summary.results[task][seed], truth)
                for task, truth in truths.items()
            ]
            replicates = means + np.transpose(task_deviations)
            deviations.append([metric.aggregate(row) - value for row in replicates.tolist()])
        scores = metric_scores.get_scores_by_seed(list(truths))
        width = metric.bounds[1] - metric.bounds[0]
        text_count = len(np.unique(np.concatenate([truth.group_ids for truth in truths.values()])))
        return ResampledScore(
            seeds=list(scores),
            scores=np.array(list(scores.values())),
            deviations=np.array(deviations),
            bounds=metric.bounds,
            text_effect=(width if np.isfinite(width) else abs(value)) / text_count,
        )

    @cached_property
    def _counts(self) -> Array:
        """The count of each text of the corpus (columns) in each replicate (rows)."""
        rng, text_count = np.random.default_rng(0), int(self._label_index.text.max()) + 1
        return np.array(
            [rng.poisson(1, text_count).astype(np.uint8) for _ in range(REPLICATE_COUNT)]
        )

    def _get_deviations(self, result: TaskResult, truth: GroundTruth) -> Array:
        if id(result) not in self._cache:
            # The reference keeps the id unique.
            self._cache[id(result)] = result, self._compute_deviations(result, truth)
        return self._cache[id(result)][1]

    def _compute_deviations(self, result: TaskResult, truth: GroundTruth) -> Array:
        """Return the change of the metric in each replicate, which is 0 where it is undefined."""
        metric, predictions = self._scorer.metric, self._scorer.build_predictions(result)
        assert predictions
        counts, value = self._counts.take(truth.group_ids, 1), compute_metric(metric, predictions)
        if isinstance(metric, MeanMetric):
            weights = metric.get_weights(truth.labels, truth.clean_weights)
            influence = (metric.compute_values(predictions) - np.float64(value)) * weights
            deviations: Array = np.einsum("ij,j->i", counts, influence / weights.sum())
            return deviations
        replicates = [
            compute_metric(metric, _repeat_documents(predictions, row)) if row.any() else None
            for row in counts
        ]
        differences: Array = np.array(replicates, float) - np.float64(value)
        return np.nan_to_num(differences)


def _repeat_documents(predictions: Predictions, counts: Array) -> Predictions:
    indices = np.repeat(np.arange(len(counts)), counts)
    return dataclasses.replace(
        predictions,
        labels=predictions.labels[indices],
        predicted=predictions.predicted[indices],
        probabilities=predictions.probabilities.take(indices, axis=0),
        clean_weights=predictions.clean_weights[indices],
    )
