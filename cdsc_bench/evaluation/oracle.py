"""The oracle: for each task and seed, the result of the setting with the best target score."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC, datetime

from msgspec.structs import replace

from cdsc_bench.data.suite import Task
from cdsc_bench.errors import InputError
from cdsc_bench.results.entry import Entry, FitRecord, TaskResult
from cdsc_bench.results.metric_scores import MISSING_PROBABILITIES_HINT, MetricScorer


def build_oracle_fit(
    setting_entries: Sequence[Entry], tasks: Sequence[Task], seed: int | None, scorer: MetricScorer
) -> FitRecord | None:
    """Reduce the stored results of a sweep's settings to a fit of its oracle entry.

    Args:
        setting_entries: The entry of each setting, in sweep order. A tie goes to the first.
        tasks: The tasks of the fit.
        seed: The seed of the fit. An unseeded result of a setting is valid for any seed.
        scorer: Scores the results with the metric to select by.

    Returns:
        A fit whose cost is that of all the settings, or `None` if one of them lacks a result.

    Raises:
        InputError: The metric fails, or a result lacks the probabilities that it needs.
    """
    entries = [entry.filter_results(tasks, [seed]) for entry in setting_entries]
    candidates: dict[Task, list[TaskResult]] = {task: [] for task in tasks}
    for entry in entries:
        for (task, _), result in entry.cells().items():
            candidates[task].append(replace(result, chosen=entry.name))
    if any(len(results) < len(entries) for results in candidates.values()):
        return None
    best_results = tuple(_select_best(results, scorer) for results in candidates.values())
    total = _sum_costs([fit for entry in entries for fit in entry.fits])
    return replace(total, seed=seed, results=best_results, finished=datetime.now(UTC), log=())


def _select_best(results: Sequence[TaskResult], scorer: MetricScorer) -> TaskResult:
    """Return the first of the best `results`, or the first of all if the metric is undefined."""
    metric, values = scorer.metric, scorer.score_results(dict(enumerate(results)))
    if unscored_results := [result for index, result in enumerate(results) if index not in values]:
        raise InputError(
            f"The oracle can't select by {metric.name}: "
            f"{unscored_results[0].chosen!r} has no value. "
            f"{MISSING_PROBABILITIES_HINT}"
        )
    defined_values = {index: value for index, value in values.items() if value is not None}
    select = max if metric.higher_is_better else min
    return results[select(defined_values, key=defined_values.__getitem__, default=0)]


def _sum_costs(fits: Sequence[FitRecord]) -> FitRecord:
    """Return the first of `fits`, with the costs and the input files of them all."""
    scoring_seconds: dict[str, float] = {}
    for fit in fits:
        for task_name, seconds in fit.scoring_seconds.items():
            scoring_seconds[task_name] = round(scoring_seconds.get(task_name, 0) + seconds, 6)
    features = tuple(dict.fromkeys(feature for fit in fits for feature in fit.features or ()))
    return replace(
        fits[0],
        seconds=round(sum(fit.seconds or 0 for fit in fits), 4),
        peak_memory_mb=max(fit.peak_memory_mb or 0 for fit in fits),
        scoring_seconds=scoring_seconds,
        features=None if any(fit.features is None for fit in fits) else features,
        input_files=tuple(dict.fromkeys(file for fit in fits for file in fit.input_files)),
    )
