"""The control that weights documents by their length."""

import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB

from cdsc_bench import Context, Documents, LabelledDocuments
from cdsc_bench_plugins.backends.cpu import CPU
from cdsc_bench_plugins.methods.length_weighted import LengthWeighted

from support.helpers import run_in_process


@pytest.mark.parametrize("exponent", [0, 0.5, 1])
def test_probabilities_match_weighted_naive_bayes_of_scikit_learn(exponent):
    rng, labels = np.random.default_rng(0), np.arange(30) % 3
    words = [f"word{letter}" for letter in "abcdefgh"]
    texts = [" ".join(rng.choice(words, length)) for length in range(30)]
    x = CountVectorizer(ngram_range=(1, 2), binary=True).fit_transform(texts).toarray()
    weights = np.maximum(x.sum(axis=1), 1.0) ** -exponent
    weights /= (np.bincount(labels, weights) / np.bincount(labels))[labels]
    expected = MultinomialNB().fit(x, labels, weights).predict_proba(x)

    method = LengthWeighted(min_count=1, exponent=exponent)
    source = LabelledDocuments(texts, labels, np.full(30, "a"), ("x", "y", "z"))
    method.fit(source, Documents([]), Context(0, CPU()))
    np.testing.assert_allclose(method.predict_proba(Documents(texts)), expected)


def test_leaderboard_shows_a_gain_without_use_of_the_target():
    outcome = run_in_process("demo", ["length-weighted", "no-adaptation"], tasks=["books:dvd"])
    rows = {row.name: row for row in outcome.leaderboard.entries}
    control, baseline = rows["length-weighted"], rows["no-adaptation"]
    assert control.uses_target is False
    assert control.gain == pytest.approx(control.accuracy - baseline.accuracy)
