"""Fault isolation and recovery, with real processes that raise, crash, hang or are killed."""

import json
import os
import random
import resource
import signal
import subprocess
import time

import psutil
import pytest

import cdsc_bench
from cdsc_bench.results.workspace import Workspace
from cdsc_bench.tracking.client import Connection

from support.helpers import (
    COMMAND,
    get_predictions,
    run_cli,
    run_in_process,
    wait_until,
    write_method,
)
from support.servers import start_process_group

RUN_ARGUMENTS = ["run", "--suite=demo", "--task=books:dvd", "--no-mlflow"]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("raise ValueError('bad value')", "ValueError: bad value"),
        ("raise SystemExit(3)", "SystemExit: 3"),
        ("self.output = np.full((400, 2), np.nan)", "NaN or infinity for 400 of 400"),
        ("self.output = np.ones(400)", "the shape (400,). Return (400, 2)"),
        ("os.kill(os.getpid(), signal.SIGSEGV)", "terminated by SIGSEGV"),
        ("os.kill(os.getpid(), signal.SIGKILL)", "terminated by SIGKILL"),
        ("os._exit(0)", "exited with code 0"),
        ("time.sleep(600)", "exceeded --timeout 3"),
    ],
)
def test_a_failure_affects_only_its_job_and_is_not_cached(fault, message, tmp_path):
    fit = f"print('noise')\nself.output = np.full((400, 2), 0.5)\nif context.seed == 1: {fault}"
    plugin = write_method(tmp_path / "custom.py", fit, "return self.output")
    command = [*RUN_ARGUMENTS, "--method=custom", "--method=ila", "--plugin", plugin]
    timeout_options = ["--timeout=3"] if "sleep" in fault else []
    result = run_cli(*command, "--format=json", *timeout_options, status=1)
    assert "Failed: custom on books->dvd, seed 1\n" in result.stderr
    assert message in result.stderr
    seed_counts = {row["name"]: row["seeds"] for row in json.loads(result.stdout)["entries"]}
    assert seed_counts == {"custom": 2, "ila": 1}
    assert "1 jobs to run, 3 cached." in run_cli(*command, "--dry-run").stdout


def test_by_default_a_hanging_job_fails_and_a_slow_one_does_not(tmp_path, monkeypatch):
    # Locking a mutex twice deadlocks in native code; PyDLL keeps the GIL during the call.
    fit = """import ctypes, subprocess, sys, threading
busy = "import time\\nend = time.monotonic() + 2.5\\nwhile time.monotonic() < end: pass"
mutex = ctypes.create_string_buffer(64)
if context.seed == 0: subprocess.run([sys.executable, "-c", busy])
if context.seed == 1: threading.Event().wait()
if context.seed == 2: [ctypes.CDLL(None).pthread_mutex_lock(mutex) for _ in range(2)]
if context.seed == 3: [ctypes.PyDLL(None).pthread_mutex_lock(mutex) for _ in range(2)]
if context.seed == 4: exec(busy)"""
    plugin = write_method(tmp_path / "custom.py", fit)
    monkeypatch.setattr("cdsc_bench.execution.watchdog.IDLE_TIMEOUT_SECONDS", 1)
    outcome = cdsc_bench.run(
        "demo", ["custom"], tasks=["books:dvd"], plugins=[plugin], seeds=5, jobs=1, mlflow=False
    )
    reasons = {failure.job.seed: failure.reason for failure in outcome.failures}
    assert reasons.keys() == {1, 2, 3}
    for seed, statement in {1: "Event().wait()", 2: "ctypes.CDLL", 3: "ctypes.PyDLL"}.items():
        assert "was stopped as idle" in reasons[seed]
        assert statement in reasons[seed]
        assert "loky" not in reasons[seed]


def test_a_worker_that_retains_memory_is_restarted_without_a_warning(tmp_path):
    # loky measures a worker's memory at most once per second.
    fit = """context.log("pid", os.getpid())
if context.seed == 0:
    time.sleep(1.1)
    os.retained_array = np.ones(50_000_000)"""
    plugin = write_method(tmp_path / "custom.py", fit)
    result = run_cli(*RUN_ARGUMENTS, "--method=custom", "--plugin", plugin, "--jobs=1")
    (entry,) = Workspace().read_entries("demo")
    pids = {fit.seed: fit.log[0][1] for fit in entry.fits}
    assert pids[0] != pids[1] == pids[2]
    assert "Warning:" not in result.stderr


def test_an_error_shows_only_the_plugin_frames(tmp_path):
    plugin = write_method(tmp_path / "custom.py", "1 / 0")
    stderr = run_cli(*RUN_ARGUMENTS, "--method=custom", "--plugin", plugin, status=1).stderr
    assert f'File "{plugin}", line 12, in fit\n    1 / 0' in stderr
    assert "cdsc_bench" not in stderr
    assert "and 2 more with the same error" in stderr


def is_running(process):
    return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


@pytest.mark.parametrize("stop_signal", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_keeps_its_fits_and_leaves_no_process(
    stop_signal, tmp_path, workspace, store
):
    # A regular expression that backtracks holds the GIL.
    fit = """import re, subprocess
subprocess.Popen(["sleep", "600"])
if context.seed: open("blocked", "w"); re.match("(a+)+$", "a" * 99 + "b")"""
    plugin = write_method(tmp_path / "custom.py", fit)
    arguments = [argument for argument in RUN_ARGUMENTS if argument != "--no-mlflow"]
    command = [*COMMAND, *arguments, "--method=custom", "--plugin", plugin, "--jobs=1"]
    with start_process_group(command, stderr=subprocess.PIPE, text=True) as driver:
        wait_until(lambda: (tmp_path / "blocked").exists() and Workspace().read_entries("demo"))
        children = psutil.Process(driver.pid).children(recursive=True)
        if stop_signal == signal.SIGKILL:
            driver.kill()
        else:
            os.killpg(driver.pid, signal.SIGINT)
            stderr = driver.communicate(timeout=30)[1]
            assert driver.returncode == 130
            assert "repeat the command to resume" in stderr
            assert "Traceback" not in stderr
        wait_until(lambda: not any(map(is_running, children)), timeout=20)
    outcome = run_in_process("demo", "custom", tasks="books:dvd", plugins=[plugin], dry_run=True)
    assert [job.seed for job in outcome.jobs] == [1, 2]


def test_string_hashes_are_equal_in_all_workers(tmp_path):
    plugins = [write_method(tmp_path / "custom.py", "context.log('hash', hash('word'))")]
    first_run, second_run = (
        cdsc_bench.run("demo", ["custom"], plugins=plugins, seeds=1, mlflow=False, workspace=name)
        for name in "ab"
    )
    assert len({fit.log for run in (first_run, second_run) for fit in run.entries[0].fits}) == 1


def assert_logged_once(store, names):
    runs = store.search_runs([store.get_experiment_by_name("demo").experiment_id])
    assert sorted(run.info.run_name for run in runs) == sorted(names)
    assert {(run.info.status, run.data.tags["complete"]) for run in runs} == {("FINISHED", "true")}


@pytest.mark.slow
def test_a_run_that_is_killed_repeatedly_equals_an_uninterrupted_run(tmp_path, store):
    command = ["run", "--suite=demo", "--method=kliep", "--method=mla", "--seeds=2"]
    rng = random.Random(0)
    for _ in range(4):
        with start_process_group([*COMMAND, *command], stderr=subprocess.DEVNULL) as driver:
            time.sleep(rng.uniform(1, 5))
            driver.kill()
    run_cli(*command)
    uninterrupted_run = run_in_process(
        "demo", ["kliep", "mla"], seeds=2, workspace=tmp_path / "uninterrupted"
    )
    assert get_predictions(Workspace().read_entries("demo")) == get_predictions(
        uninterrupted_run.entries
    )
    assert_logged_once(store, ["kliep", "mla"])


@pytest.mark.slow
def test_a_slow_run_does_not_log_an_older_state_over_a_newer(store, monkeypatch):
    original_call = Connection.call

    def call_after_newer_run(*arguments):
        run_cli("run", "--suite=demo", "--method=no-adaptation")
        return original_call(*arguments)

    monkeypatch.setattr(Connection, "call", call_after_newer_run)
    run_in_process("demo", "no-adaptation", tasks="books:dvd", mlflow=True)
    assert_logged_once(store, ["no-adaptation"])


@pytest.mark.slow
def test_four_concurrent_runs_on_a_new_workspace_all_finish(workspace, empty_data_directory):
    from mlflow import MlflowClient

    command = [*COMMAND, "run", "--suite=demo", "--jobs=1", "--method=no-adaptation", "--seeds=1"]
    drivers = [
        subprocess.Popen([*command, f"--method={method}"], stderr=subprocess.PIPE, text=True)
        for method in ("ila", "ila", "puiw", "mla")
    ]
    for driver in drivers:
        stderr = driver.communicate()[1]
        assert (driver.returncode, "Not logged" in stderr) == (0, False), stderr
    store = MlflowClient(f"sqlite:///{workspace}/mlflow/mlflow.db")
    assert_logged_once(store, ["no-adaptation", "ila", "puiw", "mla"])


def test_a_full_disk_is_reported_and_corrupts_no_result():
    first_run = run_in_process("demo", ["puiw"], seeds=1)
    result = subprocess.run(
        [*COMMAND, "run", "--suite=demo", "--method=puiw", "--no-mlflow"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000)),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 2
    assert "File too large" in result.stderr
    assert "Traceback" not in result.stderr
    second_run = run_in_process("demo", ["puiw"])
    assert not second_run.jobs
    assert get_predictions(first_run.entries).items() < get_predictions(second_run.entries).items()


def test_an_unwritable_workspace_is_reported_with_its_path(tmp_path):
    (tmp_path / "file").touch()
    stderr = run_cli(*RUN_ARGUMENTS, "--workspace", tmp_path / "file" / "inside", status=2).stderr
    assert f"Can't use {tmp_path}/file/inside" in stderr


def test_each_device_runs_one_job_at_a_time_and_threads_are_divided(tmp_path):
    fit = """\
for name in ("DEVICE_INDEX", "OMP_NUM_THREADS"):
    context.log(name, float(os.environ[name]))
open(f"busy{os.environ['DEVICE_INDEX']}", "w")
while not (os.path.exists("busy0") and os.path.exists("busy1")): time.sleep(0.01)"""
    plugin = write_method(tmp_path / "custom.py", fit)
    plugin.write_text(f"""{plugin.read_text()}
from cdsc_bench import Backend

class DualDevice(Backend):
    name = "dual"
    priority = 99
    detect = classmethod(lambda cls: cls(devices=tuple({{"DEVICE_INDEX": gpu}} for gpu in "01")))
    device_name = lambda self: "device " + os.environ["DEVICE_INDEX"]

@hookimpl
def register_backends(register):
    register(DualDevice)
""")
    outcome = cdsc_bench.run(
        "demo", ["custom"], plugins=[plugin], seeds=1, timeout=60, mlflow=False
    )
    assert outcome.leaderboard.entries[0].device == "device 0, device 1"
    thread_counts = {fit.log[1][1] for fit in outcome.entries[0].fits}
    assert thread_counts == {max(len(psutil.Process().cpu_affinity()) // 2, 1)}
