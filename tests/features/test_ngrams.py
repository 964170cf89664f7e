"""`Vocabulary` matches scikit-learn, with or without cached counts."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer

from cdsc_bench import Documents, Vocabulary, cache_contents, fetch_dataset, split_words
from cdsc_bench.contracts.documents import TextIndex

WORDS = ["ab", "abc", "AB", "b", "ba", "é1", "_x", "Straße", "日本語", "it's", "a-b", "!", ""]
TEXT_LISTS = st.lists(st.lists(st.sampled_from(WORDS), max_size=8).map(" ".join), max_size=6)


@given(
    TEXT_LISTS,
    TEXT_LISTS,
    TEXT_LISTS,
    st.integers(1, 3),
    st.integers(1, 3),
    st.booleans(),
    st.booleans(),
)
def test_counts_match_count_vectorizer(
    train_texts, test_texts, unused_texts, longest, min_count, binary, is_indexed
):
    train_texts = [*train_texts, *["ab"] * min_count]
    key = (
        TextIndex(list({*train_texts, *test_texts, *unused_texts})).register()
        if is_indexed
        else None
    )
    vocabulary = Vocabulary.fit(
        Documents(train_texts, text_index_key=key), longest=longest, min_count=min_count
    )

    vectorizer = CountVectorizer(
        ngram_range=(1, longest), tokenizer=split_words, token_pattern=None
    )
    totals = vectorizer.fit_transform(train_texts).toarray().sum(axis=0)
    terms = list(vectorizer.get_feature_names_out()[totals >= min_count])
    vectorizer.set_params(vocabulary=terms, binary=binary).fit(train_texts)
    assert vocabulary.terms == terms
    for texts in (train_texts, [*test_texts, ""], ["not in the index ab ba"]):
        actual = vocabulary.transform(Documents(texts, text_index_key=key), binary=binary)
        np.testing.assert_array_equal(actual.toarray(), vectorizer.transform(texts).toarray())


def test_a_limit_keeps_the_most_frequent_in_alphabetical_order():
    documents = Documents(["zz zz zz yy", "aa bb yy"])
    assert Vocabulary.fit(documents, longest=1, limit=3).terms == ["aa", "yy", "zz"]


def test_texts_without_words_give_an_empty_vocabulary():
    documents = Documents(["", "!"])
    assert Vocabulary.fit(documents).transform(documents).shape == (2, 0)


@pytest.mark.parametrize(
    "corrupt",
    [lambda content: content[:50], lambda content: content[:-9] + b"\x07" * 9, lambda content: b""],
)
def test_a_corrupt_cache_file_is_rebuilt(empty_data_directory, corrupt):
    def compute_counts():
        documents = fetch_dataset("demo").get_documents(np.arange(1600))
        return Vocabulary.fit(documents).transform(documents).toarray()

    expected = compute_counts()
    (directory,) = cache_contents()
    for file in directory.rglob("ind*.npy"):
        content = corrupt(file.read_bytes())
        file.unlink()
        file.write_bytes(content)
    np.testing.assert_array_equal(compute_counts(), expected)
