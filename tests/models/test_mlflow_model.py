"""MLflow loads, registers and serves a saved model."""

import csv
import os
import sys
from pathlib import Path

import mlflow
import pandas as pd
import pytest
import requests

import cdsc_bench

from support.helpers import SAVED_MODEL, wait_until, write_method
from support.servers import find_free_port, is_listening, start_process_group
from support.tables import REVIEWS

TEXTS = [REVIEWS[0].text, REVIEWS[-1].text, "", "très bien, 日本"]


def train(**options):
    cdsc_bench.train(REVIEWS, "model", target_domain="dvd", debug=True, mlflow=False, **options)


def test_server_answers_as_predict_does():
    train(methods="no-adaptation")
    cdsc_bench.load_model("model").predict_file(TEXTS, "out.csv", all_probabilities=True)
    _, *expected = csv.reader(Path("out.csv").read_text("utf-8").splitlines())
    port = find_free_port()
    command = [sys.executable, "-m", "mlflow", "models", "serve", "--model-uri=model"]
    command += ["--env-manager=local", "--host=127.0.0.1", f"--port={port}"]
    # MLflow starts the `uvicorn` that is on the path.
    directories = [Path(sys.executable).parent, Path(mlflow.__file__).parents[4] / "bin"]
    path = os.pathsep.join([*map(str, directories), os.environ["PATH"]])
    with start_process_group(command, env={**os.environ, "PATH": path}) as server:
        wait_until(lambda: is_listening(port) or server.poll() is not None, timeout=300)
        body = {"dataframe_records": [{"text": text} for text in TEXTS]}
        response = requests.post(f"http://127.0.0.1:{port}/invocations", json=body, timeout=60)
    actual = [
        [text, *("" if value is None else str(value) for value in record.values())]
        for text, record in zip(TEXTS, response.json()["predictions"], strict=True)
    ]
    assert actual == expected


def test_model_of_format_1_can_be_logged_registered_and_loaded(store, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", store.tracking_uri)
    run_id = store.create_run(store.create_experiment("models")).info.run_id
    store.log_artifacts(run_id, SAVED_MODEL, "model")
    mlflow.register_model(f"runs:/{run_id}/model", "reviews")

    model = mlflow.pyfunc.load_model("models:/reviews/1")

    frame = model.predict(pd.DataFrame({"text": TEXTS}))
    assert model.metadata.get_input_schema().input_names() == ["text"]
    assert model.metadata.get_output_schema().input_names() == list(frame.columns)
    expected = cdsc_bench.load_model(SAVED_MODEL).predict(TEXTS)
    assert list(frame.iloc[:, :2].itertuples(index=False, name=None)) == expected


def test_mlflow_loads_code_only_with_the_opt_in(monkeypatch):
    plugin = write_method(Path("constant.py"), predict="return [[0, 1]] * len(documents)")
    train(methods="constant", plugins=[plugin])
    with pytest.raises(cdsc_bench.InputError, match="CDSC_BENCH_ALLOW_CODE=1"):
        mlflow.pyfunc.load_model("model")
    monkeypatch.setenv("CDSC_BENCH_ALLOW_CODE", "1")
    frame = mlflow.pyfunc.load_model("model").predict({"text": ["one", "two"]})
    assert list(frame["predicted_label"]) == ["positive"] * 2
