"""Test whether two entries differ significantly."""

from __future__ import annotations

import random
from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from cdsc_bench.analysis.entry_set import EntrySet
from cdsc_bench.analysis.inference import Estimate, ScoreSample
from cdsc_bench.analysis.report import Report
from cdsc_bench.analysis.significance import (
    apply_holm_correction,
    unpack_predictions,
)
from cdsc_bench.data.suite import Task
from cdsc_bench.errors import InputError
from cdsc_bench.numerics import np, scipy
from cdsc_bench.results.metric_info import MetricInfo
from cdsc_bench.results.summary import Summary, pair_seeds

_EPSILON = 1e-12


class Difference(Struct, frozen=True):
    """The scores of two entries, and the estimate of `a - b`."""

    a: float
    b: float
    estimate: Estimate


class Example(Struct, frozen=True):
    """A document with its true `label` and the differing predictions `a` and `b`."""

    task: str
    text: str
    label: str
    a: str
    b: str


class Comparison(Struct, Report, frozen=True):
    """The paired tests of entry `a` against entry `b`."""

    suite: str
    a: str
    b: str
    score: str
    """The name of the metric."""
    tasks: dict[str, Difference]
    """By task name, with Holm-adjusted p-values."""
    mean: Difference
    wins: int
    ties: int
    """The number of tasks on which the difference is not significant."""
    losses: int
    t_test: float | None
    """The p-value of the paired t-test over tasks. None where the t statistic is undefined:
    with one task, or with the same non-zero difference on all."""
    seeds: int
    caveats: list[str]
    metric: MetricInfo
    """The direction and the format of `score`. Wins and losses follow that direction."""
    examples: Sequence[Example] = ()

    def __repr__(self) -> str:
        mean = self.mean.estimate
        return (
            f"<Comparison on {self.suite}: {self.score} of {self.a!r} - {self.b!r} = "
            f"{mean.value:+.4f}, p = {mean.p:.2g}>"
        )


def run_paired_tests(
    entry_set: EntrySet,
    a: str,
    b: str,
    compute_influence: Callable[[str, tuple[Task, ...]], ScoreSample] | None = None,
) -> Comparison:
    """Run the paired test on documents for each task in common, and for the mean.

    Args:
        entry_set: The set that contains both entries.
        a: The label of the first entry.
        b: The label of the second entry.
        compute_influence: A cached replacement for `entry_set.compute_influence`.

    Returns:
        The comparison, without `t_test` and `examples`.

    Raises:
        InputError: The entries have no task in common, one has no value of the metric, or the
            label index is missing.
    """
    get_influence = compute_influence or entry_set.compute_influence
    left, right = entry_set.summaries[a], entry_set.summaries[b]
    calculator, suite = entry_set.require_calculator(), entry_set.benchmark.suite
    shared_tasks = [task for task in left.results if task in right.results]
    left_scores, right_scores = map(calculator.scorer.score_entry, (left, right))
    tasks = [
        task
        for task in calculator.filter_scorable_tasks(shared_tasks)
        if task in left_scores.values and task in right_scores.values
    ]
    if not (tasks and left.shared_seeds and right.shared_seeds):
        raise InputError(f"{a!r} and {b!r} have no results in common. Run both on the whole suite.")

    def compute_difference(*tasks: Task) -> Difference:
        left_influence, right_influence = get_influence(a, tasks), get_influence(b, tasks)
        left_indices, right_indices = pair_seeds(left_influence.seeds, right_influence.seeds)
        return Difference(
            float(left_influence.scores[left_indices].mean()),
            float(right_influence.scores[right_indices].mean()),
            (left_influence - right_influence).compute_estimate(),
        )

    differences = [compute_difference(task) for task in tasks]
    estimates = apply_holm_correction([difference.estimate for difference in differences])
    metric = entry_set.ranking_metric
    win_count = sum(item.significant and metric.sign * item.value > 0 for item in estimates)
    tie_count = sum(not estimate.significant for estimate in estimates)
    seeds = (list(scores.get_scores_by_seed(tasks)) for scores in (left_scores, right_scores))
    seed_count = len(pair_seeds(*seeds)[0])
    caveats = _list_caveats({a: left, b: right}, seed_count)
    if len(tasks) < len(suite.tasks):
        caveats.append(f"Only {len(tasks)} of the {len(suite.tasks)} tasks can be compared.")
    return Comparison(
        suite=suite.name,
        a=a,
        b=b,
        score=metric.name,
        tasks={
            task.name: replace(difference, estimate=estimate)
            for task, difference, estimate in zip(tasks, differences, estimates, strict=True)
        },
        mean=compute_difference(*tasks),
        wins=win_count,
        ties=tie_count,
        losses=len(tasks) - win_count - tie_count,
        t_test=None,
        seeds=seed_count,
        caveats=caveats,
        metric=metric,
    )


def run_t_test(differences: Sequence[float]) -> float | None:
    """Return the p-value of the t-test on paired `differences`, or None if it is undefined."""
    if len(differences) < 2:
        return None
    if np.ptp(differences) < _EPSILON:
        return 1.0 if abs(differences[0]) < _EPSILON else None
    return float(scipy.stats.ttest_1samp(differences, 0).pvalue)


def sample_disagreements(
    entry_set: EntrySet, comparison: Comparison, texts: Sequence[str], count: int
) -> list[Example]:
    """Draw a reproducible sample of the texts on which two entries disagree.

    Args:
        entry_set: The set that contains both entries.
        comparison: Names the entries and the tasks. Only the first pair of seeds is used.
        texts: The texts of the corpus, by text id.
        count: The maximum number of examples.

    Returns:
        Examples with distinct texts.
    """
    left, right = entry_set.summaries[comparison.a], entry_set.summaries[comparison.b]
    left_indices, right_indices = pair_seeds(left.shared_seeds, right.shared_seeds)
    examples = []
    for task in entry_set.benchmark.suite.select_tasks(comparison.tasks):
        truth = entry_set.require_calculator().get_ground_truth(task)
        left_predictions = unpack_predictions(left, task)[left_indices[0]]
        right_predictions = unpack_predictions(right, task)[right_indices[0]]
        examples += [
            Example(
                task=task.name,
                text=texts[truth.text_ids[index]],
                label=truth.classes[truth.labels[index]],
                a=truth.classes[left_predictions[index]],
                b=truth.classes[right_predictions[index]],
            )
            for index in np.flatnonzero(left_predictions != right_predictions)
        ]
    random.Random(0).shuffle(examples)
    return list({example.text: example for example in examples}.values())[:count]


def _list_caveats(summaries: dict[str, Summary], seed_count: int) -> list[str]:
    caveats = [
        f"{label} is an {rule} entry: it used target labels."
        for label, summary in summaries.items()
        if (rule := summary.entry.configuration.unranked)
    ]
    caveats += [
        f"{label} is an external entry: how its predictions were made is not checked."
        for label, summary in summaries.items()
        if summary.entry.configuration.external
    ]
    if seed_count == 1 and any(summary.seeded for summary in summaries.values()):
        caveats.append(
            "With one seed, the variation between seeds is unknown, so this compares two fits, "
            "not two methods. Run both with --seeds 3 or more."
        )
    return caveats
