"""The selection of pseudo-labels, and their cross-fitting."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from cdsc_bench_plugins.components.prior_matching import Calibration, select_by_prior
from cdsc_bench_plugins.components.pseudo_labels import (
    cross_fit_scores,
    score_folds_separately,
    select_most_confident,
)


def test_no_row_is_scored_by_a_fit_trained_on_its_pseudo_label():
    held_out_counts = np.zeros(10)

    def return_pseudo_labels(pseudo_labels, is_held_out):
        assert pseudo_labels[~is_held_out].sum() == (~is_held_out).sum()
        held_out_counts[is_held_out] += 1
        return pseudo_labels[is_held_out]

    initial_scores = np.random.default_rng(0).dirichlet([1, 1], 10)
    scores = cross_fit_scores(
        initial_scores,
        select_most_confident,
        score_folds_separately(return_pseudo_labels),
        fractions=[1, 1],
        fold_count=3,
        rng=np.random.default_rng(0),
        momentum=0.5,
    )
    np.testing.assert_allclose(scores, initial_scores / 4)
    assert held_out_counts.tolist() == [2] * 10


def test_the_most_confident_rows_of_each_predicted_class_are_selected():
    positive_probabilities = np.array([0.1, 0.6, 0.9, 0.7, 0.8])
    pseudo_labels = select_most_confident(
        np.c_[1 - positive_probabilities, positive_probabilities], 0.5
    )
    assert pseudo_labels.tolist() == [[1, 0], [0, 0], [0, 1], [0, 0], [0, 1]]


def test_a_prior_sets_the_number_of_pseudo_labels_of_each_class():
    scores = np.arange(40.0)[:, None] * [-1, 1]
    negative, positive = select_by_prior(scores, np.array([0.25, 0.75]), 0.5).T
    assert np.flatnonzero(negative).tolist() == list(range(5))
    assert np.flatnonzero(positive).tolist() == list(range(25, 40))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.integers(2, 20))
def test_the_mean_calibrated_prediction_equals_the_prior(seed, class_count):
    rng = np.random.default_rng(seed)
    scores, prior = rng.normal(size=(300, class_count)), rng.dirichlet(np.ones(class_count))
    probabilities = Calibration.match_prior(scores, prior).predict_proba(scores)
    np.testing.assert_allclose(probabilities.mean(axis=0), prior, atol=1e-3)
