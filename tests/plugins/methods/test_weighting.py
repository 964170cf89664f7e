"""Naive Bayes and the instance-weighting methods, compared with independent references."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, sparse, special, stats
from scipy.spatial.distance import cdist
from sklearn.feature_selection import mutual_info_classif
from sklearn.naive_bayes import MultinomialNB

from cdsc_bench import Context, Documents, LabelledDocuments, fetch_dataset
from cdsc_bench_plugins.backends.cpu import CPU
from cdsc_bench_plugins.components.naive_bayes import NaiveBayes
from cdsc_bench_plugins.components.sample_weights import compute_effective_sample_fraction
from cdsc_bench_plugins.components.sparse_features import compute_information_gain, normalize_rows
from cdsc_bench_plugins.methods import ila, kliep, kmm, mla
from cdsc_bench_plugins.methods.no_adaptation import NoAdaptation
from cdsc_bench_plugins.methods.pu import PUIW
from cdsc_bench_plugins.methods.weighting import InstanceWeighting

from support.helpers import require_datasets, run_in_process

WEIGHTING_METHODS = [kliep.KLIEP, kmm.KMM, PUIW, ila.ILA, mla.MLA]
SEEDS = st.integers(0, 1000)


def make_context():
    return Context(0, CPU())


def make_binary_matrix(rng, row_count, column_count=12):
    return sparse.csr_array(
        rng.random((row_count, column_count)) < rng.random(column_count), dtype=float
    )


@pytest.fixture(scope="module")
def mixed_task():
    """A source of books and half the kitchen reviews, and a target of the other half."""
    corpus = fetch_dataset("demo")
    kitchen = corpus.label_index.get_row_indices(["kitchen"])
    source = np.sort(np.r_[corpus.label_index.get_row_indices(["books"]), kitchen[::2]])
    return corpus.get_labelled_documents(source), corpus.get_documents(kitchen[1::2])


@given(SEEDS, st.integers(2, 4))
def test_weighted_naive_bayes_matches_scikit_learn(seed, class_count):
    rng = np.random.default_rng(seed)
    x, labels, weights = make_binary_matrix(rng, 30), np.arange(30) % class_count, rng.random(30)
    classifier = NaiveBayes.fit(x, np.eye(class_count)[labels] * weights[:, None], 0.5)
    reference = MultinomialNB(alpha=0.5).fit(x, labels, weights)
    np.testing.assert_allclose(classifier.predict_proba(x), reference.predict_proba(x))


def test_uniform_weights_of_any_scale_reproduce_no_adaptation(mixed_task):
    class UniformWeighting(InstanceWeighting):
        def weights(self, source, target, context):
            return np.full(len(source), 8.0)

    methods = [UniformWeighting(), NoAdaptation()]
    for method in methods:
        method.fit(*mixed_task, make_context())
    np.testing.assert_array_equal(*(method.predict_proba(mixed_task[1]) for method in methods))


@pytest.mark.parametrize("method_class", WEIGHTING_METHODS)
def test_source_documents_of_the_target_domain_get_higher_weights(method_class, mixed_task):
    weights = method_class().weights(*mixed_task, make_context())
    in_target_domain = mixed_task[0].domains == "kitchen"
    assert weights.min() >= 0
    assert weights[in_target_domain].mean() > 1.5 * weights[~in_target_domain].mean()


@pytest.mark.parametrize("method_class", [NoAdaptation, *WEIGHTING_METHODS])
def test_three_classes_are_learnt(method_class):
    words, labels = np.array(["red", "green", "blue"]), np.arange(60) % 3
    texts = [f"{word} paint" for word in words[labels]]
    method, target = method_class(), Documents([f"{word} ink" for word in words[labels]])
    method.fit(
        LabelledDocuments(texts, labels, np.full(60, "a"), tuple(words)), target, make_context()
    )
    np.testing.assert_array_equal(method.predict_proba(target).argmax(axis=1), labels)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("method_class", [NoAdaptation, *WEIGHTING_METHODS])
@pytest.mark.parametrize("target", [[""], ["aa"], ["aa bb"] * 7])
def test_minimal_inputs_give_valid_probabilities(method_class, target):
    source = LabelledDocuments(["aa aa aa aa", ""], np.arange(2), np.full(2, "a"), ("x", "y"))
    method = method_class()
    method.fit(source, Documents(target), make_context())
    np.testing.assert_allclose(method.predict_proba(Documents(target)).sum(axis=1), 1)


@given(SEEDS, st.floats(0, 1))
def test_ila_gradient_matches_finite_differences(seed, mix):
    rng = np.random.default_rng(seed)
    x_source, x_target, beta = (
        make_binary_matrix(rng, 20),
        make_binary_matrix(rng, 15),
        rng.normal(size=12),
    )
    numeric_gradient = optimize.approx_fprime(
        beta, lambda point: ila.compute_objective(point, x_source, x_target, mix)[0], 1e-7
    )
    np.testing.assert_allclose(
        ila.compute_objective(beta, x_source, x_target, mix)[1], numeric_gradient, atol=1e-5
    )


def test_ila_objective_and_weights_match_the_paper():
    rng = np.random.default_rng(0)
    x_source, x_target, beta = (
        make_binary_matrix(rng, 20),
        make_binary_matrix(rng, 15),
        rng.normal(size=12),
    )
    value, _, weights = ila.compute_objective(beta, x_source, x_target, mix=0)
    selection_probabilities = 1 / (1 + np.exp(-(x_source @ beta)))
    assert value == pytest.approx(
        np.log1p(np.exp(-(x_target @ beta))).mean() + np.log(selection_probabilities.mean())
    )
    np.testing.assert_allclose(
        weights, selection_probabilities * 20 / selection_probabilities.sum()
    )


def test_ila_recovers_the_selector_that_sampled_the_target():
    rng, beta = np.random.default_rng(0), np.array([2.0, -2.0, 1.0])
    x_source, population = rng.normal(size=(2, 20_000, 3))
    x_target = population[rng.random(len(population)) < special.expit(population @ beta)]
    method = ila.ILA(effective=0.01, rate=5, max_steps=300)
    actual = method._fit_selector(sparse.csr_array(x_source), sparse.csr_array(x_target))
    np.testing.assert_allclose(actual, beta, atol=0.2)


@pytest.mark.parametrize("fraction", [0.6, 0.9])
@pytest.mark.parametrize("method_class", [ila.ILA, kliep.KLIEP])
def test_effective_sets_the_relative_effective_sample_size(method_class, fraction, mixed_task):
    method = (
        method_class(effective=fraction, rate=0.5)
        if method_class is ila.ILA
        else method_class(effective=fraction)
    )
    weights = method.weights(*mixed_task, make_context())
    assert compute_effective_sample_fraction(weights) == pytest.approx(fraction, abs=0.04)


def test_information_gain_matches_scikit_learn():
    rng = np.random.default_rng(0)
    x_source, x_target = make_binary_matrix(rng, 40), make_binary_matrix(rng, 25)
    x, domain = sparse.vstack([x_source, x_target]).toarray().astype(int), np.arange(65) >= 40
    expected = mutual_info_classif(x, domain, discrete_features=True)
    np.testing.assert_allclose(compute_information_gain(x_source, x_target), expected, atol=1e-12)


@pytest.mark.parametrize("equation", [1, 2])
def test_mla_with_one_cluster_equals_ila(equation, mixed_task):
    weights = mla.MLA(clusters=1, equation=equation).weights(*mixed_task, make_context())
    np.testing.assert_allclose(weights, ila.ILA().weights(*mixed_task, make_context()))


def test_eta_is_the_total_weight_of_the_cluster_nearest_the_target(mixed_task):
    weights = mla.MLA(equation=1, eta=0.9).weights(*mixed_task, make_context())
    assert weights.mean() == pytest.approx(1)
    assert weights[mixed_task[0].domains == "kitchen"].sum() / weights.sum() == pytest.approx(0.9)


@given(SEEDS, st.integers(1, 5))
def test_k_means_assigns_each_row_to_its_nearest_centroid(seed, cluster_count):
    rng = np.random.default_rng(seed)
    x = normalize_rows(sparse.csr_array(rng.random((30, 6))))
    membership = mla.fit_spherical_k_means(x, cluster_count, rng)
    nearest = cdist(x.toarray(), membership.T @ x.toarray(), "cosine").argmin(axis=1)
    np.testing.assert_array_equal(membership, np.eye(membership.shape[1], dtype=bool)[nearest])


def sample_gaussian_distances(rng, size=2000):
    x_source, x_target = rng.normal(0, 1, (size, 1)), rng.normal(0.5, 0.6, (size, 1))
    return x_source[:, 0], *(cdist(x, x_target[:100], "sqeuclidean") for x in (x_source, x_target))


def test_kliep_distances_are_euclidean_and_empty_rows_are_orthogonal():
    x = normalize_rows(sparse.csr_array([[1.0, 2, 0], [0, 3, 1], [0, 0, 4], [0, 0, 0]]))
    expected = cdist(x[:3].toarray(), x[:2].toarray(), "sqeuclidean")
    np.testing.assert_allclose(
        kliep.compute_squared_distances(x, x[:2]), [*expected, [2, 2]], atol=1e-12
    )


def test_kliep_recovers_a_known_density_ratio():
    rng = np.random.default_rng(0)
    x_source, source_distances, target_distances = sample_gaussian_distances(rng)
    sigma = kliep.select_sigma(source_distances, target_distances, [0.003, 0.03, 0.3, 3], rng)
    true_ratio = stats.norm.pdf(x_source, 0.5, 0.6) / stats.norm.pdf(x_source)
    assert sigma == 0.3
    assert (
        np.abs(
            np.exp(kliep.estimate_log_density_ratio(source_distances, target_distances, sigma)[0])
            - true_ratio
        ).mean()
        < 0.1
    )


@given(SEEDS, st.floats(0.001, 10))
def test_kliep_weights_have_a_source_mean_of_one_at_any_width(seed, sigma):
    _, source_distances, target_distances = sample_gaussian_distances(
        np.random.default_rng(seed), size=120
    )
    assert np.exp(
        kliep.estimate_log_density_ratio(source_distances, target_distances, sigma)[0]
    ).mean() == pytest.approx(1)


def test_kliep_reaches_the_optimum_of_a_general_solver():
    _, source_distances, target_distances = sample_gaussian_distances(
        np.random.default_rng(1), size=300
    )
    source_kernels, target_kernels = (
        np.exp(-source_distances[:, :15] / 0.5),
        np.exp(-target_distances[:, :15] / 0.5),
    )
    optimum = optimize.minimize(
        lambda a: -np.log(target_kernels @ a).mean(),
        np.ones(15),
        bounds=[(1e-12, None)] * 15,
        constraints={"type": "eq", "fun": lambda a: (source_kernels @ a).mean() - 1},
    )
    actual = kliep.estimate_log_density_ratio(
        source_distances[:, :15], target_distances[:, :15], 0.5
    )[1].mean()
    assert actual == pytest.approx(-optimum.fun, abs=1e-3)


def test_pu_learning_identifies_target_domain_documents_in_the_source(mixed_task):
    is_positive = PUIW().estimate_log_odds(*mixed_task, seed=0) > 0
    assert (is_positive == (mixed_task[0].domains == "kitchen")).mean() > 0.95


@require_datasets("amazon-dev")
@pytest.mark.slow
def test_default_weights_are_non_uniform_and_keep_accuracy_on_a_tuning_suite():
    result = run_in_process("dev12", seeds=1)
    gains = [row.gain for row in result.leaderboard.entries if row.baseline]
    assert len(gains) == 4
    assert min(gains) > -0.005
    for entry in result.entries[1:]:
        effective_fractions = [
            value / fit.source_labels
            for fit in entry.fits
            for name, value, _ in fit.log
            if name == "effective_sample_size"
        ]
        assert np.mean(effective_fractions) < 0.82


@require_datasets("amazon4")
def test_no_adaptation_is_within_two_points_of_the_paper():
    (row,) = run_in_process("amazon-multi12", ["no-adaptation"]).leaderboard.entries
    assert row.accuracy == pytest.approx(0.799, abs=0.02)
