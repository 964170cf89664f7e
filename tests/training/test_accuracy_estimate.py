"""The reference models against scikit-learn, and the estimate against simulated ground truth."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB

from cdsc_bench import Documents, LabelledDocuments
from cdsc_bench.training.accuracy_estimate import estimate_accuracy
from cdsc_bench.training.reference_models import ReferenceScores, compute_reference_scores


def simulate_domain(rng, separation, size=1000, novelty=0.05):
    """Return calibrated scores and the labels of two Gaussian classes at +-`separation`."""
    labels = rng.integers(2, size=size)
    positive_probabilities = expit(2 * separation * rng.normal(separation * (2 * labels - 1)))
    probabilities = np.column_stack([1 - positive_probabilities, positive_probabilities])
    return ReferenceScores(probabilities.argmax(axis=1), (probabilities,) * 2, novelty), labels


def get_width(estimate):
    return estimate.interval[1] - estimate.interval[0]


@pytest.fixture(scope="module")
def folds():
    rng = np.random.default_rng(0)
    return [simulate_domain(rng, separation) for separation in (0.9, 1.0, 1.1)]


@pytest.mark.parametrize("separation", [0.6, 1.0, 1.5])
def test_estimate_follows_the_target_and_not_the_folds(folds, separation):
    target, labels = simulate_domain(np.random.default_rng(1), separation, size=5000)
    accuracy = np.mean(target.predicted == labels)
    estimate = estimate_accuracy(folds, target)
    assert estimate.accuracy == pytest.approx(accuracy, abs=0.04)
    assert estimate.interval[0] < accuracy < estimate.interval[1]


def test_interval_widens_with_novel_words_and_with_few_texts(folds):
    rng = np.random.default_rng(1)
    target, _ = simulate_domain(rng, 1.0)
    assert get_width(estimate_accuracy(folds, target)) < 0.12
    assert get_width(estimate_accuracy(folds, simulate_domain(rng, 1.0, size=10)[0])) > 0.3
    foreign_estimate = estimate_accuracy(folds, replace(target, novelty=1.0))
    assert foreign_estimate.accuracy == pytest.approx(0.5)
    assert foreign_estimate.interval == (0, 1)


def test_interval_widens_if_the_folds_do_not_predict_each_other(folds):
    target, _ = simulate_domain(np.random.default_rng(1), 1.0)
    (scores, labels), *other_folds = folds
    assert get_width(estimate_accuracy([(scores, 1 - labels), *other_folds], target)) > 0.5


def test_reference_models_equal_scikit_learn(source):
    source, texts = source.take(np.arange(10)), source.texts[10:]
    predicted = np.arange(len(texts)) % 2
    scores = compute_reference_scores(source, Documents(texts), predicted, block_size=len(texts))

    x = CountVectorizer(ngram_range=(1, 2)).fit_transform([*source.texts, *texts]).toarray()
    x_source, x_target = np.split(x[:, x.sum(axis=0) >= 2] > 0, [len(source)])
    scale = np.sqrt(x_target.sum(axis=1, keepdims=True))
    columns = x_source.sum(axis=0) >= 2
    model = MultinomialNB().fit(x_source[:, columns], source.labels)
    expected = softmax(model.predict_joint_log_proba(x_target[:, columns]) / scale, axis=1)
    np.testing.assert_allclose(scores.probabilities[0], expected)

    x_target = x_target[:, x_target.sum(axis=0) > 2]
    for row in range(len(texts)):
        labels = np.delete(predicted, row)
        model = MultinomialNB(class_prior=(np.bincount(labels) + 1) / (len(labels) + 2))
        model.fit(np.delete(x_target, row, axis=0), labels)
        expected = softmax(model.predict_joint_log_proba(x_target[[row]])[0] / scale[row])
        np.testing.assert_allclose(scores.probabilities[1][row], expected)


def test_novelty_is_the_mean_fraction_of_words_that_the_source_lacks():
    source = LabelledDocuments(["aa bb", "aa cc"], np.arange(2), np.full(2, "d"), ("n", "p"))
    target = Documents(["aa xx yy zz", "bb", "bb", "!"])
    scores = compute_reference_scores(source, target, np.zeros(4, int), block_size=3)
    assert scores.novelty == pytest.approx((3 / 4 + 0 + 1) / 3)
