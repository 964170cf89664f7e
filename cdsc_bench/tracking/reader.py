"""Read entries from MLflow. Each run is downloaded once, until it changes."""

from __future__ import annotations

import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from cdsc_bench.errors import InputError, logger
from cdsc_bench.results.entry import Entry
from cdsc_bench.results.serialization import decode_entry
from cdsc_bench.results.workspace import Workspace, drop_superseded
from cdsc_bench.system.file_io import write_atomic
from cdsc_bench.system.hashing import compute_digest
from cdsc_bench.tracking import run_schema
from cdsc_bench.tracking.client import Connection
from cdsc_bench.tracking.errors import RequestTimeoutError, StoreUnavailableError, TrackingError
from cdsc_bench.tracking.store_location import StoreLocation

if TYPE_CHECKING:
    from mlflow import MlflowClient

PAGE_SIZE = 250
"""Runs per request. Small enough for a slow server to respond within the timeout."""


@dataclass(frozen=True)
class _RunMetadata:
    id: str
    name: str
    suite: str
    workspace_id: str
    end_time: int
    corpus_digest: str
    artifact_uri: str


def read_entries(location: StoreLocation, suites: Sequence[str]) -> list[Entry]:
    """Return the store's entries for `suites`, or none, with a warning, if a request fails.

    The entries and their label indices are cached in `location.download_directory`.
    """
    entries_by_workspace: dict[str, list[Entry]] = defaultdict(list)
    with closing(Connection(location)) as connection:
        try:
            experiments = [location.experiment] if location.experiment else dict.fromkeys(suites)
            runs = [
                run
                for experiment in experiments
                for run in _list_runs(connection, experiment)
                if run.suite in suites
            ]
            for run in sorted(runs, key=lambda run: -run.end_time):
                try:
                    entries_by_workspace[run.workspace_id].append(
                        _load_entry(connection, location.download_directory, run)
                    )
                except (StoreUnavailableError, RequestTimeoutError):
                    raise
                except (TrackingError, InputError) as error:
                    reason = str(error).rstrip(".")
                    logger.warning(f"Skipping the MLflow run {run.name!r} ({run.id}): {reason}.")
        except TrackingError as error:
            logger.warning(f"Skipping the MLflow store at {location}: {error}")
            return []
    # An entry supersedes older versions from the same workspace only.
    return [
        entry for entries in entries_by_workspace.values() for entry in drop_superseded(entries)
    ]


def _list_runs(connection: Connection, experiment: str) -> Iterator[_RunMetadata]:
    page_token = None
    while True:
        runs, page_token = connection.call(_fetch_run_page, experiment, page_token)
        yield from runs
        if not page_token:
            return


def _load_entry(connection: Connection, directory: Path, run: _RunMetadata) -> Entry:
    file = directory / f"{compute_digest(run.id, run.end_time)}.json"
    artifacts = {
        run_schema.ENTRY_ARTIFACT: file,
        run_schema.LABEL_INDEX_ARTIFACT: Workspace(directory).get_label_index_path(
            run.corpus_digest
        ),
    }
    for name, path in artifacts.items():
        if not path.exists():
            connection.call(_download_artifact, run, name, path)
    return decode_entry(file.read_bytes())


def _fetch_run_page(
    client: MlflowClient, name: str, page_token: str | None
) -> tuple[list[_RunMetadata], str | None]:
    experiment = client.get_experiment_by_name(name)
    if experiment is None:
        return [], None
    page = client.search_runs(
        [experiment.experiment_id],
        "status = 'FINISHED'",
        max_results=PAGE_SIZE,
        page_token=page_token,
    )
    runs = [
        _RunMetadata(
            run.info.run_id,
            run.info.run_name,
            run.data.params.get("protocol.suite", name),
            run.data.tags.get(run_schema.WORKSPACE_TAG, run.info.run_id),
            run.info.end_time or 0,
            run.data.params.get("protocol.digest", ""),
            run.info.artifact_uri,
        )
        for run in page
        if run_schema.RUN_ID_TAG in run.data.tags
    ]
    return runs, page.token


def _download_artifact(client: MlflowClient, run: _RunMetadata, name: str, path: Path) -> None:
    from mlflow.artifacts import download_artifacts

    uri = f"{run.artifact_uri}/{name}"  # A lookup by run ID would cost another request.
    with tempfile.TemporaryDirectory() as directory:
        try:
            downloaded_path = download_artifacts(
                uri, dst_path=directory, tracking_uri=client.tracking_uri
            )
        except Exception as error:
            raise TrackingError(f"the artifact {name} can't be downloaded") from error
        write_atomic(path, Path(downloaded_path).read_bytes())
