"""Calls to MLflow, made in a worker process.

A separate process lets MLflow's slow import overlap with the jobs, can be killed when a request
hangs, and keeps MLflow's output, which can contain passwords, off the terminal.
"""

from __future__ import annotations

import gc
import os
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import BrokenExecutor
from contextlib import AbstractContextManager, suppress
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cdsc_bench.system.file_io import acquire_file_lock, write_atomic
from cdsc_bench.system.worker_process import WorkerProcess
from cdsc_bench.tracking.errors import RequestTimeoutError, StoreUnavailableError, TrackingError
from cdsc_bench.tracking.store_location import MLFLOW_QUIET_ENV, StoreLocation, make_sqlite_uri

if TYPE_CHECKING:
    from mlflow import MlflowClient

REQUEST_TIMEOUT_SECONDS = 10
"""The time limit of one call to a remote store."""
UNUSED_LIBRARIES = ("pandas", "pyarrow", "scipy", "pytest")
"""Optional for MLflow's tracking client. It must import without them, as mlflow-skinny does."""


class Connection:
    """A worker process that holds an MLflow client for one store."""

    def __init__(self, location: StoreLocation) -> None:
        self._location = location
        self._worker: WorkerProcess | None = None
        self._is_healthy = False

    def start(self) -> WorkerProcess:
        if self._worker is None:
            environment = {**MLFLOW_QUIET_ENV, "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1"}
            self._worker = WorkerProcess(environment, partial(_initialize_worker, self._location))
        return self._worker

    def call[T](self, function: Callable[..., T], *arguments: Any) -> T:
        """Return `function(client, *arguments)`.

        A health check precedes the first call and each call after a failure. It distinguishes a
        store that is down from one that rejects a single request.

        Raises:
            StoreUnavailableError: The health check failed.
            TrackingError: The call failed.
        """
        if not self._is_healthy:
            self._check_health()
        self._is_healthy = False
        result: T = self._run_in_worker(_call_with_client, function, arguments)
        self._is_healthy = True
        return result

    def close(self) -> None:
        if self._worker:
            self._worker.kill()
            self._worker = None

    def _check_health(self) -> None:
        try:
            self._run_in_worker(_ping_store)
            # A new client creates or migrates the schema, and an interruption corrupts it.
            if self._location.is_database:
                self._run_in_worker(_open_database, has_timeout=False)
        except TrackingError as error:
            raise StoreUnavailableError(str(error)) from None

    def _run_in_worker(
        self, function: Callable[..., Any], *arguments: Any, has_timeout: bool = True
    ) -> Any:
        worker = self.start()
        timeout = REQUEST_TIMEOUT_SECONDS if has_timeout and not self._location.is_sqlite else None
        try:
            worker.ready.result()
            future = worker.submit(_call_with_redaction, function, self._location, arguments)
            return future.result(timeout)
        except TimeoutError:
            self.close()
            raise RequestTimeoutError(f"the request timed out after {timeout} s.") from None
        except BrokenExecutor:
            self.close()
            raise TrackingError("the MLflow worker process exited unexpectedly.") from None


def acquire_store_lock(location: StoreLocation) -> AbstractContextManager[None]:
    """Serialize this workspace's writes to the store."""
    return acquire_file_lock(location.directory / f"{location.store_id}.lock")


def _call_with_redaction(
    function: Callable[..., Any], location: StoreLocation, arguments: tuple[Any, ...]
) -> Any:
    """Return `function(address, *arguments)`, or raise a `TrackingError` without credentials."""
    try:
        return function(location, *arguments)
    except Exception as error:
        if _is_connection_error(error):
            raise TrackingError("the connection failed.") from None
        raise TrackingError(
            location.redact_credentials(str(error)).partition("\n")[0][:300]
        ) from None


def _is_connection_error(error: BaseException | None) -> bool:
    """Inspect the whole exception chain, as MLflow wraps every error in `MlflowException`."""
    import requests

    while error is not None:
        if isinstance(error, ConnectionError | requests.ConnectionError):
            return True
        error = error.__cause__ or error.__context__
    return False


def _call_with_client(
    location: StoreLocation, function: Callable[..., Any], arguments: tuple[Any, ...]
) -> Any:
    return function(_get_client(location), *arguments)


def _ping_store(location: StoreLocation) -> None:
    """Make one request that does not create or migrate a schema."""
    import sqlalchemy

    if not location.is_database:
        _get_client(location).search_experiments(max_results=1)
    elif not location.is_sqlite:
        engine = sqlalchemy.create_engine(location.tracking_uri, poolclass=sqlalchemy.NullPool)
        engine.connect().close()


def _open_database(location: StoreLocation) -> None:
    _get_client(location).search_experiments(max_results=1)


def _initialize_worker(location: StoreLocation) -> None:
    """Discard this process's output, import MLflow and open an SQLite store."""
    null_descriptor = os.open(os.devnull, os.O_WRONLY)
    os.dup2(null_descriptor, 1)
    os.dup2(null_descriptor, 2)
    gc.disable()  # Collections take a sixth of the import and free nothing.
    _import_mlflow()
    if location.is_sqlite:
        with suppress(Exception):  # The health check repeats the call and reports the error.
            _get_client(location)
    gc.freeze()
    gc.enable()


def _import_mlflow() -> None:
    """Import MLflow without the libraries that it loads if present, which takes a third less."""
    hidden_modules = dict.fromkeys(set(UNUSED_LIBRARIES) - sys.modules.keys())
    sys.modules.update(hidden_modules)  # type: ignore[arg-type]
    try:
        import mlflow  # noqa: F401
    finally:
        for name in hidden_modules:
            del sys.modules[name]


@cache
def _get_client(location: StoreLocation) -> MlflowClient:
    from mlflow import MlflowClient

    if location.is_uninitialized:
        _create_database(location)
    return MlflowClient(location.tracking_uri)


def _create_database(location: StoreLocation) -> None:
    """Create the SQLite file atomically: MLflow can't recover a partly created schema."""
    from mlflow import MlflowClient

    database = location.database_path
    with acquire_file_lock(database.with_name(f".{database.name}.lock")):
        if location.is_uninitialized:
            with tempfile.TemporaryDirectory(dir=database.parent) as directory:
                temporary_path = Path(directory, database.name)
                MlflowClient(make_sqlite_uri(temporary_path)).search_experiments()
                write_atomic(database, temporary_path.read_bytes())
