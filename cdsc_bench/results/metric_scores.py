"""The values of any metric on an entry: stored ones, or else computed from its predictions."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import stdev

from cdsc_bench.contracts.metric import Metric, Predictions
from cdsc_bench.data.suite import Task
from cdsc_bench.results.entry import TaskResult
from cdsc_bench.results.metrics import GroundTruth, Scores, compute_metric
from cdsc_bench.results.summary import Seed, Summary

MISSING_PROBABILITIES_HINT = (
    "It needs probabilities, which an entry of format 1 or of labels alone lacks. "
    "`cdsc-bench run --force` stores them."
)
_DERIVATIVE_STEP = 2**-16


@dataclass(frozen=True)
class MetricScores:
    """The values of one metric on one entry."""

    metric: Metric
    values: dict[Task, dict[Seed, float]]
    """By task and seed. A task is absent if the metric is undefined on it.

    A seed is absent if its result lacks what the metric needs, such as probabilities.
    """
    _cache: dict[tuple[Task, ...], dict[Seed, float]] = field(default_factory=dict)

    @property
    def value(self) -> float | None:
        """The score on all tasks, or None if a task has no value for any seed."""
        if not (self.values and all(self.values.values())):
            return None
        return self.metric.aggregate([_get_mean(by_seed) for by_seed in self.values.values()])

    def get_task_score(self, task: Task) -> float | None:
        """Return the mean over seeds on `task`, or None if there is no value."""
        by_seed = self.values.get(task)
        return _get_mean(by_seed) if by_seed else None

    def get_scores_by_seed(self, tasks: Sequence[Task]) -> dict[Seed, float]:
        """Return the score on `tasks` for each seed that all of them have, in ascending order.

        An aggregate other than the mean is linearized at the tasks' means over seeds. For the
        minimum, these are the scores on the task that is worst on average.
        """
        if (scores := self._cache.get(key := tuple(tasks))) is None:
            scores = self._cache[key] = self._aggregate_by_seed(tasks)
        return scores

    def _aggregate_by_seed(self, tasks: Sequence[Task]) -> dict[Seed, float]:
        rows = [row for row in map(self.values.get, tasks) if row is not None]
        if not rows:
            return {}
        seeds = sorted(set(rows[0]).intersection(*rows), key=lambda seed: seed or 0)
        columns = {seed: [row[seed] for row in rows] for seed in seeds}
        if len(seeds) < 2 or is_mean_over_tasks(self.metric):
            return {seed: self.metric.aggregate(column) for seed, column in columns.items()}
        means = [sum(row[seed] for seed in seeds) / len(seeds) for row in rows]
        value, slopes = self.metric.aggregate(means), {}
        for seed, column in columns.items():
            pairs = zip(means, column, strict=True)
            shifted_scores = [mean + _DERIVATIVE_STEP * (score - mean) for mean, score in pairs]
            slopes[seed] = (self.metric.aggregate(shifted_scores) - value) / _DERIVATIVE_STEP
        # At a tie between tasks, the one-sided derivatives do not sum to zero.
        return {seed: value + slope - _get_mean(slopes) for seed, slope in slopes.items()}

    def compute_seed_std(self, tasks: Sequence[Task]) -> float | None:
        """Return the standard deviation over seeds of the score on `tasks`; None with one seed."""
        scores = self.get_scores_by_seed(tasks)
        return stdev(scores.values()) if len(scores) > 1 else None


class MetricScorer:
    """Scores the results of one protocol with one metric.

    Args:
        metric: The metric.
        get_ground_truth: Returns the labels of a task. If None, only stored values are available.
    """

    def __init__(
        self, metric: Metric, get_ground_truth: Callable[[Task], GroundTruth] | None
    ) -> None:
        self.metric = metric
        self._get_ground_truth = get_ground_truth
        self._stored_name = (metric.task_metric or metric.name) if metric.is_stored else ""
        self._cache: dict[int, tuple[Summary, MetricScores]] = {}

    def score_entry(self, summary: Summary) -> MetricScores:
        """Return the metric's values on each result of `summary`.

        Raises:
            InputError: The metric fails, or the stored probabilities are corrupt.
        """
        if cached_scores := self._cache.get(id(summary)):
            return cached_scores[1]
        values = {}
        for task, results in summary.results.items():
            by_seed = self.score_results(results)
            defined_values = {seed: value for seed, value in by_seed.items() if value is not None}
            if defined_values or not by_seed:
                values[task] = defined_values
        scores = MetricScores(self.metric, values)
        self._cache[id(summary)] = summary, scores  # The reference keeps the id unique.
        return scores

    def summarize_entry(
        self, summary: Summary, stored_values: Mapping[str, Mapping[str, float | None]]
    ) -> tuple[float | None, Sequence[float | None]]:
        """Return the score on all tasks and on each, avoiding `score_entry` in the common cases.

        Args:
            summary: The entry.
            stored_values: The result of its `average_stored_values`.
        """
        task_scores = [values.get(self._stored_name) for values in stored_values.values()]
        defined_scores = [score for score in task_scores if score is not None]
        if len(defined_scores) == len(task_scores):
            return self.metric.aggregate(defined_scores), task_scores
        if self.metric.uses_probabilities and not (defined_scores or summary.has_probabilities):
            return None, task_scores
        scores = self.score_entry(summary)
        return scores.value, list(map(scores.get_task_score, summary.results))

    def score_results[Key](self, results: Mapping[Key, TaskResult]) -> dict[Key, float | None]:
        """Return the value, or None if undefined, of each of `results` that can be scored."""
        name = self._stored_name
        if name in Scores.__struct_fields__:
            return {key: getattr(result.scores, name) for key, result in results.items()}
        values = {}
        for key, result in results.items():
            if name in result.metrics:
                values[key] = result.metrics[name]
            elif predictions := self.build_predictions(result):
                values[key] = compute_metric(self.metric, predictions)
        return values

    def build_predictions(self, result: TaskResult) -> Predictions | None:
        """Decode `result`, or return None if it lacks what the metric needs."""
        needs_probabilities = self.metric.uses_probabilities
        if self._get_ground_truth is None or (needs_probabilities and not result.probabilities):
            return None
        probabilities = result.unpack_probabilities() if needs_probabilities else None
        truth = self._get_ground_truth(result.task)
        return truth.build_predictions(result.predictions.unpack(), probabilities)


def is_mean_over_tasks(metric: Metric) -> bool:
    """Return whether the score of `metric` on a suite is the mean of its scores on the tasks."""
    return type(metric).aggregate is Metric.aggregate


def _get_mean(values: Mapping[Seed, float]) -> float:
    return sum(values.values()) / len(values)
