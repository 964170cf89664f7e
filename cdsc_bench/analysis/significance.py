"""The sampling variation of a score, or of a difference of scores, over documents and seeds.

Distinct texts and seeds are the two random factors. A text is sampled with all its duplicates
and variants, and in every task that contains it. This module computes each text's influence on a
score, and `inference` derives the interval and the test from that. A metric without such an
influence is delegated to `resampling`.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import accumulate, pairwise, starmap

from msgspec.structs import replace

from cdsc_bench.analysis.inference import (
    Estimate,
    SampleDesign,
    ScoreSample,
    estimate_mean,
    sum_squares,
)
from cdsc_bench.analysis.resampling import Resampler
from cdsc_bench.contracts.metric import MeanMetric, Metric, Predictions
from cdsc_bench.data.corpus import LabelIndex
from cdsc_bench.data.protocol import Protocol
from cdsc_bench.data.suite import Task
from cdsc_bench.errors import InputError
from cdsc_bench.numerics import Array, np
from cdsc_bench.results.metric_scores import (
    MISSING_PROBABILITIES_HINT,
    MetricScorer,
    is_mean_over_tasks,
)
from cdsc_bench.results.metrics import GroundTruth
from cdsc_bench.results.summary import Seed, Summary, pair_seeds


@dataclass(frozen=True, eq=False)
class ScoreInfluence:
    """A score under each seed, and each text's influence on it. Subtraction pairs the seeds."""

    seeds: Sequence[Seed]
    scores: Array
    influence: Array
    """Seeds by documents. The influence of duplicates is summed into their first occurrence."""
    design: SampleDesign

    def __sub__(self, other: ScoreSample) -> ScoreInfluence:
        assert isinstance(other, ScoreInfluence)
        left_indices, right_indices = pair_seeds(self.seeds, other.seeds)
        if self.seeds == other.seeds:
            influence = self.influence - other.influence  # Avoids copying both operands.
        else:
            influence = self.influence[left_indices] - other.influence[right_indices]
        scores = self.scores[left_indices] - other.scores[right_indices]
        (low, high), (other_low, other_high) = self.design.bounds, other.design.bounds
        design = dataclasses.replace(self.design, bounds=(low - other_high, high - other_low))
        return ScoreInfluence(range(len(left_indices)), scores, influence, design)

    def compute_estimate(self) -> Estimate:
        """Return the mean over seeds, with its confidence interval and p-value."""
        return estimate_mean(self.scores, self.influence, self.design)


@dataclass(frozen=True, eq=False)
class _DocumentLayout:
    """The concatenated documents of several tasks' targets."""

    document_count: int
    target_slices: dict[tuple[str, ...], slice]
    duplicate_indices: Array
    original_indices: Array
    """For each of `duplicate_indices`, the index of the first document with the same text."""

    def merge_duplicates(self, values: Array) -> None:
        """Move the `values` of each text's duplicates to its first document, in place."""
        np.add.at(values, self.original_indices, values[self.duplicate_indices])
        values[self.duplicate_indices] = 0


class InfluenceCalculator:
    """Computes the sampling variation of one metric, for the entries of one protocol."""

    def __init__(self, label_index: LabelIndex, protocol: Protocol, metric: Metric) -> None:
        self.metric = metric
        self.get_ground_truth = cache(
            lambda task: GroundTruth.from_task(label_index, protocol, task)
        )
        self.scorer = MetricScorer(metric, self.get_ground_truth)
        self._resampler = Resampler(label_index, self.scorer)
        self._get_weights = cache(self._build_weights)
        self._get_layout = cache(self._build_layout)
        self._get_task_groups = cache(self._group_tasks)
        self._get_design = cache(self._build_design)
        self._get_template = cache(self._build_template)

    def filter_scorable_tasks(self, tasks: Sequence[Task]) -> list[Task]:
        """Return the `tasks` whose labels allow the metric to be defined.

        Clean accuracy is undefined if every target text is also in the source.
        """
        return [task for task in tasks if self._get_weights(task).any()]

    def list_decodable_seeds(self, summary: Summary, tasks: Sequence[Task]) -> list[Seed]:
        """Return the seeds whose predictions can be scored on all of `tasks` that have a value.

        Without one, the entry has no interval.
        """
        scores = self.scorer.score_entry(summary)
        seeds = list(scores.get_scores_by_seed(tasks))
        if not self.metric.uses_probabilities:
            return seeds
        results = [summary.results[task] for task in tasks if task in scores.values]
        return [seed for seed in seeds if all(by_seed[seed].probabilities for by_seed in results)]

    def compute_influence(self, summary: Summary, tasks: Sequence[Task]) -> ScoreSample:
        """Compute how an entry's score varies with the sample of texts.

        Args:
            summary: The entry, which has results on all of `tasks`.
            tasks: The scorable tasks to aggregate over.

        Returns:
            The score and its variation under each of the entry's seeds that have a value.

        Raises:
            InputError: The entry has no value, as when it lacks the probabilities for one.
        """
        metric, scores = self.metric, self.scorer.score_entry(summary)
        if not (decodable_seeds := self.list_decodable_seeds(summary, tasks)):
            hint = f" {MISSING_PROBABILITIES_HINT}" if metric.uses_probabilities else ""
            raise InputError(f"{summary.entry.name!r} has no value of {metric.name}.{hint}")
        if not (isinstance(metric, MeanMetric) and (len(tasks) == 1 or is_mean_over_tasks(metric))):
            truths = {task: self.get_ground_truth(task) for task in tasks if task in scores.values}
            return self._resampler.resample_score(summary, truths, decodable_seeds)
        scores_by_seed, design = scores.get_scores_by_seed(tasks), self._get_design(tuple(tasks))
        means = np.array([scores_by_seed[seed] for seed in decodable_seeds], np.float32)
        compute_values = partial(self._compute_values, metric, summary, decodable_seeds)
        influence, bounds = self._sum_influence(tuple(tasks), compute_values, means)
        if len(decodable_seeds) < len(scores_by_seed):
            # The other seeds share the mean influence, which can only overestimate the variance.
            rows = dict(zip(decodable_seeds, influence, strict=True))
            mean_row = influence.mean(axis=0)
            influence = np.array([rows.get(seed, mean_row) for seed in scores_by_seed])
        return ScoreInfluence(
            list(scores_by_seed),
            np.array(list(scores_by_seed.values())),
            influence,
            dataclasses.replace(design, bounds=bounds),
        )

    def _sum_influence(
        self, tasks: tuple[Task, ...], compute_values: Callable[[Task], Array], means: Array
    ) -> tuple[Array, tuple[float, float]]:
        """Return the influences, and the metric's bounds with the observed extreme for infinity."""
        layout, (low, high) = self._get_layout(tasks), self.metric.bounds
        influence = np.zeros((len(means), layout.document_count), np.float32)
        extreme_values = []
        for group in self._get_task_groups(tasks):
            weights = self._get_weights(group[0])
            sums = np.zeros((len(means), len(weights)), np.float32)
            for values in map(compute_values, group):
                sums += values
                if math.isinf(high - low):
                    extreme_values += [float(values.min()), float(values.max())]
            sums -= len(group) * means[:, None]
            sums *= weights
            influence[:, layout.target_slices[group[0].target]] += sums
        for row in influence:
            layout.merge_duplicates(row)
        influence /= len(tasks)
        bounds = (
            min(extreme_values) if math.isinf(low) else low,
            max(extreme_values) if math.isinf(high) else high,
        )
        return influence, bounds

    def _compute_values(
        self, metric: MeanMetric, summary: Summary, seeds: Sequence[Seed], task: Task
    ) -> Array:
        """Return a value for each seed and document, whose weighted mean is the task's score."""
        if metric.accepts_seed_axis and not metric.uses_probabilities:
            predicted = unpack_predictions(summary, task, seeds)
            template = self._get_template(task)
            return metric.compute_values(
                Predictions(
                    template.classes,
                    template.labels,
                    predicted,
                    template.probabilities,
                    template.clean_weights,
                )
            )
        rows = (self.scorer.build_predictions(summary.results[task][seed]) for seed in seeds)
        return np.array([metric.compute_values(row) for row in rows if row], np.float32)

    def _group_tasks(self, tasks: tuple[Task, ...]) -> list[list[Task]]:
        """Group the tasks that weight the same documents equally, whose values can be summed."""
        groups: dict[object, list[Task]] = {}
        for task in tasks:
            groups.setdefault((task.target, self._get_weights(task).tobytes()), []).append(task)
        return list(groups.values())

    def _build_design(self, tasks: tuple[Task, ...]) -> SampleDesign:
        assert isinstance(self.metric, MeanMetric)
        layout = self._get_layout(tasks)
        weights = np.zeros(layout.document_count, np.float32)
        leverages = []
        for task in tasks:
            weights[layout.target_slices[task.target]] += self._get_weights(task) / len(tasks)
            truth = self.get_ground_truth(task)
            class_counts = np.bincount(truth.labels, minlength=len(truth.classes))
            leverages.append(self.metric.compute_leverage(class_counts))
        layout.merge_duplicates(weights)
        squared_weight_sum = sum_squares(weights)
        unseen_weight = squared_weight_sum * max(leverages)
        return SampleDesign(weights, squared_weight_sum, unseen_weight, self.metric.bounds)

    def _build_weights(self, task: Task) -> Array:
        truth = self.get_ground_truth(task)
        if isinstance(self.metric, MeanMetric):
            weights = self.metric.get_weights(truth.labels, truth.clean_weights)
        else:
            weights = np.ones(len(truth.labels))
        return np.asarray(weights / (weights.sum() or 1), np.float32)

    def _build_layout(self, tasks: tuple[Task, ...]) -> _DocumentLayout:
        ids_by_target = {task.target: self.get_ground_truth(task).group_ids for task in tasks}
        offsets = accumulate(map(len, ids_by_target.values()), initial=0)
        target_slices = dict(zip(ids_by_target, starmap(slice, pairwise(offsets)), strict=True))
        group_ids = np.concatenate([*ids_by_target.values()])
        _, first_indices, inverse = np.unique(group_ids, return_index=True, return_inverse=True)
        original_indices = first_indices[inverse]
        duplicate_indices = np.flatnonzero(original_indices != np.arange(len(group_ids)))
        return _DocumentLayout(
            len(group_ids), target_slices, duplicate_indices, original_indices[duplicate_indices]
        )

    def _build_template(self, task: Task) -> Predictions:
        """Return perfect predictions in the smallest integer type, the fastest to compare."""
        truth = self.get_ground_truth(task)
        labels = truth.labels.astype(np.min_scalar_type(truth.labels.max()))
        return dataclasses.replace(truth, labels=labels).build_predictions(labels)


def unpack_predictions(summary: Summary, task: Task, seeds: Sequence[Seed] = ()) -> Array:
    """Return the class indices on `task`, with a row for each of `seeds` (by default, all)."""
    results = summary.results[task]
    packed_rows = [results[seed].predictions for seed in seeds or summary.shared_seeds]
    if any(row.width > 1 for row in packed_rows):
        return np.array([row.unpack() for row in packed_rows])
    # Fast path for two classes, where each bit is a class index.
    bits = np.frombuffer(b"".join(row.bits for row in packed_rows), np.uint8)
    return np.unpackbits(bits.reshape(len(packed_rows), -1), axis=1, count=packed_rows[0].count)


def apply_holm_correction(estimates: Sequence[Estimate]) -> list[Estimate]:
    """Return `estimates`, in the same order, with Holm-adjusted p-values."""
    corrected_estimates, adjusted_p = list(estimates), 0.0
    sorted_indices = sorted(range(len(estimates)), key=lambda index: estimates[index].p)
    for rank, index in enumerate(sorted_indices):
        adjusted_p = max(adjusted_p, (len(estimates) - rank) * estimates[index].p)
        corrected_estimates[index] = replace(estimates[index], p=min(adjusted_p, 1.0))
    return corrected_estimates
