"""Correct the artifact URIs in a database store.

MLflow stores one absolute artifact URI per experiment, derives each run's URI from it, and has no
API that changes either. A URI inside a workspace is wrong after a move, and for other workspaces.
"""

from __future__ import annotations

import sqlite3
from contextlib import closing, suppress
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from cdsc_bench.tracking.store_location import StoreLocation

if TYPE_CHECKING:
    from mlflow.entities import RunInfo

EXPERIMENT_URI_PATTERN = "file:*/mlflow/artifacts"
RUN_URI_PATTERN = f"{EXPERIMENT_URI_PATTERN}/*/artifacts"
"""Glob patterns that match artifact URIs inside any workspace."""


def relocate_embedded_artifacts(location: StoreLocation) -> None:
    """Point the embedded store's artifact URIs at the workspace's current path."""
    if not location.is_embedded or location.is_uninitialized:
        return
    root_uri = location.artifact_directory.as_uri()
    # MLflow reports a corrupt or locked database when it opens it.
    with (
        suppress(sqlite3.Error),
        closing(sqlite3.connect(location.database_path)) as database,
        database,
    ):
        database.execute(
            "UPDATE experiments SET artifact_location = :root "
            "WHERE artifact_location GLOB :pattern AND artifact_location != :root",
            {"root": root_uri, "pattern": EXPERIMENT_URI_PATTERN},
        )
        database.execute(
            "UPDATE runs SET artifact_uri = :prefix || run_uuid || '/artifacts' "
            "WHERE artifact_uri GLOB :pattern AND instr(artifact_uri, :prefix) != 1",
            {"prefix": f"{root_uri}/", "pattern": RUN_URI_PATTERN},
        )


def redirect_run_artifacts(location: StoreLocation, run: RunInfo) -> None:
    """Point `run` at `location.artifact_directory`, unless a shared store has its own location."""
    import sqlalchemy

    if not location.is_database:
        return
    expected_uri = (location.artifact_directory / run.run_id / "artifacts").as_uri()
    is_managed = location.is_embedded or fnmatchcase(run.artifact_uri, RUN_URI_PATTERN)
    if run.artifact_uri == expected_uri or not is_managed:
        return
    engine = sqlalchemy.create_engine(location.tracking_uri, poolclass=sqlalchemy.NullPool)
    with engine.begin() as database:
        database.execute(
            sqlalchemy.text("UPDATE runs SET artifact_uri = :uri WHERE run_uuid = :run_id"),
            {"uri": expected_uri, "run_id": run.run_id},
        )
