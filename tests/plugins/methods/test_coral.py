"""Correlation alignment, compared with dense covariance matrices and with its baseline."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import linalg, sparse

from cdsc_bench import Context, Documents, LabelledDocuments, fetch_dataset
from cdsc_bench_plugins.backends.cpu import CPU
from cdsc_bench_plugins.methods.coral import CORAL, align_features
from cdsc_bench_plugins.methods.logistic import Logistic


def make_correlated_rows(rng, row_count):
    return rng.normal(size=(row_count, 6)) @ rng.normal(size=(6, 6)) + rng.normal(size=6)


def fit_predict(method, source, target):
    method.fit(source, target, Context(0, CPU()))
    return method.predict_proba(target)


@settings(max_examples=20)
@given(st.integers(0, 1000), st.floats(0.01, 10), st.sampled_from([2, 40]))
def test_alignment_matches_dense_matrix_square_roots(seed, ridge, target_size):
    rng = np.random.default_rng(seed)
    source, target = make_correlated_rows(rng, 30), make_correlated_rows(rng, target_size)
    source_root, target_root = (
        linalg.sqrtm(np.cov(x.T, bias=True) + ridge * np.eye(6)) for x in (source, target)
    )
    expected = (source - source.mean(axis=0)) @ linalg.inv(source_root) @ target_root
    actual = align_features(sparse.csr_array(source), sparse.csr_array(target), ridge)
    np.testing.assert_allclose(actual, expected + target.mean(axis=0), atol=1e-8)


def test_aligned_source_has_the_covariance_of_the_target():
    rng = np.random.default_rng(0)
    source, target = make_correlated_rows(rng, 30), make_correlated_rows(rng, 40)
    aligned = align_features(sparse.csr_array(source), sparse.csr_array(target), 1e-12)
    np.testing.assert_allclose(np.cov(aligned.T, bias=True), np.cov(target.T, bias=True), atol=1e-6)


def test_predictions_are_those_of_the_baseline_without_a_domain_shift():
    source = fetch_dataset("demo").get_labelled_documents(np.arange(200))
    np.testing.assert_allclose(
        fit_predict(CORAL(features=20), source, source),
        fit_predict(Logistic(), source, source),
        atol=1e-4,
    )


@pytest.mark.parametrize(("method", "expected"), [(CORAL(), 1), (Logistic(), 0.5)])
def test_word_that_is_constant_in_the_target_misleads_only_the_baseline(method, expected):
    labels = np.arange(100) % 2
    opinions = np.array(["bad", "good"])[labels]
    # In the source, the cue words always agree with the label, and a tenth of the opinions don't.
    cues = np.array(["dull plot", "gripping tale"])[labels]
    source_opinions = np.r_[opinions[:90], opinions[90:][::-1]]
    texts = [f"{cue} and so {word}" for cue, word in zip(cues, source_opinions, strict=True)]
    source = LabelledDocuments(texts, labels, np.full(100, "books"), ("bad", "good"))
    target = Documents([f"dull plot and so {word}" for word in opinions])
    assert (fit_predict(method, source, target).argmax(axis=1) == labels).mean() == expected
