"""`train`, from a table to a saved model."""

import functools
import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import cdsc_bench
from cdsc_bench import InputError, Row, TrainingError
from cdsc_bench.cli import main
from cdsc_bench.training import folds, training_data
from cdsc_bench_plugins.methods.no_adaptation import NoAdaptation

from support.helpers import run_in_process, write_method
from support.tables import REVIEWS, format_delimited, save_file

METHODS = ["no-adaptation:min_count=30", "no-adaptation"]
SOURCE = [row for row in REVIEWS if row.domain != "kitchen"]
TARGET = [row for row in REVIEWS if row.domain == "kitchen"]
TARGET_TEXTS = [row.text for row in TARGET]
UNLABELLED_ROWS = [row._replace(label=None) for row in TARGET]
train = functools.partial(
    cdsc_bench.train, output="model", methods=METHODS, debug=True, mlflow=False
)


def read_files(directory="model"):
    return {path.name: path.read_bytes() for path in Path(directory).iterdir()}


def invoke_train(*arguments, status=0):
    result = CliRunner().invoke(
        main, ["train", "--output=model", "--debug", "--no-mlflow", *arguments]
    )
    assert result.exit_code == status, result.output
    return result


def test_comparison_equals_a_leave_one_out_run_and_shares_its_results():
    data = cdsc_bench.DataFile(save_file("reviews.csv", format_delimited(SOURCE + UNLABELLED_ROWS)))
    result = train(data)
    outcome = run_in_process(data, METHODS, leave_one_out=True, seeds=1)
    assert (len(result.jobs), outcome.jobs) == (6, [])
    expected = {row.name: row.clean_accuracy for row in outcome.leaderboard.entries}
    assert {item.name: item.accuracy for item in result.candidates} == pytest.approx(expected)
    assert result.method == max(expected, key=expected.get)
    assert (result.target, result.target_size) == ("kitchen", len(TARGET))

    fitted_labels = [label for label, _ in cdsc_bench.predict(result.method, data, TARGET_TEXTS)]
    model = cdsc_bench.load_model("model")
    assert [label for label, _ in model.predict(TARGET_TEXTS)] == fitted_labels
    assert model.estimated_accuracy == result.estimated_accuracy
    lower, upper = result.estimated_accuracy_interval
    assert lower < np.mean(np.array(fitted_labels) == [row.label for row in TARGET]) < upper


def test_target_labels_and_row_order_change_no_byte_of_the_model():
    train(SOURCE + UNLABELLED_ROWS, methods="ila")
    expected = read_files()
    misleading_labels = ["POSITIVE"] * (len(TARGET) - 1) + ["a new class"]
    relabelled_rows = [
        Row(*pair, "kitchen") for pair in zip(TARGET_TEXTS, misleading_labels, strict=True)
    ]
    assert (
        train((SOURCE + relabelled_rows)[::-1], methods="ila", target_domain="Kitchen").jobs == []
    )
    assert read_files() == expected
    train(SOURCE, methods="ila", target=TARGET_TEXTS)
    assert read_files() == expected


def test_adapted_texts_and_new_texts_are_both_calibrated():
    class Memorizer(NoAdaptation):
        """Has the labels of naive Bayes, but is confident on only the texts that it adapted to."""

        name = "memorizer"
        uses_target = True

        def fit(self, source, target, context):
            super().fit(source, target, context)
            self.adapted_texts = set(target.texts)

        def predict_proba(self, documents):
            is_adapted = np.array([[text in self.adapted_texts] for text in documents.texts])
            one_hot = super().predict_proba(documents).round()
            return 0.5 + (one_hot - 0.5) * np.where(is_adapted, 0.999, 0.01)

    result = train(SOURCE, methods=Memorizer, target=TARGET_TEXTS[:20])
    confidences = cdsc_bench.load_model("model", allow_code=True).predict_proba(TARGET_TEXTS)
    adapted_confidences, new_confidences = np.split(confidences.max(axis=1), [20])
    assert adapted_confidences == pytest.approx(result.estimated_accuracy)
    assert new_confidences == pytest.approx(result.candidates[0].accuracy, abs=0.1)


def test_one_labelled_domain_is_split_into_folds_that_keep_duplicates_together():
    books = [row for row in SOURCE if row.domain == "books"]
    copies = [row._replace(text=row.text.upper()) for row in books]
    result = train(books + copies + UNLABELLED_ROWS)
    assert result.validation == "grouped folds"
    assert len(result.candidates[0].fold_accuracies) == 5
    label_index = folds.plan_validation(
        cdsc_bench.DataFile(books), books + copies
    ).benchmark.corpus.label_index
    assert len(set(zip(label_index.text_group, label_index.domain, strict=True))) == len(books)


def test_domain_with_a_unique_class_is_trained_on_but_not_held_out(caplog):
    rare_rows = [Row(f"neither good nor bad {index}", "neutral", "dvd") for index in range(5)]
    result = train(SOURCE + rare_rows + UNLABELLED_ROWS)
    assert list(result.candidates[0].fold_accuracies) == ["books", "electronics"]
    assert "Not holding out dvd" in caplog.text
    assert cdsc_bench.load_model("model").classes == ("negative", "neutral", "positive")


def test_limits_on_domains_and_target_texts(monkeypatch):
    monkeypatch.setattr(folds, "MAX_HELD_OUT_DOMAINS", 1)
    monkeypatch.setattr(training_data, "MAX_TARGET_TEXTS", 7)
    result = train([*SOURCE, Row("one more", "positive", "dvd"), *UNLABELLED_ROWS])
    assert (list(result.candidates[0].fold_accuracies), result.target_size) == (["dvd"], 7)


def test_target_of_one_text_without_words_gets_no_informative_interval():
    assert train(SOURCE, target=["!"]).estimated_accuracy_interval == (0, 1)


def test_interval_is_wide_for_a_target_in_another_language():
    texts = [TARGET_TEXTS[0], *(text[::-1] for text in TARGET_TEXTS)]
    lower, upper = train(SOURCE, target=texts).estimated_accuracy_interval
    assert lower < 0.2 < 0.8 < upper


def test_failed_candidate_is_reported_and_the_best_other_is_saved():
    plugin = write_method(Path("broken.py"), fit="raise ValueError('no fit')")
    options = {"plugins": [plugin], "debug": False, "jobs": 1}
    result = train(SOURCE[:80] + UNLABELLED_ROWS, methods=["broken", "no-adaptation"], **options)
    assert [candidate.name for candidate in result.candidates] == ["no-adaptation"]
    assert json.loads(cdsc_bench.render(result, "json"))["failed_methods"] == ["broken"]
    with pytest.raises(TrainingError, match=r"Every candidate failed\.\n.*no fit"):
        train(SOURCE[:80] + UNLABELLED_ROWS, methods="broken", **options)
    assert cdsc_bench.load_model("model").method == "no-adaptation"


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (REVIEWS, {}, "0 unlabelled domains.*books, dvd, electronics, kitchen"),
        ([*SOURCE, *UNLABELLED_ROWS, Row("text", None, "toys")], {}, "2 unlabelled.*kitchen, toys"),
        (REVIEWS, {"target_domain": "kichen"}, "Did you mean 'kitchen'"),
        (REVIEWS, {"target_domain": "dvd", "target": ["text"]}, "not both"),
        ([*SOURCE, Row(" ", None, "toys")], {}, "toys has no text"),
        ([Row("aa", "n", "a"), Row("bb", "p", "a"), *UNLABELLED_ROWS], {}, "too few distinct"),
        (SOURCE + UNLABELLED_ROWS, {"methods": "logistic:c=1|2@oracle"}, "needs target labels"),
        (SOURCE + UNLABELLED_ROWS, {"output": "."}, "neither empty nor a saved model"),
        (SOURCE + UNLABELLED_ROWS, {"output": "notes.txt/model"}, "must be a directory"),
    ],
)
def test_invalid_input_is_rejected_before_any_job(rows, options, message, workspace):
    save_file("notes.txt", "keep")
    with pytest.raises(InputError, match=message):
        train(rows, **options)
    assert not workspace.exists()
    assert not Path("model").exists()


def test_retraining_replaces_the_model_and_keeps_other_files():
    train(SOURCE + UNLABELLED_ROWS, methods=METHODS[0])
    save_file("model/notes.txt", "keep")
    train(SOURCE + UNLABELLED_ROWS, methods="no-adaptation:min_count=1|2@source")
    assert cdsc_bench.load_model("model").method.startswith("no-adaptation:min_count=")
    assert read_files()["notes.txt"] == b"keep"
    assert len(list(Path("model").glob("payload-*"))) == 1


def test_command_compares_the_default_candidates():
    save_file("reviews.csv", format_delimited(REVIEWS))
    arguments = ["--data=reviews.csv", "--target-domain=kitchen"]
    report = json.loads(invoke_train(*arguments, "--format=json").stdout)
    names = {candidate["name"] for candidate in report["candidates"]}
    assert names == {"logistic", "no-adaptation", "self-training"}
    lower, upper = report["estimated_accuracy_interval"]
    assert 0 <= lower < report["estimated_accuracy"] < upper <= 1
    table = invoke_train(*arguments).stdout
    assert f"{report['method']} has the highest mean" in table
    assert f"{100 * lower:.1f} to {100 * upper:.1f}" in table
    assert "requires --target" in invoke_train(*arguments, "--target-sheet=a", status=2).stderr
