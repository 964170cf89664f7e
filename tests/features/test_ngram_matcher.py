"""The trie counts the n-grams that scikit-learn's vectorizer counts."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer

from cdsc_bench import NgramState, split_words
from cdsc_bench.features import ngram_matcher
from cdsc_bench.features.ngram_matcher import NgramMatcher

FRAGMENTS = ["aa", "Bb", "c", "d_1", " ", " ", "\n", ".", "'", "=", "\u0338", "\u0301", "é", "İ"]
FRAGMENTS += ["ΑΣ", "\u212a", "日本", "\u2019", "\xa0", "\U0001f600", "\0", "\ud800"]
TEXTS = st.lists(st.lists(st.sampled_from(FRAGMENTS), max_size=30).map("".join), max_size=8)


def count_terms(terms, texts):
    arrays = NgramState.from_terms(terms, np.zeros((len(terms), 2)), np.zeros(2)).arrays
    matcher = NgramMatcher(arrays["words"].tobytes().decode().split("\n"), arrays["word_ids"])
    rows, columns, counts = matcher.count_ngrams(texts)
    matrix = np.zeros((len(texts), len(terms)), int)
    matrix[rows, columns] = counts
    return matrix


@given(TEXTS, TEXTS, st.integers(1, 3), st.randoms())
def test_counts_equal_those_of_scikit_learn(training_texts, new_texts, max_length, rng):
    options = {"tokenizer": split_words, "token_pattern": None, "ngram_range": (1, max_length)}
    all_terms = CountVectorizer(**options).fit([*training_texts, "aa bb"]).get_feature_names_out()
    # A random subset has n-grams whose prefixes are not terms.
    terms = rng.sample(list(all_terms), len(all_terms) // 2 + 1)
    texts = [*new_texts, *training_texts, "bb aa", "bb"]
    expected = CountVectorizer(vocabulary=terms, **options).transform(texts).toarray()
    np.testing.assert_array_equal(count_terms(terms, texts), expected)


def test_full_segment_cache_changes_no_count(monkeypatch):
    monkeypatch.setattr(ngram_matcher, "MAX_CACHED_SEGMENTS", 1)
    assert count_terms(["aa", "bb cc"], ["aa bb cc, bb cc"]).tolist() == [[1, 2]]


def test_empty_vocabulary_matches_nothing():
    assert count_terms([], ["aa bb"]).shape == (1, 0)
