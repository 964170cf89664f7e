"""`data export` and `score`, and external entries in the other commands."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cdsc_bench
from cdsc_bench import InputError, Row
from cdsc_bench.data.corpus import build_corpus, encode_rows
from cdsc_bench.data.document_ids import compute_document_ids

from support.helpers import run_in_process, write_method

PROBABILITY_COLUMNS = ["probability_negative", "probability_positive"]
score = partial(cdsc_bench.score, suite="demo", name="mine", mlflow=False, target_size=20)


def build_predictions(seed=0, **options):
    """Return random probabilities for the test rows of demo's tasks, and the true labels."""
    documents = cdsc_bench.export_data("demo", seed=0, target_size=20, **options)
    rows = documents[documents.split == "test"].reset_index()
    table = rows[["task", "id"]].copy()
    table[PROBABILITY_COLUMNS] = np.random.default_rng(seed).dirichlet([1, 1], len(rows))
    return table, rows.label


@pytest.fixture(scope="module")
def predictions():
    return build_predictions()[0]


def get_measured_rows(**options):
    return cdsc_bench.leaderboard("demo", target_size=20, **options).get_rows("measured")


def get_ids_by_row(rows):
    corpus = build_corpus(encode_rows(rows))
    label_index = corpus.label_index
    texts = corpus.get_documents(np.arange(len(rows))).texts
    document_ids = compute_document_ids(corpus, label_index.domains)
    return {
        document_id: Row(text, label_index.classes[label], label_index.domains[domain])
        for document_id, text, label, domain in zip(
            document_ids, texts, label_index.label, label_index.domain, strict=True
        )
    }


@given(
    st.lists(
        st.builds(Row, st.sampled_from("abc"), st.sampled_from("01"), st.sampled_from("xy")),
        min_size=1,
    )
)
def test_ids_are_distinct_and_depend_on_neither_other_rows_nor_labels(rows):
    rows_by_id = get_ids_by_row(rows)
    assert sorted(rows_by_id.values()) == sorted(rows)
    assert rows_by_id.items() < get_ids_by_row([Row("new", "0", "x"), *reversed(rows)]).items()
    assert get_ids_by_row([row._replace(label="2") for row in rows]).keys() == rows_by_id.keys()


def test_the_suffix_of_a_duplicate_does_not_reveal_its_label():
    rows = [Row(f"text {index}", label, "x") for index in range(200) for label in "01"]
    labels = [row.label for key, row in get_ids_by_row(rows).items() if key.endswith("-2")]
    assert 70 < labels.count("1") < 130


def test_the_marked_rows_are_those_that_a_method_receives(tmp_path):
    fit = "context.log('sizes', 1000 * len(source) + len(target), 0)\n"
    fit += "context.log('length', sum(map(len, [*source.texts, *target.texts])), 0)"
    plugins = [write_method(tmp_path / "measure.py", fit, extra="uses_target = True")]
    options = {"tasks": "books+dvd:kitchen", "source_size": 30, "target_split": "holdout"}
    (entry,) = run_in_process("demo", "measure", seeds=2, plugins=plugins, **options).entries
    for fit in entry.fits:
        documents = cdsc_bench.export_data("demo", seed=fit.seed, unlabelled=True, **options)
        counts, non_test_documents = (
            documents.split.value_counts(),
            documents[documents.split != "test"],
        )
        assert [value for _, value, _ in fit.log] == [
            1000 * counts["train"] + counts["unlabelled"],
            non_test_documents.text.str.len().sum(),
        ]
        assert counts["test"] == fit.results[0].predictions.count
        assert documents.label.isna().equals(documents.split == "unlabelled")


@pytest.mark.parametrize("suffix", ["parquet", "jsonl", "csv"])
def test_texts_are_exported_exactly_or_escaped_with_a_warning(suffix, caplog):
    texts = ["=1+1", "- a list", '"quoted", with a comma', "1e5"]
    rows = [Row(text, "-+"[index % 2], name) for name in "ab" for index, text in enumerate(texts)]
    data = cdsc_bench.DataFile(rows)
    path = Path(f"documents.{suffix}")
    cdsc_bench.export_data(data, path)
    read_table = {
        "parquet": pd.read_parquet,
        "jsonl": partial(pd.read_json, lines=True, dtype=False),
        "csv": pd.read_csv,
    }[suffix]
    documents = read_table(path)
    assert list(documents) == ["id", "domain", "text", "label"]
    if suffix == "csv":
        texts[:2] = ["'=1+1", "'- a list"]
    assert sorted(documents.text) == sorted(2 * texts)
    assert ("apostrophe before 4 texts" in caplog.text) == (suffix == "csv")
    target_documents = documents[documents.domain == "b"].assign(task="a:b")
    assert cdsc_bench.score(target_documents, data, "copy").leaderboard.entries[0].accuracy == 1


def test_row_order_and_file_format_make_no_difference(predictions):
    (expected,) = score(predictions, workspace="first").entries
    shuffled_predictions = predictions.sample(frac=1, random_state=0).iloc[:, ::-1]
    shuffled_predictions.to_csv("predictions.csv", index=False, sep=";", decimal=",")
    (actual,) = score("predictions.csv", workspace="second").entries
    assert (actual.id, actual.cells()) == (expected.id, expected.cells())


def test_labels_alone_give_no_probabilities():
    table, labels = build_predictions(tasks="books:dvd")
    outcome = score(table[["task", "id"]].assign(label=labels.str.upper()))
    (result,) = outcome.entries[0].cells().values()
    assert (result.scores.accuracy, result.unpack_probabilities()) == (1, None)
    assert not outcome.leaderboard.entries[0].complete


def change_cells(table, column, *values):
    return table.assign(**{column: [*values, *table[column].iloc[len(values) :]]})


@pytest.mark.parametrize(
    ("corrupt_table", "message"),
    [
        (lambda table: table.iloc[2:], r"2 missing ids, such as 'd\w{16}' in books->dvd; 'd"),
        (lambda table: pd.concat([table, table.iloc[:5]]), "5 repeated ids, such as 'd"),
        (lambda table: change_cells(table, "id", "7"), "1 unknown id, such as '7' in books->dvd"),
        (lambda table: table.assign(seed=table.task.eq("dvd->books") * 1), "240 missing ids"),
        (lambda table: table.assign(seed=-1), r"in 240 rows \(1, 2, 3, ...\): the seed must"),
        (lambda table: table.assign(seed=range(240)), "seed has 240 values"),
        (lambda table: change_cells(table, "task", "books->dvx"), "Did you mean 'books->dvd'"),
        (lambda table: change_cells(table, "task", "dvd->dvd"), "scored on its source"),
        (lambda table: table[["task", "id"]], "needs the column label, or the columns prob"),
        (lambda table: table.drop(columns="id"), r"has no column 'id'; it has [^.]*\.$"),
        (lambda table: table[["task", "id"]].assign(label="pos"), "240 rows .* class: 'pos'"),
        (lambda table: table.assign(probability_neutral=0), "1 unknown class: 'neutral'"),
        (lambda table: table.iloc[:, :3], "also needs the columns probability_positive"),
        (lambda table: table.assign(label="positive"), "is not the most probable one"),
        (lambda table: change_cells(table, "probability_positive", None, 2), r"2 rows \(1, 2\)"),
        (lambda table: table.assign(probability_positive=0), "do not sum to 1"),
    ],
)
def test_an_invalid_table_is_rejected(corrupt_table, message, predictions, workspace):
    with pytest.raises(InputError, match=message):
        score(corrupt_table(predictions))
    assert not workspace.exists()


@pytest.mark.parametrize("name", ["", "mla", "mla:clusters=3", "mine@oracle", "two\nlines"])
def test_a_name_that_conflicts_with_another_row_is_rejected(name, predictions):
    with pytest.raises(InputError, match="The name "):
        score(predictions, name=name)


def test_new_tasks_extend_an_entry_and_new_predictions_supersede_it(predictions):
    score(predictions)
    (original_row,) = get_measured_rows()
    outcome = score(build_predictions(leave_one_out=True)[0])
    assert (len(outcome.leaderboard.tasks), outcome.leaderboard.entries[0].rank) == (4, 1)
    assert get_measured_rows() == [original_row]
    (replacement,) = score(build_predictions(seed=1)[0].assign(seed=0)).leaderboard.entries
    assert replacement.accuracy != original_row.accuracy
    assert get_measured_rows() == [replacement]


def test_an_external_entry_is_marked_in_every_format_and_has_no_cost(predictions):
    score(predictions, uses_target=True, pretrained="org/model@abc")
    leaderboard = cdsc_bench.leaderboard("demo", target_size=20, pretrained="org/model")
    (row,) = json.loads(cdsc_bench.render(leaderboard, "json"))["entries"]
    assert (row["external"], row["stale"], row["rank"]) == (True, False, 1)
    assert (row["uses_target"], row["revision"]) == (True, "abc")
    unknown_keys = "seconds seconds_per_seed peak_memory_mb device backend precision command"
    assert {row[key] for key in unknown_keys.split()} == {None}
    for format in "table", "markdown", "latex", "csv":
        for per in "entry", "task":
            text = cdsc_bench.render(leaderboard, format, per=per)
            assert "external" in text
            assert "None" not in text
            assert "0.0 s" not in text


def test_compare_submit_and_verify_accept_an_external_entry(predictions):
    score(predictions)
    run_in_process("demo", "no-adaptation", target_size=20)
    comparison = cdsc_bench.compare("no-adaptation", "mine", "demo", target_size=20)
    assert comparison.mean.estimate.significant
    assert "mine is an external entry" in comparison.caveats[0]
    path = cdsc_bench.submit("mine", "demo", to="entries", target_size=20)
    (result,) = cdsc_bench.verify("entries", rerun=True)
    assert result.passed
    assert "can't be rerun" in result.reason
    original_json = path.read_text()
    for old, new in [('"seconds":null', '"seconds":1'), ('"name":"mine"', '"name":"mla"')]:
        path.write_text(original_json.replace(old, new))
        assert not cdsc_bench.verify("entries")[0].passed


def test_mlflow_receives_a_queued_entry_with_the_next_run(predictions, store):
    (row,) = score(predictions, mlflow=None).leaderboard.entries
    assert store.get_experiment_by_name("demo") is None
    cdsc_bench.run("demo", "no-adaptation", tasks="books+dvd:kitchen", target_size=20, debug=True)
    runs = store.search_runs([store.get_experiment_by_name("demo").experiment_id])
    data = {run.info.run_name: run.data for run in runs}
    assert data["mine"].params["external"] == "True"
    assert data["mine"].metrics["accuracy"] == row.accuracy
    assert "seconds" not in data["mine"].metrics
    assert "accuracy/books and dvd to kitchen" in data["no-adaptation"].metrics
    assert "accuracy" not in data["no-adaptation"].metrics
