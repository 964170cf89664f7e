"""Texts that differ only in case, white space or punctuation count as duplicates."""

import csv
import dataclasses
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import cdsc_bench
from cdsc_bench.data.benchmark import Benchmark
from cdsc_bench.data.duplicates import find_group_ids, normalize_text
from cdsc_bench.registry.discovery import Registry
from cdsc_bench.results.metrics import GroundTruth
from cdsc_bench.results.serialization import decode_label_index, encode_label_index
from cdsc_bench.results.workspace import Workspace

from support.simulated import build_entry

SOURCE = [("good book", "+"), ("don't buy it", "-"), ("great plot", "+"), ("bad end", "-")]
TARGET = [
    ("Good Book!", "+"),
    ("dont  buy-it", "-"),
    ("fine film", "+"),
    ("FINE film.", "+"),
    ("dull film", "-"),
]


@pytest.fixture
def data_file(tmp_path):
    path = tmp_path / "variants.csv"
    with path.open("w", newline="") as file:
        rows = [*((*row, "a") for row in SOURCE), *((*row, "b") for row in TARGET)]
        csv.writer(file).writerows([("text", "label", "domain"), *rows])
    return cdsc_bench.DataFile(path)


def test_only_case_white_space_and_punctuation_are_ignored():
    texts = ["Straße, café", "STRASSE cafe\u0301…", "strasse cafe", "好。", "好", "ok 👍", "ok 👎"]
    assert find_group_ids(texts) == [0, 0, 2, 3, 3, 5, 6]


@given(st.text("abcÉé1 ", max_size=20), st.text(" \t\u00a0.,!¿“”。'-", max_size=3))
def test_a_variant_has_the_same_normalized_form(text, separator):
    assert normalize_text(separator.join(text.swapcase())) == normalize_text(text)


def test_the_audit_counts_variants_as_overlap_and_repeats(data_file):
    report = cdsc_bench.audit(data_file)
    assert (report.tasks["a->b"].overlap, report.tasks["a->b"].repeats) == (2, 1)
    assert report.domains["b"].distinct == 4


def test_a_stored_label_index_keeps_its_groups(data_file):
    label_index = Benchmark.open(data_file, Registry()).corpus.label_index
    assert (
        decode_label_index(encode_label_index(label_index)).text_group.tolist()
        == label_index.text_group.tolist()
    )
    corrupt_record = json.loads(encode_label_index(label_index))
    corrupt_record["content"]["variants"] = {"99": 0}
    with pytest.raises(cdsc_bench.InputError, match="row 99"):
        decode_label_index(json.dumps(corrupt_record).encode())


def test_entries_of_both_scoring_versions_verify_and_share_one_clean_accuracy(data_file):
    benchmark = Benchmark.open(data_file, Registry()).load()
    corpus = benchmark.corpus
    old_label_index, workspace = (
        dataclasses.replace(corpus.label_index, text_group=None),
        Workspace(),
    )
    predictions = {}
    for task in benchmark.suite.tasks:
        ground_truth = GroundTruth.from_task(corpus.label_index, benchmark.protocol, task)
        is_wrong = [
            corpus.text_index.texts[index] == "dull film" for index in ground_truth.text_ids
        ]
        predictions[task, None] = ground_truth.labels ^ is_wrong
    stored_scores = {}
    for name, label_index in {"old": old_label_index, "new": corpus.label_index}.items():
        entry = build_entry(benchmark.protocol, label_index, name, predictions)
        workspace.save_fragment(entry)
        workspace.merge_fragments(workspace.get_entry_path(entry))
        stored_scores[name] = entry.cells()[benchmark.suite.tasks[0], None].scores.clean_accuracy
    workspace.save_label_index(old_label_index)

    assert stored_scores == {"old": 0.8, "new": 0.5}
    rows = cdsc_bench.leaderboard(data_file).entries
    assert [row.tasks["a->b"]["clean_accuracy"] for row in rows] == [0.5, 0.5]
    results = cdsc_bench.verify(workspace.root, suite=data_file)
    assert [result.passed for result in results] == [True, True]


def test_the_recorded_workspace_verifies(recorded_workspace):
    results = cdsc_bench.verify(recorded_workspace / "results/demo")
    complete_results = [result for result in results if "has no result" not in result.reason]
    assert {result.passed for result in complete_results} == {True}, list(map(str, results))
