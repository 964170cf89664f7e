"""Reports in Python: DataFrames, the notebook display and `repr`."""

import io

import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, log_loss

from cdsc_bench import DataFile, InputError, audit, compare, export_data, leaderboard, render, study

from support.helpers import run_in_process
from support.simulated import SPECIAL_CHARACTER_NAMES, simulate_entry
from support.tables import REVIEWS, format_delimited, save_file


def test_every_report_has_the_frame_of_its_csv_a_notebook_display_and_a_short_repr():
    methods = ["no-adaptation", "no-adaptation:min_count=2"]
    outcome = run_in_process("demo", methods)
    reports = [
        leaderboard("demo"),
        leaderboard(["demo"]),
        compare(*methods, "demo"),
        audit("demo"),
        study("transferability", "demo", methods[0], debug=True, mlflow=False),
    ]
    for report in reports:
        expected, frame = pd.read_csv(io.StringIO(render(report, "csv"))), report.to_pandas()
        assert list(frame) == list(expected)
        float_columns = expected.select_dtypes("float").dropna(axis=1, how="all")
        assert frame[list(float_columns)].astype(float).to_numpy() == pytest.approx(
            float_columns.to_numpy(), nan_ok=True
        )
    for report in [outcome, *reports]:
        assert "<table>" in report._repr_html_()
        assert repr(report).startswith(f"<{type(report).__name__}")
        assert len(repr(report)) < 120
    assert repr(outcome) == "<Outcome on demo: 2 entries, 8 jobs, 0 failed>"
    assert len(outcome.to_pandas(per="task")) == 24


def test_names_stay_text_in_a_notebook_and_unescaped_in_a_frame():
    for name in SPECIAL_CHARACTER_NAMES:
        simulate_entry(name, tasks=["books:dvd"])
    report = leaderboard("demo")
    assert "<script" not in report._repr_html_()
    assert "&lt;script&gt;" in report._repr_html_()
    assert set(report.to_pandas()["name"]) == set(SPECIAL_CHARACTER_NAMES)


def test_predictions_have_the_texts_and_labels_of_the_file_and_give_the_entrys_scores():
    data = DataFile(save_file("reviews.csv", format_delimited(REVIEWS)))
    outcome = run_in_process(data, ["logistic"], tasks=["books:dvd", "dvd:kitchen"])
    frame = outcome.get_predictions("Logistic regression")
    assert frame["seed"].isna().all()
    exported_documents = export_data(data).set_index("id")
    assert exported_documents.loc[frame["id"], "text"].tolist() == frame["text"].tolist()
    for (task, _), result in outcome.entries[0].cells().items():
        rows = frame[frame["task"] == task.name]
        expected = [
            (row.text, row.label, row.domain) for row in REVIEWS if row.domain in task.target
        ]
        assert sorted(zip(rows.text, rows.label, rows.domain, strict=True)) == sorted(expected)
        accuracy = accuracy_score(rows["label"], rows["predicted_label"])
        assert rows["is_correct"].mean() == accuracy == pytest.approx(result.scores.accuracy)
        probabilities = rows[["probability_negative", "probability_positive"]].to_numpy()
        assert log_loss(rows["label"], probabilities) == pytest.approx(
            result.metrics["log_loss"], abs=0.005
        )
        assert (rows["predicted_probability"] == probabilities.max(axis=1)).all()


def test_predictions_without_probabilities_have_one_row_per_seed_and_document():
    entry = simulate_entry("labels-only", tasks=["books:dvd"])
    frame = leaderboard("demo").get_predictions()
    expected = {seed: result.scores.accuracy for (_, seed), result in entry.cells().items()}
    assert frame.groupby("seed")["is_correct"].mean().to_dict() == pytest.approx(expected)
    assert "predicted_probability" not in frame
    with pytest.raises(InputError, match="Unknown entry"):
        leaderboard("demo").get_predictions("absent")
