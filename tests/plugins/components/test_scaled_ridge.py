"""The block ridge solver, against SciPy's LSQR and the closed form."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from cdsc_bench_plugins.components import scaled_ridge
from cdsc_bench_plugins.components.scaled_ridge import ScaledRidge

PENALTY = 0.5


def sample_problem(seed, row_count, column_count, class_count):
    """Return binary rows, of which the first is empty, labels, and four weightings."""
    rng = np.random.default_rng(seed)
    x = (rng.random((row_count, column_count)) < 0.2).astype(float)
    x[0] = 0
    weightings = rng.uniform(0.5, 2, (row_count, 4)) * (rng.random((row_count, 4)) < 0.7)
    weightings[:class_count] = 1
    return x[:, x.any(axis=0)], np.arange(row_count) % class_count, weightings


def build_dense_problem(x, labels, weights):
    """Return the scaled unit rows and the centred responses, from their definitions."""
    one_hot = np.eye(labels.max() + 1)[labels]
    counts = x.T @ (one_hot * weights[:, None]) + 1
    log_ratios = np.ptp(np.log(counts / counts.sum(axis=0)), axis=1)
    rows = x * np.sqrt(np.log(1 + len(x) / x.sum(axis=0)) * log_ratios)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1e-9)
    return rows, one_hot - np.average(one_hot, axis=0, weights=weights)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.sampled_from([2, 3, 12, 40]))
def test_batched_scores_equal_those_of_lsqr(seed, class_count):
    x, labels, weightings = sample_problem(seed, 120, 60, class_count)
    scores = ScaledRidge(sparse.csr_array(x), class_count, PENALTY).fit_predict(labels, weightings)
    for index, weights in enumerate(weightings.T):
        rows, responses = build_dense_problem(x, labels, weights)
        coefficients = sparse.linalg.lsqr(
            np.sqrt(weights)[:, None] * rows,
            np.sqrt(weights) * responses[:, -1],
            PENALTY**0.5,
            iter_lim=scaled_ridge.ITERATION_COUNT,
        )[0]
        np.testing.assert_allclose(scores[:, index, -1], rows @ coefficients, atol=0.01)


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.integers(3, 30), st.integers(0, 5))
def test_a_problem_of_low_rank_converges_to_the_closed_form(seed, row_count, column_count):
    x, labels, weightings = sample_problem(seed, row_count, column_count, 3)
    weights, features = weightings[:, 0], sparse.csr_array(x)
    model = ScaledRidge(features, 3, PENALTY).fit(labels, weights)
    rows, responses = build_dense_problem(x, labels, weights)
    gram = (rows.T * weights) @ rows + PENALTY * np.eye(x.shape[1])
    expected = rows @ np.linalg.solve(gram, (rows.T * weights) @ responses)
    np.testing.assert_allclose(model.predict_scores(features), expected, atol=0.01)
