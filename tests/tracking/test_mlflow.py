"""Uploading to and reading from real MLflow stores and servers."""

import re
import shutil
import signal
import socket
import sqlite3
import subprocess
import urllib.request
from contextlib import closing
from pathlib import Path

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cdsc_bench
from cdsc_bench.results.serialization import decode_entry
from cdsc_bench.results.workspace import Workspace
from cdsc_bench.tracking import writer
from cdsc_bench.tracking.client import Connection
from cdsc_bench.tracking.errors import RequestTimeoutError, StoreUnavailableError
from cdsc_bench.tracking.store_location import StoreLocation, make_sqlite_uri
from cdsc_bench.tracking.upload_queue import UploadQueue

from support.helpers import COMMAND, run_cli, run_in_process, wait_until, write_method
from support.servers import find_free_port, is_listening, start_mlflow_server, start_process_group
from support.simulated import simulate_entry

RUN_ARGUMENTS = ["run", "--suite=demo", "--method=no-adaptation"]


def get_runs_by_name(store):
    runs = store.search_runs([store.get_experiment_by_name("demo").experiment_id])
    return {run.info.run_name: run for run in runs}


def read_artifact_uris(database):
    with closing(sqlite3.connect(database)) as connection:
        return [uri for (uri,) in connection.execute("SELECT artifact_uri FROM runs")]


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def upload_entries(entries, workspace=None, experiment=None):
    workspace = Workspace(workspace)
    tasks = list(dict.fromkeys(task for task, _ in entries[0].cells()))
    with closing(UploadQueue(workspace, experiment)) as queue:
        queue.upload_entries({workspace.get_entry_path(entry): entry for entry in entries}, tasks)


def test_a_moved_or_copied_workspace_writes_only_inside_itself(recorded_workspace, tmp_path):
    moved_workspace = recorded_workspace.rename(tmp_path / "moved here")
    run_in_process(
        "demo", "ila", seeds=1, tasks="books:dvd", mlflow=True, workspace=moved_workspace
    )
    original_files = read_files(moved_workspace)
    copied_workspace = shutil.copytree(moved_workspace, tmp_path / "copy")
    run_in_process(
        "demo", "ila", seeds=1, tasks="dvd:books", mlflow=True, workspace=copied_workspace
    )

    assert read_files(moved_workspace) == original_files
    assert not recorded_workspace.exists()
    for workspace, expected_task_count in (moved_workspace, 1), (copied_workspace, 2):
        uris = read_artifact_uris(workspace / "mlflow" / "mlflow.db")
        assert len(uris) == 8  # The fixture has seven runs.
        files = [Path.from_uri(uri) / "entry.json" for uri in uris]
        assert all(file.is_relative_to(workspace) for file in files)
        entries = {entry.name: entry for entry in map(decode_entry, map(Path.read_bytes, files))}
        assert len(entries["ila"].cells()) == expected_task_count


def test_upload_records_of_format_1_are_read_and_rewritten_unchanged(recorded_workspace):
    queue_directory = recorded_workspace / "mlflow" / "outbox"
    original_files = read_files(queue_directory)
    with closing(UploadQueue(Workspace(recorded_workspace))) as queue:
        records = queue._read_records()
        assert len(records) == 7
        assert all(record.uploaded_digest and record.tasks for record in records)
        shutil.rmtree(queue_directory)
        for record in records:
            queue._save_record(record)
    assert read_files(queue_directory) == original_files


def test_a_shared_database_separates_the_runs_of_each_workspace(
    empty_database, tmp_path, monkeypatch
):
    from mlflow import MlflowClient

    (tmp_path / "team").mkdir()
    uri = make_sqlite_uri(shutil.copy(empty_database, tmp_path / "team"))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    client, original_workspace = MlflowClient(uri), tmp_path / "original"
    # An experiment that an earlier version created points into its creator's workspace.
    client.create_experiment("demo", (original_workspace / "mlflow" / "artifacts").as_uri())

    def log_seed(seed, workspace):
        entry = simulate_entry("custom", seeds=[seed], workspace=workspace)
        workspace = Workspace(workspace)
        location = StoreLocation.from_workspace(workspace)
        tasks = list(dict.fromkeys(task for task, _ in entry.cells()))
        writer.upload_entry(client, location, workspace, workspace.get_entry_path(entry), tasks)

    log_seed(0, original_workspace)
    log_seed(1, shutil.copytree(original_workspace, tmp_path / "copy"))
    log_seed(2, original_workspace.rename(tmp_path / "moved"))

    directories = list(map(Path.from_uri, read_artifact_uris(tmp_path / "team" / "mlflow.db")))
    assert all(directory.is_relative_to(tmp_path / "team") for directory in directories)
    entries = [decode_entry((directory / "entry.json").read_bytes()) for directory in directories]
    seeds = [sorted({fit.seed for fit in entry.fits}) for entry in entries]
    assert sorted(seeds) == [[0, 1], [0, 2]]
    assert not original_workspace.exists()


def test_a_rejected_entry_does_not_block_the_queue(store, caplog):
    first_entry = simulate_entry("first")
    upload_entries([first_entry])
    # MLflow rejects any later upload of this entry, as a parameter can't change.
    with (
        closing(
            sqlite3.connect(StoreLocation.from_workspace(Workspace()).database_path)
        ) as database,
        database,
    ):
        database.execute("UPDATE params SET value = 'edited' WHERE key = 'method'")
    upload_entries(
        [simulate_entry("first", seeds=[2]), simulate_entry("second"), simulate_entry("third")]
    )
    statuses = {name: run.info.status for name, run in get_runs_by_name(store).items()}
    assert (statuses["second"], statuses["third"]) == ("FINISHED", "FINISHED")
    (warning,) = caplog.messages
    assert Workspace().get_entry_path(first_entry).name in warning


def test_uploads_that_time_out_move_to_the_end_of_the_queue(monkeypatch):
    uploaded_files = []

    def fake_call(connection, function, location, workspace, file, *arguments):
        if file.name.startswith("slow"):
            raise RequestTimeoutError("timeout")
        uploaded_files.append(file)
        return []

    monkeypatch.setattr(Connection, "call", fake_call)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{find_free_port()}")
    slow_entries = [simulate_entry(f"slow-{index}") for index in range(3)]
    upload_entries(slow_entries)
    fast_entry = simulate_entry("fast")
    upload_entries([*slow_entries, fast_entry])
    assert uploaded_files == [Workspace().get_entry_path(fast_entry)]


@pytest.mark.slow
def test_a_new_database_is_created_without_a_timeout_and_holds_a_named_experiment(
    tmp_path, monkeypatch, caplog
):
    from mlflow import MlflowClient

    monkeypatch.setattr("cdsc_bench.tracking.client.REQUEST_TIMEOUT_SECONDS", 0.01)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///team/new.db")
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "/Shared/team's")
    Path("other.toml").write_text('dataset = "demo"\ntasks = ["books->dvd"]')
    run_in_process("demo", "no-adaptation", seeds=1, mlflow=True)
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "overridden")
    run_in_process("other.toml", "ila", seeds=1, mlflow=True, experiment="/Shared/team's")
    assert "Not logged" not in caplog.text
    experiments = MlflowClient(make_sqlite_uri(tmp_path / "team" / "new.db")).search_experiments()
    assert {experiment.name for experiment in experiments} == {"Default", "/Shared/team's"}
    ranking = cdsc_bench.leaderboard(
        "demo", places="mlflow", experiment="/Shared/team's", workspace=tmp_path / "other_workspace"
    )
    assert [row.name for row in ranking.entries] == ["no-adaptation"]
    assert len(list(tmp_path.glob("other_workspace/mlflow/downloads/*.json"))) == 1


def test_a_corrupt_database_makes_the_store_unavailable(workspace):
    location = StoreLocation.from_workspace(Workspace())
    location.directory.mkdir(parents=True)
    location.database_path.write_text("text" * 100)
    connection = Connection(location)
    with closing(connection), pytest.raises(StoreUnavailableError, match="not a database"):
        connection.call(repr)


def test_an_entry_updates_a_single_run(store, tmp_path):
    run_in_process("demo", ["mla:clusters=3"], tasks=["books:dvd"], seeds=1, mlflow=True)
    (partial_run,) = get_runs_by_name(store).values()
    assert "accuracy" not in partial_run.data.metrics

    outcome = run_in_process("demo", ["mla:clusters=3"], seeds=2, mlflow=True)
    (row,), run = outcome.leaderboard.entries, get_runs_by_name(store)["mla:clusters=3"]
    metrics, parameters = run.data.metrics, run.data.params
    assert (run.info.run_id, run.info.status) == (partial_run.info.run_id, "FINISHED")
    assert (metrics["accuracy"], metrics["seeds"]) == (row.accuracy, 2)
    assert metrics["accuracy/books to dvd"] == row.tasks["books->dvd"]["accuracy"]
    assert 0 < metrics["log/effective_sample_size/books to dvd"] < 400
    assert (parameters["method"], parameters["method.clusters"]) == ("mla", "3")
    assert run.data.tags["version.cdsc-bench"]
    artifact = Path(store.download_artifacts(run.info.run_id, "entry.json"))
    assert decode_entry(artifact.read_bytes()) == outcome.entries[0]
    assert [path.name for path in tmp_path.iterdir()] == ["workspace"]


@pytest.mark.slow
def test_a_workspace_path_may_contain_uri_characters(tmp_path):
    workspace = tmp_path / "my 100%25 bench?#"
    assert "Not logged" not in run_cli(*RUN_ARGUMENTS, "--workspace", workspace).stderr
    assert list(workspace.glob("mlflow/artifacts/*/artifacts/entry.json"))
    assert list(tmp_path.iterdir()) == [workspace]


@pytest.mark.slow
def test_a_deleted_experiment_is_reported_with_the_restore_command(store):
    store.delete_experiment(store.create_experiment("demo"))
    assert "mlflow experiments restore -x 1" in run_cli(*RUN_ARGUMENTS).stderr


def test_uploads_are_retried_after_a_server_outage_and_passwords_are_redacted(
    tmp_path, workspace, empty_database, monkeypatch
):
    from mlflow import MlflowClient

    (tmp_path / "server").mkdir()
    database, port = Path(shutil.copy(empty_database, tmp_path / "server")), find_free_port()
    fit_body = "open('started', 'w')\nwhile not os.path.exists('resume'): time.sleep(0.05)"
    command = [*COMMAND, "run", "--suite=demo", "--method=custom", "--seeds=1"]
    command += ["--plugin", write_method(tmp_path / "custom.py", fit_body)]
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://ada:hunter2@127.0.0.1:{port}")
    with start_mlflow_server(database, port):
        driver = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        wait_until((tmp_path / "started").exists)
    (tmp_path / "resume").touch()
    output = driver.communicate()[0].decode()
    assert driver.returncode == 0
    assert f"Not logged to MLflow at http://ada:***@127.0.0.1:{port}" in output

    with start_mlflow_server(database, port) as uri:
        retry_process = run_cli(*RUN_ARGUMENTS)
        uploaded_runs = get_runs_by_name(MlflowClient(uri))
        remote_ranking = cdsc_bench.leaderboard("demo", workspace=tmp_path / "other_workspace")
    assert {name: run.data.metrics["tasks"] for name, run in uploaded_runs.items()} == {
        "custom": 12,
        "no-adaptation": 12,
    }
    assert [(row.name, row.places, row.margin is None) for row in remote_ranking.entries] == [
        ("no-adaptation", ["mlflow"], False),
        ("custom", ["mlflow"], False),
    ]
    offline_process = run_cli("leaderboard", "--suite=demo")
    assert f"Skipping the MLflow store at http://ada:***@127.0.0.1:{port}" in offline_process.stderr
    assert "Naive Bayes" in offline_process.stdout
    assert (
        "hunter2"
        not in output + retry_process.stdout + retry_process.stderr + offline_process.stderr
    )
    for file in [database, *workspace.rglob("*.*"), *tmp_path.glob("other_workspace/**/*.*")]:
        assert b"hunter2" not in file.read_bytes()


def test_requests_to_an_unresponsive_server_time_out(monkeypatch, caplog):
    monkeypatch.setattr("cdsc_bench.tracking.client.REQUEST_TIMEOUT_SECONDS", 1)
    with socket.create_server(("127.0.0.1", 0)) as unresponsive_server:
        monkeypatch.setenv(
            "MLFLOW_TRACKING_URI", f"http://127.0.0.1:{unresponsive_server.getsockname()[1]}"
        )
        assert len(run_in_process("demo", ["no-adaptation", "ila"], mlflow=True).entries) == 2
        assert caplog.text.count("timed out after 1 s") == 1
        assert len(cdsc_bench.leaderboard("demo").entries) == 2
    assert caplog.text.count("timed out after 1 s") == 2


@pytest.mark.slow
def test_all_pages_of_runs_are_read_and_a_missing_artifact_is_reported(
    store, workspace, tmp_path, monkeypatch, caplog
):
    workspace = Workspace(workspace)
    entry = simulate_entry("method-0", tasks=["books:dvd"])
    location = StoreLocation.from_workspace(workspace)
    tasks = [task for task, _ in entry.cells()][:1]
    workspace.save_fragment(entry)
    writer.upload_entry(store, location, workspace, workspace.get_entry_path(entry), tasks)
    (run,) = get_runs_by_name(store).values()
    content = Path(store.download_artifacts(run.info.run_id, "entry.json")).read_text()
    # MLflow takes minutes to log this many runs, so its rows are copied instead.
    with closing(sqlite3.connect(location.database_path)) as database, database:
        for index in range(1, 1011):
            name, directory = f"method-{index}", tmp_path / "artifacts" / str(index)
            directory.mkdir(parents=True)
            if index < 1010:
                (directory / "entry.json").write_text(content.replace("method-0", name))
            database.execute(
                "INSERT INTO runs (run_uuid, name, artifact_uri, experiment_id, status, "
                "start_time, end_time, lifecycle_stage, source_type, user_id) "
                "VALUES (?, ?, ?, 1, 'FINISHED', 1, 2, 'active', 'UNKNOWN', '')",
                (name, name, directory.as_uri()),
            )
            for table in ("tags", "params"):
                database.execute(
                    f"INSERT INTO {table} (key, value, run_uuid) SELECT key, value, ? FROM {table} "
                    "WHERE run_uuid = ? AND key IN ('cdsc_bench_run', 'protocol.digest')",
                    (name, run.info.run_id),
                )
    monkeypatch.setenv("MLFLOW_TRACKING_URI", make_sqlite_uri(location.database_path))
    sources_by_name = {row.name: row.places for row in cdsc_bench.leaderboard("demo").entries}
    assert sources_by_name.pop("method-0") == ["workspace", "mlflow"]
    assert sources_by_name == {f"method-{index}": ["mlflow"] for index in range(1, 1010)}
    assert "Skipping the MLflow run 'method-1010'" in caplog.text


@given(st.text("xyzXYZ789%@/:#?!$", min_size=1).map("q{}q".format))
def test_passwords_with_reserved_characters_are_redacted(password):
    for uri in (f"postgresql://me:{password}@host/db", f"mssql://host/db?password={password}"):
        redacted_message = StoreLocation(Path(), uri).redact_credentials(
            f"Failed at {uri} with '{password}'"
        )
        assert not set("xyzXYZ789") & set(redacted_message.replace("postgresql", ""))


def test_telemetry_is_off_in_every_worker(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "false")
    fit_body = "assert os.environ['MLFLOW_DISABLE_TELEMETRY'] == 'true'"
    plugins = [write_method(tmp_path / "custom.py", fit_body)]
    outcome = cdsc_bench.run("demo", ["custom"], plugins=plugins, seeds=1, mlflow=False)
    assert (len(outcome.jobs), outcome.failures) == (12, [])


@pytest.mark.slow
def test_the_ui_serves_a_relative_uri_on_a_free_loopback_port_until_it_is_stopped(
    store, monkeypatch
):
    store.create_experiment("from-the-workspace")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///workspace/mlflow/mlflow.db")
    with start_process_group(
        [*COMMAND, "ui", "--no-browser"], stderr=subprocess.PIPE, text=True
    ) as ui:
        port = int(re.search(r"http://127.0.0.1:(\d+)", ui.stderr.readline())[1])
        url = f"http://127.0.0.1:{port}/api/2.0/mlflow/experiments/search?max_results=9"
        assert b"from-the-workspace" in urllib.request.urlopen(url).read()
        hosts = {
            connection.laddr.ip
            for child in psutil.Process(ui.pid).children(recursive=True)
            for connection in child.net_connections()
        }
        assert hosts == {"127.0.0.1"}
        ui.send_signal(signal.SIGINT)
        assert ui.wait(30) == 0
        wait_until(lambda: not is_listening(port))
