"""The rules of a fair run. Each test name starts with its rule's number in the suites guide."""

import json
import random
from dataclasses import dataclass

import numpy as np
import pytest
from sklearn.metrics import f1_score

import cdsc_bench
from cdsc_bench import Documents, Method, Pretrained, Row
from cdsc_bench.data.corpus import build_corpus, encode_rows
from cdsc_bench.data.protocol import Protocol
from cdsc_bench.data.suite import Task
from cdsc_bench.results.metrics import GroundTruth
from cdsc_bench_plugins.datasets.demo import Demo
from cdsc_bench_plugins.methods.mla import MLA

from support.helpers import get_predictions, require_datasets, run_cli, run_in_process

TASKS = ["books:kitchen"]


@dataclass
class Spy(Method):
    name = "spy"
    fit_calls = []  # noqa: RUF012

    def fit(self, source, target, context):
        self.fit_calls.append((source, target))

    def predict_proba(self, documents):
        return np.random.dirichlet([1, 1], len(documents))  # noqa: NPY002


def patch_demo_rows(monkeypatch, transform):
    rows = transform(list(Demo().read(None)))
    monkeypatch.setattr(Demo, "read", lambda self, directory: rows)


def flip_target_labels(rows):
    opposite_labels = {"positive": "negative", "negative": "positive", None: None}
    return [
        row._replace(label=opposite_labels[row.label]) if row.domain == "kitchen" else row
        for row in rows
    ]


@pytest.mark.parametrize("overrides", [{}, {"source_size": 100, "target_size": 50}])
def test_1_flipping_the_target_labels_changes_no_prediction(monkeypatch, overrides):
    first_run = run_in_process("demo", tasks=TASKS, seeds=1, **overrides)
    patch_demo_rows(monkeypatch, flip_target_labels)
    second_run = run_in_process("demo", tasks=TASKS, seeds=1, **overrides)
    assert len(second_run.jobs) == 7
    assert get_predictions(second_run.entries) == get_predictions(first_run.entries)
    best_row, worst_row = first_run.leaderboard.entries[0], second_run.leaderboard.entries[-1]
    assert worst_row.accuracy == pytest.approx(1 - best_row.accuracy)


@pytest.mark.parametrize("split", ["all", "holdout", "pool"])
def test_1_to_3_neither_target_labels_nor_other_domains_affect_a_split_or_a_selection(
    monkeypatch, split
):
    def run_methods():
        rules = ("source", "weighted", "reverse")
        methods = ["ila", *(f"ila:effective=0.3|0.9@{rule}" for rule in rules)]
        entries = run_in_process("demo", methods, tasks=TASKS, target_split=split).entries
        return get_predictions(entries), [
            {fit.seed: fit.log for fit in entry.fits} for entry in entries
        ]

    pool = [Row(f"{row.text} Again.", None, row.domain) for row in list(Demo().read(None))[::8]]
    patch_demo_rows(monkeypatch, lambda rows: rows + rows[::5] + pool)
    original_results = run_methods()
    patch_demo_rows(
        monkeypatch, lambda rows: [row for row in flip_target_labels(rows) if row.domain != "dvd"]
    )
    assert run_methods() == original_results


def test_1_a_method_receives_only_texts_in_an_order_independent_of_the_file(monkeypatch):
    run_in_process("demo", [Spy], tasks=TASKS, seeds=1)
    patch_demo_rows(
        monkeypatch, lambda rows: sorted(flip_target_labels(rows), key=lambda row: row.label)
    )
    run_in_process("demo", [Spy], tasks=TASKS, seeds=1)
    (_, first_target), (_, second_target) = Spy.fit_calls[-2:]
    assert first_target is not second_target
    assert first_target.texts == second_target.texts
    assert type(first_target) is Documents
    assert vars(first_target).keys() == {"texts", "text_index_key"}
    assert isinstance(first_target.text_index_key, str)


@require_datasets("amazon-dev", "amazon4", "amazon5")
def test_2_the_tuning_suites_share_no_domain_and_almost_no_text_with_the_others():
    def get_text_suffixes(corpus):
        return {
            "".join(filter(str.isalnum, text.lower()))[-80:] for text in corpus.text_index.texts
        }

    tuning_corpus = cdsc_bench.fetch_dataset("amazon-dev")
    for corpus in map(cdsc_bench.fetch_dataset, ["amazon4", "amazon5"]):
        assert not set(tuning_corpus.label_index.domains) & set(corpus.label_index.domains)
        assert len(get_text_suffixes(tuning_corpus) & get_text_suffixes(corpus)) < 0.005 * len(
            tuning_corpus.text_index.texts
        )


def test_3_other_domains_affect_no_result(monkeypatch):
    first_run = run_in_process("demo", tasks=TASKS, seeds=1)
    patch_demo_rows(
        monkeypatch, lambda rows: [row for row in rows if row.domain in ("books", "kitchen")]
    )
    second_run = run_in_process("demo", tasks=TASKS, seeds=1)
    assert len(second_run.jobs) == 7
    assert get_predictions(second_run.entries) == get_predictions(first_run.entries)


def test_3_a_source_only_method_is_fitted_once_per_source_without_the_target():
    class SourceOnly(Spy):
        uses_target = uses_seed = False

    outcome = run_in_process("demo", [SourceOnly])
    assert len(outcome.jobs) == 4
    assert [len(target) for _, target in Spy.fit_calls[-4:]] == [0] * 4
    assert outcome.leaderboard.entries[0].complete


def test_4_an_entry_records_its_inputs_and_device():
    class PretrainedSpy(Spy):
        def pretrained(self):
            return Pretrained("some/model", "abc123")

    outcome = run_in_process("demo", [PretrainedSpy], seeds=2, source_size=30, backend="cpu")
    (row,) = outcome.leaderboard.entries
    assert (row.uses_target, row.pretrained, row.revision) == (True, "some/model", "abc123")
    assert (row.source_labels, row.seeds) == (30, 2)
    assert row.device == outcome.jobs[0].backend.device_name()
    assert row.precision == outcome.jobs[0].backend.precision


def test_5_other_sizes_and_other_data_have_separate_leaderboards(monkeypatch):
    def get_entry_names(**overrides):
        return [row.name for row in cdsc_bench.leaderboard("demo", **overrides).entries]

    run_in_process("demo", ["no-adaptation"])
    run_in_process("demo", ["ila"], target_size=50)
    run_in_process("demo", ["puiw"], source_size=50, seeds=1)
    assert get_entry_names() == ["no-adaptation"]
    assert get_entry_names(target_size=50) == ["ila"]
    assert get_entry_names(source_size=50) == ["puiw"]
    patch_demo_rows(monkeypatch, lambda rows: rows[1:])
    run_in_process("demo", [Spy], seeds=1)
    assert get_entry_names() == ["spy"]


def test_5_an_entry_that_lacks_tasks_is_not_ranked_and_one_seed_has_no_standard_deviation():
    run_in_process("demo", ["no-adaptation"], tasks=["books:dvd", "dvd:books"])
    run_in_process("demo", [Spy], seeds=1)
    complete_row, incomplete_row = cdsc_bench.leaderboard("demo").entries
    assert incomplete_row.accuracy > complete_row.accuracy
    assert (complete_row.name, complete_row.rank, complete_row.complete, complete_row.spread) == (
        "spy",
        1,
        True,
        None,
    )
    assert (incomplete_row.rank, incomplete_row.complete) == (None, False)


def test_6_clean_accuracy_counts_each_text_once_and_none_from_the_source():
    rows = [Row("leaked", "x", "a"), Row("other", "y", "a"), Row("leaked", "x", "b")]
    rows += [Row("repeated", "x", "b")] * 3 + [Row("missed", "y", "b")]
    label_index = build_corpus(encode_rows(rows)).label_index
    protocol = Protocol("s", 1, "d", label_index.digest)
    truth = GroundTruth.from_task(label_index, protocol, Task.parse("a:b"))
    scores = truth.compute_scores(np.zeros(5, int))
    assert (scores.accuracy, scores.clean_accuracy) == (0.8, pytest.approx(0.5))
    assert scores.macro_f1 == pytest.approx(f1_score(truth.labels, [0] * 5, average="macro"))


def test_7_published_rows_are_marked_cited_unranked_and_show_the_printed_mean():
    def get_published_rows(*options):
        leaderboard = json.loads(run_cli("leaderboard", "--format=json", *options).stdout)
        return {row["name"]: row for row in leaderboard["entries"] if row["origin"] == "published"}

    hanp = get_published_rows("--suite=amazon20")["HANP"]
    assert (hanp["accuracy"], hanp["rank"]) == (0.8776, None)
    assert hanp["citation"] == "Myagmar et al. 2019, Table 1"
    assert hanp["tasks"]["books->dvd"] == {"accuracy": 0.8812}
    assert get_published_rows("--suite=amazon-multi12")["MLA"]["accuracy"] == 0.818
    assert not get_published_rows("--suite=amazon20", "--target-size=100")


def test_8_a_result_is_independent_of_job_order_workers_and_other_methods(tmp_path):
    tasks = ["books:kitchen", "dvd:books"]
    methods = ["kliep", "puiw", MLA(clusters=3), "no-adaptation"]
    combined_run = cdsc_bench.run("demo", methods, tasks=tasks, seeds=2, jobs=2, mlflow=False)
    random.seed(7)
    separate_entries = [
        run_in_process(
            "demo", [method], tasks=[task], seeds=2, workspace=tmp_path / task[:3]
        ).entries[0]
        for task in reversed(tasks)
        for method in reversed(methods)
    ]
    assert len(get_predictions(separate_entries)) == 14
    assert get_predictions(separate_entries) == get_predictions(combined_run.entries)


def test_8_global_generators_follow_the_seed(tmp_path):
    first_predictions, second_predictions = (
        get_predictions(
            run_in_process("demo", [Spy], tasks=TASKS, workspace=tmp_path / name).entries
        )
        for name in "ab"
    )
    assert first_predictions == second_predictions
    assert len(set(first_predictions.values())) == 3
