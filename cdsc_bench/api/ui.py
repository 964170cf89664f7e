"""Serve MLflow's web interface for the workspace's store."""

from __future__ import annotations

import os
import socket
import subprocess
import sys
import time
import webbrowser
from contextlib import closing, suppress

import psutil

from cdsc_bench.errors import InputError, logger
from cdsc_bench.results.workspace import Workspace
from cdsc_bench.system.paths import StrPath
from cdsc_bench.system.progress import show_info_logs
from cdsc_bench.system.worker_process import NO_TELEMETRY_ENV
from cdsc_bench.tracking.artifacts import relocate_embedded_artifacts
from cdsc_bench.tracking.store_location import MLFLOW_QUIET_ENV, StoreLocation
from cdsc_bench.tracking.upload_queue import UploadQueue

HOST = "127.0.0.1"


def serve_ui(
    *, port: int | None = None, browser: bool = True, workspace: StrPath | None = None
) -> None:
    """Serve MLflow's interface on loopback until interrupted, after uploading queued entries.

    Args:
        port: The TCP port to listen on. By default, the operating system chooses a free port.
        browser: Whether to open the interface in a web browser.
        workspace: The workspace whose store is served, unless `MLFLOW_TRACKING_URI` is set.

    Raises:
        InputError: The store does not exist or can't be served, or `port` is in use.
    """
    location = StoreLocation.from_workspace(Workspace(workspace))
    if location.uri and location.uri.startswith(("http", "databricks")):
        logger.warning(f"MLFLOW_TRACKING_URI names a server with its own interface: {location}")
        return
    with closing(UploadQueue(Workspace(workspace))) as upload_queue:
        upload_queue.flush()
    if location.is_uninitialized:
        raise InputError(
            f"Nothing has been logged to {location} yet. Start with: cdsc-bench run --suite demo"
        )
    relocate_embedded_artifacts(location)
    if port is None:
        port = _find_free_port()
    elif _is_listening(port):
        raise InputError(f"Port {port} is in use. Choose another with --port.")
    environment = {
        **os.environ,
        **NO_TELEMETRY_ENV,
        **MLFLOW_QUIET_ENV,
        "MLFLOW_BACKEND_STORE_URI": location.tracking_uri,
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    location.directory.mkdir(parents=True, exist_ok=True)
    server = subprocess.Popen(
        [sys.executable, "-m", "mlflow", "server", f"--host={HOST}", f"--port={port}", "-w1"],
        env=environment,
        cwd=location.directory if location.is_database else None,  # A file store may be relative.
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    try:
        while server.poll() is None and not _is_listening(port):
            time.sleep(0.2)
        if server.poll() is None:
            with show_info_logs():
                logger.info(f"MLflow is at http://{HOST}:{port}. Press Ctrl-C to stop it.")
            if browser:
                webbrowser.open(f"http://{HOST}:{port}")
        if server.wait():
            raise InputError(
                f"MLflow could not serve {location}. Run `mlflow server` to see the error."
            )
    finally:
        with suppress(psutil.NoSuchProcess):
            for child in psutil.Process(server.pid).children(recursive=True):
                child.terminate()
        server.terminate()


def _find_free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return int(probe.getsockname()[1])


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
