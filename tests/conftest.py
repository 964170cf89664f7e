"""Shared fixtures. Each test gets a temporary workspace.

The data directory is temporary too, and has symlinks to the corpora that this machine has.
"""

import os
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import pytest

import cdsc_bench
from cdsc_bench.system.worker_process import NO_TELEMETRY_ENV
from cdsc_bench.tracking.store_location import MLFLOW_QUIET_ENV, make_sqlite_uri

from support.helpers import CORPORA_DIRECTORY

os.environ.update(NO_TELEMETRY_ENV | MLFLOW_QUIET_ENV)
# A shell's background job ignores SIGINT, and the tests' subprocesses would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_finish():
    """Limit torch to one thread under xdist, whose workers already use every core."""
    if "PYTEST_XDIST_WORKER" in os.environ and (torch := sys.modules.get("torch")):
        torch.set_num_threads(1)


@pytest.fixture(scope="session", autouse=True)
def data_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("data")
    (directory / "corpora").mkdir()
    for corpus in CORPORA_DIRECTORY.glob("[!.]*/"):
        (directory / "corpora" / corpus.name).symlink_to(corpus)
    os.environ["CDSC_BENCH_DATA"] = str(directory)
    return directory


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.setenv("CDSC_BENCH_HOME", str(tmp_path / "workspace"))
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    monkeypatch.delenv("MLFLOW_EXPERIMENT_NAME", raising=False)
    monkeypatch.setattr(sys, "path", sys.path.copy())  # Loading a plugin file extends it.
    monkeypatch.chdir(tmp_path)
    return tmp_path / "workspace"


@pytest.fixture
def empty_data_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("CDSC_BENCH_DATA", str(tmp_path / "data"))
    return tmp_path / "data"


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    from support.tiny_models import save_tiny_model

    return save_tiny_model("bert", tmp_path_factory.mktemp("bert"))


@pytest.fixture(scope="module")
def source():
    return cdsc_bench.fetch_dataset("demo").get_labelled_documents(np.arange(21))


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    """MLflow takes seconds to create a database, so tests copy this one."""
    from mlflow import MlflowClient

    database = tmp_path_factory.mktemp("mlflow") / "mlflow.db"
    MlflowClient(make_sqlite_uri(database)).search_experiments()
    return database


@pytest.fixture
def store(workspace, empty_database):
    """A client of the workspace's embedded MLflow store."""
    from mlflow import MlflowClient

    (workspace / "mlflow").mkdir(parents=True)
    return MlflowClient(make_sqlite_uri(shutil.copy(empty_database, workspace / "mlflow")))


@pytest.fixture
def recorded_workspace(tmp_path):
    """Unpack a workspace of format 1, with its MLflow store, into the working directory.

    The archive also contains `reviews.csv` and the leaderboards `demo.json` and `reviews.json`.
    """
    archive = Path(__file__).with_name("fixtures") / "workspace-format-1.tar.xz"
    shutil.unpack_archive(archive, tmp_path, filter="data")
    return tmp_path / "workspace"
