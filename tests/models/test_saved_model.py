"""Saved models predict as their methods did, wherever and however they are loaded."""

import csv
import functools
import json
import shutil
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

import cdsc_bench
from cdsc_bench import CorruptFileError, Documents, InputError, NgramState, TrainingError
from cdsc_bench.cli import main
from cdsc_bench.evaluation.fitting import fit_clone, open_fit_context
from cdsc_bench.models.ngram_predictor import NgramPredictor
from cdsc_bench.registry.discovery import Registry
from cdsc_bench.registry.method_spec import configure_method
from cdsc_bench_plugins.backends.cpu import CPU
from cdsc_bench_plugins.methods.no_adaptation import NoAdaptation

from support.helpers import SAVED_MODEL, write_method
from support.tables import REVIEWS, format_delimited, save_file

TEXTS = [row.text for row in REVIEWS if row.domain == "kitchen"]
SCORE_LENGTH = """lengths = np.array(list(map(len, documents.texts)))
positive = lengths / (lengths + self.length)
return np.column_stack([1 - positive, positive])"""
FIT_LENGTH = "self.length = np.mean(list(map(len, target.texts)))"
STATE_METHODS = """def save_state(self):
        from cdsc_bench import ModelState
        return ModelState({"length": np.array(self.length)}, {"unit": "characters"}, version=3)

    def load_state(self, state, backend):
        assert (state.version, state.values) == (3, {"unit": "characters"})
        self.length = state.arrays["length"]"""
train = functools.partial(
    cdsc_bench.train, REVIEWS, "model", target_domain="kitchen", debug=True, mlflow=False
)


@pytest.fixture(scope="module")
def saved_model():
    return cdsc_bench.load_model(SAVED_MODEL)


def invoke_predict(*arguments, status=0):
    result = CliRunner().invoke(main, ["predict", "--output=out.csv", *map(str, arguments)])
    assert result.exit_code == status, result.output
    return result.stderr


@pytest.mark.parametrize(
    ("name", "class_count"),
    [
        ("no-adaptation:binary=false", 3),
        ("puiw", 2),
        ("logistic", 2),
        ("logistic", 3),
        ("scl:features=200", 2),
        ("sfa:documents=3", 3),
        ("self-training:ratio=1/1", 2),
    ],
)
def test_ngram_state_reproduces_the_fitted_method(name, class_count):
    rows = [row for row in REVIEWS if row.domain == "books"]
    labels = np.array([int(row.label == "positive") for row in rows])
    labels[::5] = class_count - 1
    classes, domains = tuple("abc"[:class_count]), np.full(len(rows), "books")
    source = cdsc_bench.LabelledDocuments([row.text for row in rows], labels, domains, classes)
    with open_fit_context(0, CPU()) as context:
        method = configure_method(name, Registry().methods)
        method = fit_clone(method, source, Documents(TEXTS), context)
    state = method.save_state()
    assert isinstance(state, NgramState)
    documents = Documents([row.text for row in REVIEWS] + ["", "unknown"])
    actual = NgramPredictor(state).predict_proba(documents)
    np.testing.assert_allclose(actual, method.predict_proba(documents), rtol=0, atol=1e-5)


def test_model_of_format_1_predicts_what_it_did_when_it_was_saved(saved_model):
    expected = json.loads(SAVED_MODEL.with_suffix(".json").read_text("utf-8"))
    assert saved_model.classes == ("negative", "positive")
    np.testing.assert_allclose(saved_model.predict_proba(list(expected)), list(expected.values()))


@given(st.lists(st.sampled_from(TEXTS) | st.text("goodbad .é日"), max_size=12))
def test_prediction_is_independent_of_the_batch(saved_model, texts):
    batch_rows = saved_model.predict_proba(texts).tolist()
    assert batch_rows == [saved_model.predict_proba([text])[0].tolist() for text in texts]


def test_texts_may_be_a_frame_and_may_be_missing(saved_model):
    frame = pd.DataFrame({"id": [1, 2, 3], "text": [TEXTS[0], None, " "]})
    expected = [*saved_model.predict(TEXTS[:1]), (None, None), (None, None)]
    assert saved_model.predict(frame) == saved_model.predict(frame["text"]) == expected
    for texts in ["one text", [1], frame[["id"]]]:
        with pytest.raises(InputError, match="texts"):
            saved_model.predict(texts)


def test_command_writes_every_probability_without_heavy_libraries(saved_model):
    shutil.copytree(SAVED_MODEL, "moved")
    save_file("new.csv", format_delimited([[1, TEXTS[0]], [2, ""]], ["id", "text"]))
    arguments = ["predict", "--model=moved", "--target=new.csv", "--output=out.csv"]
    code = f"""import sys, cdsc_bench.cli
cdsc_bench.cli.main({[*arguments, "--probabilities"]}, standalone_mode=False)
print(*sys.modules)"""
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"cdsc_bench_plugins", "mlflow", "pandas", "scipy", "sklearn"} & set(modules)
    row, empty_row = csv.DictReader(Path("out.csv").read_text("utf-8").splitlines())
    probabilities = [float(row[f"probability_{name}"]) for name in saved_model.classes]
    assert probabilities == pytest.approx(saved_model.predict_proba(TEXTS[:1])[0], abs=1e-6)
    assert row["predicted_label"] == saved_model.classes[np.argmax(probabilities)]
    assert float(row["predicted_probability"]) == max(probabilities)
    assert list(empty_row.values()) == ["2", "", "", "", "", ""]


def test_memory_does_not_grow_with_the_file(saved_model, monkeypatch):
    from cdsc_bench.data.tabular import target_chunks

    read_small_chunks = functools.partial(target_chunks.read_target_chunks, max_rows=100)
    monkeypatch.setattr(target_chunks, "read_target_chunks", read_small_chunks)
    peak_bytes = []
    for repeat_count in (1, 5, 40):
        save_file("new.csv", format_delimited([[text] for text in TEXTS] * repeat_count, ["text"]))
        tracemalloc.start()
        label_counts = saved_model.predict_file("new.csv", "out.csv")
        peak_bytes.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert label_counts.total() == len(TEXTS) * repeat_count
    assert peak_bytes[2] < 1.5 * peak_bytes[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Pass either --model"),
        (["--model=."], "is not a saved model"),
        (["--model", SAVED_MODEL, "--seed=1"], "--seed can't be combined with --model"),
        (["--method=ila", "--source=new.csv", "--probabilities"], "requires --model"),
        (["--model", SAVED_MODEL, "--text-column=review"], "no column 'review'"),
        (["--model", SAVED_MODEL, "--probabilities"], "'probability_positive' already"),
    ],
)
def test_invalid_command_writes_nothing(arguments, message):
    save_file("new.csv", "text,probability_positive\ngood,1\n")
    assert message in invoke_predict("--target=new.csv", *arguments, status=2)
    assert not Path("out.csv").exists()


def test_corrupt_or_newer_model_is_rejected():
    directory = Path(shutil.copytree(SAVED_MODEL, "model"))
    [payload] = directory.glob("payload-*")
    payload.write_bytes(payload.read_bytes()[:-1])
    with pytest.raises(CorruptFileError, match="does not match its checksum"):
        cdsc_bench.load_model(directory)
    payload.unlink()
    with pytest.raises(CorruptFileError, match="is missing"):
        cdsc_bench.load_model(directory)
    save_file("model/model.json", "{")
    with pytest.raises(CorruptFileError, match=r"model\.json"):
        cdsc_bench.load_model(directory)
    save_file("model/model.json", '{"model_format": 99}')
    with pytest.raises(InputError, match="Upgrade cdsc-bench"):
        cdsc_bench.load_model(directory)


def test_plugin_with_a_state_is_saved_without_code():
    plugin = write_method(Path("length.py"), FIT_LENGTH, SCORE_LENGTH, STATE_METHODS)
    train(methods="length", plugins=[plugin])
    with pytest.raises(InputError, match="no plugin registers the method 'length'"):
        cdsc_bench.load_model("model")
    predictions = cdsc_bench.load_model("model", plugins=[plugin]).predict(["short", "long" * 999])
    assert [label for label, _ in predictions] == ["negative", "positive"]


def test_plugin_without_a_state_is_saved_as_code_that_needs_an_opt_in():
    plugin = write_method(Path("length.py"), FIT_LENGTH, SCORE_LENGTH)
    train(methods="length", plugins=[plugin])
    plugin.unlink()
    arguments = ["--model=model", "--target", save_file("new.csv", "text\nshort\n")]
    assert "--allow-code" in invoke_predict(*arguments, status=2)
    command = [sys.executable, "-m", "cdsc_bench", "predict", "--output=out.csv", *arguments]
    subprocess.run([*command, "--allow-code"], check=True)
    assert "short,negative" in Path("out.csv").read_text("utf-8")


def test_inherited_state_is_not_used_if_a_subclass_predicts_differently():
    class Inverted(NoAdaptation):
        name = "inverted"

        def predict_proba(self, documents):
            return super().predict_proba(documents)[:, ::-1]

    train(methods=Inverted)
    predictions = cdsc_bench.load_model("model", allow_code=True).predict(TEXTS)
    source = [row for row in REVIEWS if row.domain != "kitchen"]
    expected = cdsc_bench.predict(Inverted, source, TEXTS)
    assert [label for label, _ in predictions] == [label for label, _ in expected]


def test_method_that_depends_on_the_batch_is_rejected():
    predict = f"{FIT_LENGTH.replace('target', 'documents')}\n{SCORE_LENGTH}"
    plugin = write_method(Path("centered.py"), predict=predict)
    with pytest.raises(TrainingError, match="different probabilities in different batches"):
        train(methods="centered", plugins=[plugin])
    assert not Path("model").exists()
