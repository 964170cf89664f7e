"""Pivot selection, SCL and SFA, compared with independent references."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.feature_selection import mutual_info_classif
from sklearn.linear_model import Ridge

from cdsc_bench import Context, Documents, InputError, LabelledDocuments
from cdsc_bench_plugins.backends.cpu import CPU
from cdsc_bench_plugins.components import pivots
from cdsc_bench_plugins.components.sparse_features import compute_information_gain
from cdsc_bench_plugins.methods import scl, sfa
from cdsc_bench_plugins.methods.logistic import Logistic
from cdsc_bench_plugins.methods.no_adaptation import NoAdaptation


def make_binary_matrix(row_count, column_count):
    rng = np.random.default_rng(0)
    return sparse.csr_array(rng.random((row_count, column_count)) < 0.4, dtype=float)


def make_labelled_documents(texts, labels):
    classes = tuple(map(str, range(max(labels) + 1)))
    return LabelledDocuments(texts, np.array(labels), np.full(len(texts), "a"), classes)


def test_information_gain_matches_scikit_learn_for_three_groups():
    x, groups = make_binary_matrix(50, 9), np.arange(50) % 3
    expected = mutual_info_classif(x.toarray().astype(int), groups, discrete_features=True)
    actual = compute_information_gain(*(x[groups == group] for group in range(3)))
    np.testing.assert_allclose(actual, expected, atol=1e-12)


def test_likelihood_ratios_match_a_manual_calculation():
    x = sparse.csr_array([[1.0, 0], [1, 0], [0, 1]])
    # The smoothed likelihoods are 3/4 and 1/4 in class 0, and 1/3 and 2/3 in class 1.
    expected = [
        [np.log(9 / 4) * 3 / 4, np.log(4 / 9) / 3],
        [np.log(3 / 8) / 4, np.log(8 / 3) / 1.5],
    ]
    actual = pivots.compute_weighted_log_likelihood_ratios(x, np.array([0, 0, 1]), 2)
    np.testing.assert_allclose(actual, expected)


def test_pivots_are_top_scoring_words_excluding_stop_words_negators_and_numbers():
    words = ["good", "fine", "the", "dont", "42", "bad", "rare"]
    scores = np.array([[0, 3], [0, 2], [0, 9], [9, 0], [9, 0], [1, 0], [0, 9]])
    actual = pivots.assign_pivot_classes(words, np.arange(6), scores, fraction=0.5)
    no_pivot = pivots.NO_PIVOT
    assert actual.tolist() == [1, no_pivot, no_pivot, no_pivot, no_pivot, 0, no_pivot]


def test_overlapping_terms_have_a_word_in_common_with_the_pivot():
    terms = ["good", "not good", "not", "goods"]
    assert scl.find_overlapping_terms(["good", "not bad", "dull"], terms) == [[0, 1], [1, 2], []]


def test_pivot_predictors_match_separate_ridge_regressions():
    x, masked_columns = make_binary_matrix(60, 10), [[0], [1, 4, 7], []]
    actual = scl.fit_pivot_predictors(x, x[:, :3], masked_columns, penalty=2.0)
    for pivot, columns in enumerate(masked_columns):
        x_masked = x.toarray()
        x_masked[:, columns] = 0
        expected = Ridge(2.0).fit(x_masked, x.toarray()[:, pivot]).coef_
        np.testing.assert_allclose(actual[:, pivot], expected, atol=1e-10)


def test_scl_scale_sets_the_relative_l1_norm_of_the_projection():
    x_source, x_target, terms = (
        make_binary_matrix(60, 12),
        make_binary_matrix(40, 12),
        list("abcdefghijkl"),
    )
    theta = scl.SCL(scale=0.5).fit_projection(x_source, x_target, np.arange(60) % 2, terms)
    assert np.abs(x_source @ theta).sum() == pytest.approx(0.5 * x_source.sum())


def test_sfa_embedding_matches_the_eigenvectors_of_the_bipartite_graph():
    x = make_binary_matrix(60, 14)
    graph = (x.T @ x).toarray()
    graph[:5, :5] = graph[5:, 5:] = 0
    degrees = graph.sum(axis=0)
    eigenvectors = np.linalg.eigh(graph / np.sqrt(np.outer(degrees, degrees)))[1][:, :-4:-1]
    actual = sfa.compute_spectral_embedding(x, np.arange(5), 3)
    np.testing.assert_allclose(np.abs(actual[5:]), np.sqrt(2) * np.abs(eigenvectors[5:]), atol=1e-8)
    assert not actual[:5].any()


@pytest.mark.parametrize("method", [scl.SCL(), sfa.SFA(pivots=3)])
def test_target_only_words_get_the_class_of_cooccurring_pivots(method):
    labels, pivot_words = np.arange(90) % 3, ["bad", "fair", "good"]
    source_words, target_words = ["dull", "readable", "gripping"], ["leaky", "usable", "sturdy"]
    source = make_labelled_documents(
        [f"{pivot_words[label]} {source_words[label]}" for label in labels], labels
    )
    target = Documents([f"{pivot_words[label]} {target_words[label]}" for label in labels])
    baseline = Logistic()
    method.fit(source, target, Context(0, CPU()))
    baseline.fit(source, target, Context(0, CPU()))
    assert method.predict_proba(Documents(target_words)).argmax(axis=1).tolist() == [0, 1, 2]
    np.testing.assert_allclose(baseline.predict_proba(Documents(target_words)), 1 / 3, atol=1e-3)


@pytest.mark.parametrize("method_class", [scl.SCL, sfa.SFA])
def test_predictions_equal_the_baseline_without_pivots(method_class):
    source, target = (
        make_labelled_documents(["aa bb", "cc bb"] * 5, [0, 1] * 5),
        Documents(["dd aa"]),
    )
    methods = [method_class(c=2.0), Logistic(c=2.0)]
    for method in methods:
        method.fit(source, target, Context(0, CPU()))
    assert methods[0].baseline == "logistic:c=2.0"
    np.testing.assert_allclose(*(method.predict_proba(target) for method in methods))


@pytest.mark.parametrize("method_class", [NoAdaptation, Logistic, scl.SCL, sfa.SFA])
def test_source_without_a_frequent_word_is_rejected(method_class):
    with pytest.raises(InputError, match="lower min_count"):
        method_class().fit(
            make_labelled_documents(["aa", "bb"], [0, 1]), Documents(["cc"]), Context(0, CPU())
        )
