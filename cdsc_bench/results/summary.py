"""Aggregate an entry's results over tasks and seeds."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from statistics import fmean, stdev

from msgspec.structs import asdict

from cdsc_bench.data.suite import Task
from cdsc_bench.features.costs import sum_feature_costs
from cdsc_bench.results.entry import Entry, FitRecord, TaskResult
from cdsc_bench.results.metrics import Scores, average_scores

Seed = int | None

USAGE_NAMES = ("replies", "unparsed_replies", "prompt_tokens", "completion_tokens")
"""The names in `Context.log` under which a method counts its use of a language model."""


@dataclass(frozen=True)
class Summary:
    """The mean scores and total cost of an entry on a suite."""

    entry: Entry
    """The entry, restricted to the suite's tasks and to the seeds that all of its tasks have."""
    results: dict[Task, dict[Seed, TaskResult]]
    """The same results, in the suite's order."""
    shared_seeds: tuple[Seed, ...]
    complete: bool
    """Whether every task of the suite has a result for each of `shared_seeds`."""
    scores: Scores
    """The mean over tasks of the mean over seeds."""
    tasks: dict[str, Scores]
    """The mean over seeds, by task name."""

    @classmethod
    def from_entry(cls, entry: Entry, tasks: Sequence[Task]) -> Summary | None:
        """Summarize `entry` on a suite's `tasks`. Return None if it has no result on them."""
        all_results: dict[Task, dict[Seed, TaskResult]] = {}
        for fit in entry.fits:
            for result in fit.results:
                all_results.setdefault(result.task, {})[fit.seed] = result
        results = {task: all_results[task] for task in tasks if task in all_results}
        if not results:
            return None
        seeds = set.intersection(*map(set, results.values()))
        # Drop seeds that only some tasks have: keeping them would bias the mean if a seed failed.
        has_extra_seeds = any(len(by_seed) > len(seeds) for by_seed in results.values())
        if has_extra_seeds or len(all_results) > len(results):
            filtered_entry = entry.filter_results(tasks, seeds or None)
            if filtered_entry != entry:
                return cls.from_entry(filtered_entry, tasks)
        means = {
            task.name: average_scores([result.scores for result in by_seed.values()])
            for task, by_seed in results.items()
        }
        return cls(
            entry,
            results,
            tuple(sorted(seeds, key=lambda seed: seed or 0)),
            complete=bool(seeds) and len(means) == len(tasks),
            scores=average_scores(list(means.values())),
            tasks=means,
        )

    def average_stored_values(self) -> dict[str, dict[str, float | None]]:
        """Return, by task name, the mean of each stored value that all seeds have."""
        means = {}
        for task, by_seed in self.results.items():
            values = means[task.name] = asdict(self.tasks[task.name])
            rows = [result.metrics for result in by_seed.values()]
            for name in rows[0]:
                with suppress(KeyError, TypeError):  # A seed lacks the value, or it is None.
                    values[name] = sum(map(itemgetter(name), rows)) / len(rows)
        return means

    def sum_usage(self) -> dict[str, int]:
        """Return the total over all fits of each of `USAGE_NAMES` that was logged."""
        totals: dict[str, int] = {}
        for fit in self.entry.fits:
            for name, count, _ in fit.log:
                if name in USAGE_NAMES and math.isfinite(count):
                    totals[name] = totals.get(name, 0) + round(count)
        return totals

    @cached_property
    def has_probabilities(self) -> bool:
        """Whether any result has stored probabilities."""
        return any(result.probabilities for fit in self.entry.fits for result in fit.results)

    @property
    def seed_count(self) -> int:
        """The number of seeds, which is 1 for a method that ignores the seed."""
        return len(self.shared_seeds) or 1

    @property
    def seeded(self) -> bool:
        """Whether another seed could give another result."""
        return self.shared_seeds != (None,)

    @property
    def seed_std(self) -> float | None:
        """The standard deviation over seeds of the mean accuracy. None with one seed."""
        if len(self.shared_seeds) < 2:
            return None
        rows = self.results.values()
        return stdev(
            sum([results[seed].scores.accuracy for results in rows]) / len(rows)
            for seed in self.shared_seeds
        )

    @property
    def seconds(self) -> float | None:
        """The time of all fits, plus that of building each cached feature that they used, once.

        None for an external entry, as are the other measures of cost.
        """
        if self.entry.configuration.external:
            return None
        return _sum_fit_seconds(self.entry) + _sum_feature_seconds(self.entry.fits)

    @property
    def seconds_per_seed(self) -> float | None:
        """The mean time of one seed on all tasks from an empty cache."""
        if self.entry.configuration.external:
            return None
        fits_by_seed: dict[Seed, list[FitRecord]] = {}
        for fit in self.entry.fits:
            fits_by_seed.setdefault(fit.seed, []).append(fit)
        fit_seconds = _sum_fit_seconds(self.entry) / self.seed_count
        return fit_seconds + fmean(map(_sum_feature_seconds, fits_by_seed.values()))

    @property
    def seconds_is_lower_bound(self) -> bool:
        """Whether a fit may have used a pretrained model's cached output at no recorded cost."""
        if self.entry.configuration.external:
            return False
        has_unrecorded_features = any(fit.features is None for fit in self.entry.fits)
        return has_unrecorded_features and self.entry.configuration.pretrained is not None

    @property
    def cores(self) -> int | None:
        """The most cores that a fit was allowed, or None if any fit has no record of it."""
        counts = [fit.cores or 0 for fit in self.entry.fits]
        return max(counts) if all(counts) else None

    @property
    def peak_memory_mb(self) -> float | None:
        """The highest peak memory of any fit."""
        peaks = (fit.peak_memory_mb for fit in self.entry.fits)
        return max((peak for peak in peaks if peak is not None), default=None)

    @property
    def source_labels(self) -> int:
        """The most source labels that a fit received."""
        return max(fit.source_labels for fit in self.entry.fits)

    @property
    def device(self) -> str | None:
        """The names of the devices that the fits ran on, separated by commas."""
        return ", ".join(sorted({fit.device for fit in self.entry.fits if fit.device})) or None

    @property
    def versions(self) -> dict[str, str]:
        """The library versions of the latest fit."""
        return max(self.entry.fits, key=lambda fit: fit.finished.timestamp()).versions


def _sum_fit_seconds(entry: Entry) -> float:
    """Return the time that one run would take to train and to predict the entry's tasks.

    A source-only model that separate runs trained for different targets is counted once, and the
    time of predicting tasks that `entry` no longer includes is not counted.
    """
    total_seconds, trained_models = 0.0, set()
    for fit in entry.fits:
        if entry.configuration.uses_target or not fit.scoring_seconds:
            total_seconds += fit.seconds or 0
            continue
        if (model := (fit.results[0].task.source, fit.seed)) not in trained_models:
            trained_models.add(model)
            total_seconds += fit.training_seconds
        total_seconds += sum(fit.scoring_seconds.get(result.task.name, 0) for result in fit.results)
    return total_seconds


def _sum_feature_seconds(fits: Sequence[FitRecord]) -> float:
    return sum_feature_costs(cost for fit in fits for cost in fit.features or ())


def pair_seeds(left: Sequence[Seed], right: Sequence[Seed]) -> tuple[list[int], list[int]]:
    """Match the seeds of two entries for a paired comparison.

    Equal seeds match, and None matches every seed. Disjoint seeds are matched by position.

    Args:
        left: The seeds of one entry.
        right: The seeds of the other.

    Returns:
        The indices into `left` and the corresponding indices into `right`.
    """
    pairs = [
        (left_index, right_index)
        for left_index, left_seed in enumerate(left)
        for right_index, right_seed in enumerate(right)
        if left_seed == right_seed or None in (left_seed, right_seed)
    ]
    if not pairs:
        pairs = [(index, index) for index in range(min(len(left), len(right)))]
    return [index for index, _ in pairs], [index for _, index in pairs]
