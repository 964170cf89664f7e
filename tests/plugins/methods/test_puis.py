"""Instance selection by PUIS."""

import numpy as np
import pytest

from cdsc_bench import Context, fetch_dataset
from cdsc_bench_plugins.backends.cpu import CPU
from cdsc_bench_plugins.methods.pu import PUIS


def test_source_documents_of_the_target_domain_are_selected():
    corpus = fetch_dataset("demo")
    kitchen_rows = corpus.label_index.get_row_indices(["kitchen"])
    source = corpus.get_labelled_documents(
        np.sort(np.r_[corpus.label_index.get_row_indices(["books"]), kitchen_rows[::2]])
    )
    is_selected = PUIS(at_least=0.01).weights(
        source, corpus.get_documents(kitchen_rows[1::2]), Context(0, CPU())
    )
    assert (is_selected == (source.domains == "kitchen")).mean() > 0.95


@pytest.mark.parametrize("fraction", [0.2, 0.7])
def test_at_least_selects_the_highest_log_odds_of_each_class(fraction):
    corpus, method = fetch_dataset("demo"), PUIS(at_least=fraction)
    source = corpus.get_labelled_documents(corpus.label_index.get_row_indices(["books"]))
    target = corpus.get_documents(corpus.label_index.get_row_indices(["kitchen"]))
    is_selected = method.weights(source, target, Context(0, CPU())) == 1
    log_odds = method.estimate_log_odds(source, target, 0)
    for in_class in (source.labels == 0, source.labels == 1):
        assert is_selected[in_class].mean() == pytest.approx(fraction, abs=0.01)
        assert log_odds[in_class & is_selected].min() > log_odds[in_class & ~is_selected].max()
