"""Kernel mean matching, compared with a dense solver and an exact kernel."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, sparse
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import normalize

from cdsc_bench import Context, fetch_dataset
from cdsc_bench_plugins.backends.cpu import CPU
from cdsc_bench_plugins.components.sample_weights import compute_effective_sample_fraction
from cdsc_bench_plugins.methods.kmm import KMM, fit_nystroem_map, match_means

SIGMA = 0.7


def make_unit_rows(seed, row_count, shift=0.0):
    return normalize(np.random.default_rng(seed).normal(size=(row_count, 4)) + shift)


def compute_kernel(left, right):
    return rbf_kernel(left, right, gamma=1 / (2 * SIGMA**2))


def solve_dense_programme(source, target, ridge, max_weight):
    """Minimise w'Kw / 2 - kappa'w, as the paper states it, with the ridge term added to K."""
    size = len(source)
    kernel = compute_kernel(source, source) + ridge * size * np.eye(size)
    kappa = size * compute_kernel(source, target).mean(axis=1)
    solution = optimize.minimize(
        lambda weights: (
            weights @ kernel @ weights / 2 - kappa @ weights,
            kernel @ weights - kappa,
        ),
        np.ones(size),
        jac=True,
        method="SLSQP",
        bounds=optimize.Bounds(0, max_weight),
        constraints=optimize.LinearConstraint(np.ones(size), size, size),
        options={"ftol": 1e-12, "maxiter": 1000},
    )
    return solution.x


@settings(max_examples=20)
@given(st.integers(0, 1000), st.sampled_from([1e-4, 1e-2, 1]), st.sampled_from([1.5, 3, 1000]))
def test_weights_match_a_dense_solver(seed, ridge, max_weight):
    source, target = make_unit_rows(seed, 15), make_unit_rows(seed + 1, 10, shift=0.8)
    feature_map = fit_nystroem_map(sparse.csr_array(np.r_[source, target]), SIGMA)
    source_features, target_features = (feature_map(sparse.csr_array(x)) for x in (source, target))
    actual = match_means(source_features, target_features.mean(axis=0), ridge, max_weight)
    expected = solve_dense_programme(source, target, ridge, max_weight)
    np.testing.assert_allclose(actual, expected, atol=1e-3)


def test_low_rank_kernel_is_exact_on_its_centres_despite_duplicates():
    rows, centres = make_unit_rows(0, 30), make_unit_rows(1, 5)[[0, 1, 2, 3, 4, 4]]
    feature_map = fit_nystroem_map(sparse.csr_array(centres), SIGMA)
    row_features, centre_features = (feature_map(sparse.csr_array(x)) for x in (rows, centres))
    assert row_features.shape == (30, 5)
    np.testing.assert_allclose(row_features @ centre_features.T, compute_kernel(rows, centres))


@pytest.fixture(scope="module")
def domains():
    corpus = fetch_dataset("demo")
    return [
        corpus.get_labelled_documents(corpus.label_index.get_row_indices([domain]))
        for domain in ("books", "kitchen")
    ]


@pytest.mark.parametrize("effective", [0.6, 0.9])
def test_ridge_is_the_smallest_that_keeps_the_effective_sample_size(domains, effective):
    weights = KMM(centres=50, effective=effective).weights(*domains, Context(0, CPU()))
    assert effective <= compute_effective_sample_fraction(weights) < effective + 0.03
    assert weights.mean() == pytest.approx(1)


def test_weights_are_equal_without_a_domain_shift(domains):
    source = domains[0]
    np.testing.assert_allclose(KMM(centres=50).weights(source, source, Context(0, CPU())), 1)
