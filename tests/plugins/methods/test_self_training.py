"""Self-training, class prior estimation, and the label-shift suites."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats

from cdsc_bench import Context, Documents, InputError, LabelledDocuments, fetch_dataset
from cdsc_bench_plugins.backends.cpu import CPU
from cdsc_bench_plugins.components import class_prior
from cdsc_bench_plugins.methods.self_training import SelfTraining

from support.helpers import require_datasets, run_in_process


def sample_documents(rng, rates, sizes):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    return sparse.csr_array(rng.random(rates[labels].shape) < rates[labels], dtype=float), labels


@pytest.mark.parametrize("sizes", [(300, 1700), (1000, 1000), (1200, 500, 300)])
def test_class_prior_is_recovered_despite_feature_drift(sizes):
    rng = np.random.default_rng(0)
    rates = 0.05 * rng.lognormal(0, 0.4, (len(sizes), 600))
    source, labels = sample_documents(rng, rates, [800] * len(sizes))
    # Thirty indicators of class 0 become topic words of the target, frequent in every class.
    rates[:, np.argsort(rates[1] / rates[0])[:30]] = 0.6
    target, _ = sample_documents(rng, rates, sizes)
    actual = class_prior.estimate_class_prior(source, labels, target)
    np.testing.assert_allclose(actual, np.array(sizes) / sum(sizes), atol=0.06)


def test_rare_words_in_one_source_class_do_not_bias_the_estimate():
    rng = np.random.default_rng(0)
    rates = 0.05 * rng.lognormal(0, 0.4, (2, 600))
    source, labels = sample_documents(rng, rates, [800, 800])
    target, _ = sample_documents(rng, (2 * rates + rates[::-1]) / 3, [600, 1400])
    rare_features = sparse.kron(sparse.diags_array(labels * 1.0), np.ones((1, 8)))
    extended_source = sparse.hstack([source, rare_features], format="csr")
    zero_features = sparse.csr_array((target.shape[0], rare_features.shape[1]))
    actual = class_prior.estimate_class_prior(
        extended_source, labels, sparse.hstack([target, zero_features], format="csr")
    )
    np.testing.assert_allclose(
        actual, class_prior.estimate_class_prior(source, labels, target), atol=0.005
    )


def test_frequent_source_words_that_the_target_lacks_do_not_define_zero_drift():
    rng = np.random.default_rng(0)
    rates = 0.05 * rng.lognormal(0, 0.4, (2, 800))
    rates[:, :70] = 0.3
    source, labels = sample_documents(rng, rates, [800, 800])
    rates[:, :70] = 0
    target, _ = sample_documents(rng, rates, [400, 1600])
    actual = class_prior.estimate_class_prior(source, labels, target)
    np.testing.assert_allclose(actual, [0.2, 0.8], atol=0.06)


@pytest.mark.parametrize("cause", ["short texts", "class words drift", "two similar classes"])
def test_no_prior_is_estimated_from_too_little_evidence(cause):
    rng = np.random.default_rng(0)
    rates = 0.05 * rng.lognormal(0, 0.4, (3, 600))
    if cause == "short texts":
        rates = rates[:, :150] * rng.lognormal(0, 0.8, (3, 150)) / 1.5
    elif cause == "class words drift":
        rates[:, :90] = np.kron(np.eye(3), np.full(30, 0.2))
    else:
        rates[1] = rates[0]
    source, labels = sample_documents(rng, rates, [800] * 3)
    if cause == "class words drift":
        rates[:, :90] /= 20
    target, _ = sample_documents(rng, rates, [400] * 3)
    assert class_prior.estimate_class_prior(source, labels, target) is None


@given(st.floats(0.01, 0.99), st.floats(0.01, 0.99))
def test_shrinkage_follows_bayes_rule(estimate, source_prior):
    no_shift_likelihood = stats.norm.pdf(estimate, source_prior, class_prior.STANDARD_ERROR)
    likelihoods = [no_shift_likelihood, stats.uniform.pdf(estimate)]
    expected = np.average([source_prior, estimate], weights=likelihoods)
    actual = class_prior.shrink_to_source_prior(
        np.array([1 - estimate, estimate]), np.array([1 - source_prior, source_prior])
    )
    np.testing.assert_allclose(actual, [1 - expected, expected])


def test_mean_target_prediction_equals_a_known_prior():
    corpus, method = fetch_dataset("demo"), SelfTraining(ratio="1/3")
    target = corpus.get_documents(corpus.label_index.get_row_indices(["kitchen"]))
    method.fit(
        corpus.get_labelled_documents(corpus.label_index.get_row_indices(["books"])),
        target,
        Context(0, CPU()),
    )
    np.testing.assert_allclose(method.predict_proba(target).mean(axis=0), [0.25, 0.75], atol=1e-3)


def test_duplicate_texts_do_not_change_predictions():
    corpus = fetch_dataset("demo")
    books_rows = corpus.label_index.get_row_indices(["books"])
    kitchen_rows = corpus.label_index.get_row_indices(["kitchen"])

    def fit_predict(source, target):
        method = SelfTraining(rounds=2)
        method.fit(
            corpus.get_labelled_documents(source), corpus.get_documents(target), Context(0, CPU())
        )
        return method.predict_proba(corpus.get_documents(kitchen_rows))

    duplicated_rows = (
        np.r_[rows, rows[:50], [rows[0]] * 300] for rows in (books_rows, kitchen_rows)
    )
    np.testing.assert_array_equal(
        fit_predict(*duplicated_rows), fit_predict(books_rows, kitchen_rows)
    )


def test_small_target_is_not_calibrated_to_the_source_prior():
    corpus, method = fetch_dataset("demo"), SelfTraining()
    source, kitchen = (
        corpus.get_labelled_documents(corpus.label_index.get_row_indices([domain]))
        for domain in ("books", "kitchen")
    )
    positive_reviews = kitchen.take(np.flatnonzero(kitchen.labels == 1)[:30])
    method.fit(source, positive_reviews, Context(0, CPU()))
    assert method.predict_proba(positive_reviews).argmax(axis=1).mean() > 0.75


def test_short_texts_of_many_classes_follow_a_label_shift():
    rng = np.random.default_rng(0)

    def sample_texts(labels):
        word_ids = rng.integers(200, size=(len(labels), 8))
        word_ids[:, :2] = 200 + 10 * labels[:, None] + word_ids[:, :2] % 10
        return [" ".join(f"w{word_id}" for word_id in row) for row in word_ids]

    labels, expected = np.arange(900) % 9, np.repeat(np.arange(9), [300, 200, 0, *[20] * 6])
    source = LabelledDocuments(sample_texts(labels), labels, np.full(900, "a"), tuple("abcdefghi"))
    method, target = SelfTraining(), Documents(sample_texts(expected))
    method.fit(source, target, Context(0, CPU()))
    assert (method.predict_proba(target).argmax(axis=1) == expected).mean() > 0.97


@pytest.mark.parametrize("target_texts", [[], [""] * 60, [f"t{index}" for index in range(600)]])
def test_texts_without_ngrams_get_the_source_prior(target_texts):
    source = LabelledDocuments(
        ["aa", "bb", "cc", "dd"], np.array([0, 1, 1, 1]), np.full(4, "a"), ("x", "y")
    )
    method = SelfTraining()
    method.fit(source, Documents(target_texts), Context(0, CPU()))
    np.testing.assert_allclose(method.predict_proba(Documents(["ee"])), [[0.25, 0.75]])


def test_pseudo_labelling_outperforms_the_zero_round_baseline():
    methods = ["self-training:ratio=50/50", "self-training:ratio=50/50,rounds=0"]
    adapted_row, baseline_row = run_in_process(
        "demo", methods, tasks="books:kitchen", seeds=1
    ).leaderboard.entries
    assert [adapted_row.name, baseline_row.name] == methods
    assert adapted_row.gain == pytest.approx(adapted_row.accuracy - baseline_row.accuracy)
    assert adapted_row.gain > 0.01


@pytest.mark.parametrize("ratio", ["0.85", "a/b", "0/1", "-1/2", "nan/1", ""])
def test_malformed_ratio_is_rejected(ratio):
    with pytest.raises(InputError, match="such as 15/85"):
        SelfTraining(ratio=ratio)


def test_ratio_of_wrong_length_is_reported_with_the_class_names():
    result = run_in_process(
        "demo", "self-training:ratio=1/1/1", tasks="books:dvd", seeds=1, debug=False
    )
    assert "each of negative, positive" in result.failures[0].reason


@require_datasets("amazon5")
def test_label_shift_domains_and_their_prefixes_have_the_stated_prior():
    label_index = fetch_dataset("amazon5-shift").label_index
    assert label_index.digest == "8dc8996b19e10c88"
    for domain, positive_fraction in [("books-85", 0.85), ("video-15", 0.15)]:
        labels = label_index.label[label_index.get_row_indices([domain])]
        assert len(labels) == 3000 + 529
        assert labels.mean() == pytest.approx(positive_fraction, abs=1e-3)
        assert labels[:1000].mean() == pytest.approx(positive_fraction, abs=0.05)


@require_datasets("amazon-dev")
@pytest.mark.slow
def test_self_training_outperforms_no_adaptation_under_label_shift():
    tasks = ["apparel:baby-85", "apparel:baby-15", "baby:software-85", "baby:software-15"]
    result = run_in_process("dev12-shift", ["self-training", "no-adaptation"], tasks=tasks, seeds=1)
    rows = {row.name: row for row in result.leaderboard.entries}
    assert rows["self-training"].accuracy > rows["no-adaptation"].accuracy
    assert rows["self-training"].macro_f1 > rows["no-adaptation"].macro_f1


@require_datasets("crisislex")
def test_self_training_outperforms_no_adaptation_on_six_uneven_classes():
    tasks = ["philipinnes-floods", "typhoon-pablo"]
    result = run_in_process("crisis-dev7", ["self-training", "no-adaptation"], tasks=tasks, seeds=1)
    rows = {row.name: row for row in result.leaderboard.entries}
    assert rows["self-training"].accuracy > rows["no-adaptation"].accuracy
    assert rows["self-training"].macro_f1 > rows["no-adaptation"].macro_f1
