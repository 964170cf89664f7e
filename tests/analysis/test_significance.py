"""Per-text influence and Holm's correction against a bootstrap and statsmodels."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import ttest_1samp
from statsmodels.api import OLS
from statsmodels.stats.multitest import multipletests

from cdsc_bench.analysis.inference import Estimate, SampleDesign
from cdsc_bench.analysis.significance import (
    InfluenceCalculator,
    ScoreInfluence,
    apply_holm_correction,
    unpack_predictions,
)
from cdsc_bench.data.corpus import LabelIndex
from cdsc_bench.data.protocol import Protocol
from cdsc_bench.data.suite import Task
from cdsc_bench.registry.discovery import Registry
from cdsc_bench.results.summary import Summary

from support.simulated import build_entry

METRICS = Registry().metrics
PROTOCOL = Protocol("s", 1, "d", "")
TASKS = [Task.parse(name) for name in ("a:c", "b:c", "a:d", "b:d")]


def draw_label_index(rng, text_count=300, class_count=2):
    """Draw four domains. A text has up to five duplicates, and the two targets share some texts."""
    copy_counts = rng.integers(1, 6, text_count)
    text = np.repeat(np.arange(text_count), copy_counts)
    domain = np.repeat(rng.choice(4, text_count, p=[0.1, 0.1, 0.4, 0.4]), copy_counts)
    domain = np.where(rng.random(len(text)) < 0.1, rng.integers(0, 4, len(text)), domain)
    label = rng.integers(0, class_count, text_count)[text]
    return LabelIndex("", tuple("xyz"[:class_count]), tuple("abcd"), label, domain, text)


def draw_summary(rng, calculator, label_index, seed_count, text_std=1.0, seed_std=0.0):
    """Draw the results of a method. All such methods have the same expected accuracy.

    `text_std` scales the per-text effect, which seeds and tasks share,
    and `seed_std` the per-seed effect.
    """
    text_count = label_index.text.max() + 1
    text_effects, predictions = text_std * rng.normal(size=text_count), {}
    for seed in range(seed_count):
        is_wrong = text_effects + 0.5 * rng.normal(size=text_count) + seed_std * rng.normal() > 0.8
        for task in TASKS:
            truth = calculator.get_ground_truth(task)
            predictions[task, seed] = (truth.labels + is_wrong[truth.text_ids]) % len(
                label_index.classes
            )
    return Summary.from_entry(build_entry(PROTOCOL, label_index, "m", predictions), TASKS)


@pytest.mark.parametrize(
    ("seed_count", "text_std", "seed_std"),
    [(1, 1, 0), (3, 1, 0), (3, 0, 0), (3, 1, 0.3), (10, 1, 0.3)],
)
@pytest.mark.slow
def test_the_type_i_error_rate_is_at_most_seven_percent(seed_count, text_std, seed_std):
    rng, trial_count = np.random.default_rng(0), 600
    label_index = draw_label_index(rng)
    calculator = InfluenceCalculator(label_index, PROTOCOL, METRICS["accuracy"]())
    rejection_count = naive_rejection_count = 0
    for _ in range(trial_count):
        a, b = (
            draw_summary(rng, calculator, label_index, seed_count, text_std, seed_std) for _ in "ab"
        )
        rejection_count += (
            (calculator.compute_influence(a, TASKS) - calculator.compute_influence(b, TASKS))
            .compute_estimate()
            .significant
        )
        differences = np.concatenate(
            [
                compute_document_accuracies(calculator, a, task)
                - compute_document_accuracies(calculator, b, task)
                for task in TASKS
            ]
        )
        naive_rejection_count += (
            abs(differences.mean()) > 1.96 * differences.std() / len(differences) ** 0.5
        )
    assert 0.005 < rejection_count / trial_count <= 0.07
    assert naive_rejection_count / trial_count > 0.25


def compute_document_accuracies(calculator, summary, task):
    return (unpack_predictions(summary, task) == calculator.get_ground_truth(task).labels).mean(
        axis=0
    )


@pytest.mark.parametrize("metric", ["accuracy", "clean_accuracy", "macro_f1"])
def test_the_interval_is_that_of_a_bootstrap_over_distinct_texts(metric):
    rng = np.random.default_rng(1)
    label_index = draw_label_index(rng, text_count=3000, class_count=3)
    calculator = InfluenceCalculator(label_index, PROTOCOL, METRICS[metric]())
    summary = draw_summary(rng, calculator, label_index, seed_count=1)
    task_predictions = {task: unpack_predictions(summary, task)[0] for task in TASKS}

    def compute_resampled_score(draws, task):
        truth, predicted = calculator.get_ground_truth(task), task_predictions[task]
        weights = draws[truth.text_ids] * (truth.clean_weights if metric == "clean_accuracy" else 1)
        if metric == "macro_f1":
            confusion = np.bincount(3 * truth.labels + predicted, weights).reshape(3, 3)
            return np.mean(2 * confusion.diagonal() / (confusion.sum(0) + confusion.sum(1)))
        return np.average(predicted == truth.labels, weights=weights)

    samples = rng.multinomial(3000, [1 / 3000] * 3000, size=2000)
    means = [np.mean([compute_resampled_score(draws, task) for task in TASKS]) for draws in samples]
    estimate = calculator.compute_influence(summary, TASKS).compute_estimate()
    assert estimate.value == pytest.approx(getattr(summary.scores, metric))
    assert estimate.margin == pytest.approx(1.96 * np.std(means), rel=0.12)


@pytest.mark.parametrize("seed", range(3))
def test_many_texts_give_the_cluster_robust_interval_of_statsmodels(seed):
    rng = np.random.default_rng(seed)
    label_index, task = draw_label_index(rng, text_count=15_000), TASKS[0]
    calculator = InfluenceCalculator(label_index, PROTOCOL, METRICS["accuracy"]())
    a, b = (draw_summary(rng, calculator, label_index, seed_count=1) for _ in "ab")
    differences, groups = (
        compute_document_accuracies(calculator, a, task)
        - compute_document_accuracies(calculator, b, task),
        calculator.get_ground_truth(task).text_ids,
    )
    model = OLS(differences, np.ones(len(differences)))
    expected = model.fit(cov_type="cluster", cov_kwds={"groups": groups}, use_t=True)
    estimate = (
        calculator.compute_influence(a, [task]) - calculator.compute_influence(b, [task])
    ).compute_estimate()
    low, high = expected.conf_int()[0]
    assert estimate.margin == pytest.approx((high - low) / 2, rel=0.02)
    assert estimate.p == pytest.approx(expected.pvalues[0], abs=0.02)


def test_variation_over_seeds_alone_gives_the_t_test():
    scores = np.array([0.01, 0.03, 0.025, -0.002])
    design = SampleDesign(np.full(50_000, 2e-5), 2e-5, 2e-5, (-1, 1))
    estimate = ScoreInfluence(range(4), scores, np.zeros((4, 50_000)), design).compute_estimate()
    assert estimate.p == pytest.approx(ttest_1samp(scores, 0).pvalue, rel=0.01)


@settings(max_examples=10)
@given(st.lists(st.floats(0, 1), min_size=3))
def test_holm_agrees_with_statsmodels(values):
    adjusted_p_values = [
        estimate.p for estimate in apply_holm_correction([Estimate(0, 0, p, 0, 0) for p in values])
    ]
    assert adjusted_p_values == pytest.approx(multipletests(values, method="holm")[1])
