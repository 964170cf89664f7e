"""Features that are reused from memory are unaffected by mutation, and charged equal time."""

import numpy as np

from cdsc_bench import Documents, Vocabulary
from cdsc_bench.contracts.documents import TextIndex
from cdsc_bench.features.costs import open_job_accumulator
from cdsc_bench.features.memory_cache import get_or_build_arrays


def test_a_hit_is_charged_the_build_time_of_the_miss(tmp_path):
    build_calls, costs = [], []
    for _ in range(2):
        with open_job_accumulator(tmp_path) as accumulator:
            get_or_build_arrays([str(tmp_path)], lambda: build_calls.append(1) or (np.ones(10**5),))
        costs.append(dict(accumulator.item_seconds["memory"]))
    assert len(build_calls) == 1
    assert costs[0] == costs[1]
    assert sum(costs[0].values()) > 0


def test_modifying_features_does_not_affect_the_next_fit(tmp_path):
    texts = ["red red fox", "blue fox"]
    documents = Documents(texts, text_index_key=TextIndex(texts, tmp_path.name).register())
    vocabulary = Vocabulary.fit(documents, longest=1)
    matrix = vocabulary.transform(documents)
    for array in matrix.data, matrix.indices, matrix.indptr:
        array[:] = 0
    vocabulary.terms.clear()

    vocabulary = Vocabulary.fit(documents, longest=1)
    assert vocabulary.terms == ["blue", "fox", "red"]
    assert vocabulary.transform(documents).toarray().tolist() == [[0, 1, 2], [1, 1, 0]]
    assert vocabulary.transform(documents.take([1])).toarray().tolist() == [[1, 1, 0]]
    assert Vocabulary.fit(documents, longest=1, min_count=2).terms == ["fox", "red"]
