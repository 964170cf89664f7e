"""A real Ray cluster of two nodes, on loopback."""

import json
import os
import subprocess
import sys
from importlib.util import find_spec
from types import SimpleNamespace

import psutil
import pytest

from cdsc_bench.results.workspace import Workspace

from support.helpers import (
    COMMAND,
    REPOSITORY_ROOT,
    get_predictions,
    run_cli,
    run_in_process,
    wait_until,
    write_method,
)
from support.servers import find_free_port, start_process_group

pytestmark = pytest.mark.skipif(not find_spec("ray"), reason="needs the ray extra")
RUN_ARGUMENTS = ["run", "--suite=demo", "--no-mlflow"]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    directory = tmp_path_factory.mktemp("ray")
    # Without this file, the head node queries cloud metadata endpoints to detect its provider.
    (directory / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(directory))
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_AUTH_MODE", "token")
        patch.setenv("RAY_AUTH_TOKEN", os.urandom(16).hex())
        script = REPOSITORY_ROOT / "tests/support/ray_cluster.py"
        with start_process_group(
            [sys.executable, script], cwd=directory, stdin=subprocess.PIPE
        ) as nodes:
            wait_until((directory / "address").exists)
            yield SimpleNamespace(
                directory=directory, address=(directory / "address").read_text(), nodes=nodes
            )


def test_the_cluster_listens_on_loopback_only(cluster):
    hosts = {
        connection.laddr.ip
        for process in psutil.Process(cluster.nodes.pid).children(recursive=True)
        for connection in process.net_connections()
        if connection.status == psutil.CONN_LISTEN
    }
    assert hosts
    assert hosts <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}


@pytest.mark.slow
def test_a_run_recovers_from_a_lost_node_and_equals_a_local_run(cluster, tmp_path):
    (tmp_path / "plugins").mkdir()
    (tmp_path / "plugins" / "sibling.py").write_text("SHAPE = (400, 2)")
    fit = f"""\
if os.getenv("NODE") == "worker":
    open("{tmp_path}/started", "w")
    time.sleep(600)
while os.getenv("NODE") and not os.path.exists("{tmp_path}/started"): time.sleep(0.1)"""
    plugin = write_method(
        tmp_path / "plugins" / "custom.py",
        fit,
        "import sibling\nreturn np.random.dirichlet([1, 1], sibling.SHAPE[0])",
    )
    command = [
        *COMMAND,
        *RUN_ARGUMENTS,
        "--method=custom",
        "--method=mla",
        "--seeds=1",
        "--ray",
        cluster.address,
    ]
    with start_process_group([*command, "--plugin", plugin], stderr=subprocess.PIPE) as driver:
        wait_until((tmp_path / "started").exists)
        cluster.nodes.stdin.close()
        stderr = driver.communicate(timeout=180)[1]
        assert driver.returncode == 0, stderr

    entries = Workspace().read_entries("demo")
    local_run = run_in_process(
        "demo", ["custom", "mla"], seeds=1, plugins=[plugin], workspace="local"
    )
    assert [len(entry.fits) for entry in entries] == [12, 12]
    assert get_predictions(entries) == get_predictions(local_run.entries)
    assert list((cluster.directory / "head" / "cache").iterdir())


def test_a_crash_on_a_node_fails_only_its_job(cluster, tmp_path):
    plugin = write_method(tmp_path / "custom.py", "if context.seed == 1: os._exit(9)")
    command = [
        *RUN_ARGUMENTS,
        "--method=custom",
        "--task=books:dvd",
        "--plugin",
        plugin,
        "--format=json",
    ]
    result = run_cli(*command, "--ray", cluster.address, status=1)
    assert "exited with code 9" in result.stderr
    assert json.loads(result.stdout)["entries"][0]["seeds"] == 2


def test_resources_that_no_node_has_are_rejected(cluster):
    stderr = run_cli(*RUN_ARGUMENTS, "--backend=gpu", "--ray", cluster.address, status=2).stderr
    assert "No node of the Ray cluster has 1 GPU" in stderr


def test_an_unreachable_address_is_rejected():
    stderr = run_cli(*RUN_ARGUMENTS, f"--ray=127.0.0.1:{find_free_port()}", status=2).stderr
    assert "Can't reach a Ray cluster" in stderr
