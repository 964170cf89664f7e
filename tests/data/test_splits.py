"""Every split keeps the copies of a text together, and holds out the requested fraction."""

import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cdsc_bench.data.splits import (
    assign_folds,
    assign_text_ids,
    select_random_holdout,
    select_stratified_holdout,
)

TEXT_LISTS = st.lists(st.integers(0, 30).map(str), min_size=1, max_size=60)
SEEDS = st.integers(0, 100)


def partition_texts(texts, mask):
    """Return the sets of training and held-out texts, and assert that they are disjoint."""
    train_texts, held_out_texts = set(np.array(texts)[~mask]), set(np.array(texts)[mask])
    assert not train_texts & held_out_texts
    return train_texts, held_out_texts


def test_distinct_texts_are_assigned_to_folds_round_robin():
    assert assign_folds(assign_text_ids(list("cacbda")), 3).tolist() == [0, 1, 0, 2, 0, 1]


@given(TEXT_LISTS, st.floats(0.01, 0.99), SEEDS)
def test_a_random_holdout_has_the_requested_size_and_leaves_a_training_text(texts, fraction, seed):
    mask = select_random_holdout(texts, fraction, np.random.default_rng(seed))
    train_texts, held_out_texts = partition_texts(texts, mask)
    assert train_texts
    assert len(held_out_texts) == math.ceil(fraction * len(set(texts))) or len(train_texts) == 1


@given(TEXT_LISTS, SEEDS)
def test_a_stratified_holdout_takes_a_fifth_of_each_class(texts, seed):
    labels = np.array(texts, int) % 3
    mask = select_stratified_holdout(texts, labels, 5, seed)
    for label in set(labels):
        in_class = labels == label
        train_texts, held_out_texts = partition_texts(np.array(texts)[in_class], mask[in_class])
        assert train_texts
        assert abs(len(held_out_texts) - len(train_texts | held_out_texts) / 5) < 1
