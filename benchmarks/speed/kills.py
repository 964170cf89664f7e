"""Send SIGKILL to `run` at 100 random times, resume it each time, and verify the workspace.

A run is killed and resumed until it completes. Its workspace is then verified and a new one is
created, so that the kills cover every phase: creating the MLflow store, jobs, saving and logging.
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from cdsc_bench.results.workspace import Workspace
from cdsc_bench.system.worker_process import NO_TELEMETRY_ENV
from cdsc_bench.tracking.store_location import MLFLOW_QUIET_ENV, make_sqlite_uri

os.environ.update(NO_TELEMETRY_ENV | MLFLOW_QUIET_ENV)
KILL_COUNT = 100


def start_run(workspace):
    command = [sys.executable, "-m", "cdsc_bench", "run", "--suite=demo", "--workspace", workspace]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def read_state(workspace):
    from mlflow import MlflowClient

    client = MlflowClient(make_sqlite_uri(workspace / "mlflow" / "mlflow.db"))
    runs = client.search_runs([client.get_experiment_by_name("demo").experiment_id])
    logged_runs = [
        (
            run.info.run_name,
            run.info.status,
            {key: value for key, value in run.data.metrics.items() if "accuracy" in key},
            sorted(artifact.path for artifact in client.list_artifacts(run.info.run_id)),
        )
        for run in sorted(runs, key=lambda run: run.info.run_name)
    ]
    return {
        entry.name: entry.cells() for entry in Workspace(workspace).read_entries("demo")
    }, logged_runs


with tempfile.TemporaryDirectory() as scratch_directory:
    start_time = time.perf_counter()
    assert start_run(Path(scratch_directory, "uninterrupted")).wait() == 0
    run_seconds, expected = (
        time.perf_counter() - start_time,
        read_state(Path(scratch_directory, "uninterrupted")),
    )
    rng, kill_count, workspace_count = random.Random(0), 0, 0
    while kill_count < KILL_COUNT:
        workspace, max_delay_seconds = Path(scratch_directory, str(workspace_count)), run_seconds
        while True:
            driver = start_run(workspace)
            try:
                assert (
                    driver.wait(
                        rng.uniform(0, max_delay_seconds) if kill_count < KILL_COUNT else None
                    )
                    == 0
                )
                break
            except subprocess.TimeoutExpired:
                driver.kill()
                driver.wait()
                kill_count, max_delay_seconds = kill_count + 1, run_seconds / 2
        assert read_state(workspace) == expected, f"differs after {kill_count} kills"
        workspace_count += 1
    print(f"{kill_count} kills in {workspace_count} workspaces: same results and MLflow runs")
