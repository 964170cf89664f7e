"""Intervals and p-values against exact tests and simulated error rates."""

import runpy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

import cdsc_bench
from cdsc_bench.analysis.significance import InfluenceCalculator
from cdsc_bench.results.summary import Summary

from support.helpers import REPOSITORY_ROOT
from support.simulated import build_entry, simulate_entry

SIMULATION = runpy.run_path(REPOSITORY_ROOT / "benchmarks/statistics/simulation.py")
PROTOCOL, TASK, SCENARIOS = (SIMULATION[name] for name in ("PROTOCOL", "TASK", "SCENARIOS"))


def build_influence(is_correct, metric="accuracy"):
    """Return the `ScoreInfluence` of a seeds-by-documents matrix `is_correct`."""
    is_correct = np.atleast_2d(is_correct)
    rng = np.random.default_rng(0)
    label_index = SIMULATION["sample_label_index"](
        rng, SCENARIOS["No seed effect"], is_correct.shape[1]
    )
    calculator = InfluenceCalculator(label_index, PROTOCOL, SIMULATION["METRICS"][metric]())
    predictions = {
        (TASK, seed): calculator.get_ground_truth(TASK).labels ^ ~row
        for seed, row in enumerate(is_correct)
    }
    return calculator.compute_influence(
        Summary.from_entry(build_entry(PROTOCOL, label_index, "m", predictions), [TASK]), [TASK]
    )


@pytest.mark.parametrize("seed_count", [1, 3])
@pytest.mark.parametrize(
    ("correct_count", "count"), [(0, 1), (1, 1), (24, 24), (20, 24), (5999, 6000), (4800, 6000)]
)
def test_accuracy_has_the_clopper_pearson_interval(correct_count, count, seed_count):
    estimate = build_influence([np.arange(count) < correct_count] * seed_count).compute_estimate()
    expected = binomtest(correct_count, count).proportion_ci()
    assert (estimate.low, estimate.high) == pytest.approx(tuple(expected), abs=1e-5)


@pytest.mark.parametrize(
    ("wins", "losses", "count"),
    [(1, 0, 1), (4, 0, 4), (4, 0, 24), (0, 4, 6000), (6, 0, 24), (9, 2, 40), (300, 250, 6000)],
)
def test_a_difference_has_the_exact_mcnemar_test(wins, losses, count):
    indices = np.arange(count)
    left = build_influence((indices < wins) | (indices >= wins + losses))
    estimate = (left - build_influence(indices >= wins)).compute_estimate()
    assert estimate.p == pytest.approx(binomtest(wins, wins + losses).pvalue, rel=1e-3)


@given(
    st.integers(1, 40),
    st.integers(1, 4),
    st.sampled_from([0, 0.1, 0.5, 0.9, 1]),
    st.sampled_from(["accuracy", "clean_accuracy", "macro_f1"]),
)
def test_intervals_are_in_range_and_agree_with_the_test(count, seed_count, accuracy, metric):
    draws = np.random.default_rng(count).random((2, seed_count, count))
    left, right = (
        build_influence(draws[0] < accuracy, metric),
        build_influence(draws[1] < 0.5, metric),
    )
    left_estimate, difference = left.compute_estimate(), (left - right).compute_estimate()
    assert 0 <= left_estimate.low <= left_estimate.value <= left_estimate.high <= 1
    assert -1 <= difference.low <= difference.value <= difference.high <= 1
    assert min(left_estimate.margin, difference.margin) > 0
    assert difference.significant == (not difference.low <= 0 <= difference.high)


@pytest.mark.parametrize(
    ("scenario", "document_count", "seed_count"),
    [
        ("No seed effect", 1, 1),
        ("Repeated texts", 4, 10),
        ("Rare errors", 24, 1),
        ("Macro-F1, 20% minority", 24, 3),
        ("Large seed effect", 200, 2),
        ("Small seed effect", 6000, 2),
    ],
)
def test_simulated_error_rates_are_within_their_limits(scenario, document_count, seed_count):
    rates = SIMULATION["simulate_rates"](SCENARIOS[scenario], document_count, seed_count, 1000)
    assert rates.type_i_error <= 0.07
    assert min(rates.score_coverage, rates.difference_coverage) >= 0.92


def test_equal_differences_on_all_tasks_have_no_t_test():
    simulate_entry("perfect", accuracy=1)
    simulate_entry("inverted", accuracy=0)
    comparison = cdsc_bench.compare("perfect", "inverted", "demo")
    assert comparison.t_test is None
    assert comparison.mean.estimate.low < comparison.mean.estimate.high == 1
