"""Write an entry to MLflow as one run. Writing it again updates that run."""

from __future__ import annotations

import dataclasses
import tempfile
import uuid
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from cdsc_bench.data.corpus import LabelIndex
from cdsc_bench.data.suite import Task
from cdsc_bench.errors import InputError
from cdsc_bench.registry.discovery import Registry
from cdsc_bench.results.entry import Entry
from cdsc_bench.results.metric_scores import MetricScorer
from cdsc_bench.results.metrics import GroundTruth
from cdsc_bench.results.serialization import decode_label_index, encode_entry
from cdsc_bench.results.summary import Summary
from cdsc_bench.results.workspace import Workspace
from cdsc_bench.system.file_io import write_atomic
from cdsc_bench.system.hashing import compute_digest
from cdsc_bench.tracking import run_schema
from cdsc_bench.tracking.artifacts import redirect_run_artifacts
from cdsc_bench.tracking.client import acquire_store_lock
from cdsc_bench.tracking.errors import TrackingError
from cdsc_bench.tracking.store_location import StoreLocation

if TYPE_CHECKING:
    from mlflow import MlflowClient

MetricValues = dict[tuple[str, int], float]
"""By name and step."""


def upload_entry(
    client: MlflowClient,
    location: StoreLocation,
    workspace: Workspace,
    file: Path,
    tasks: Sequence[Task],
    experiment: str | None = None,
    plugin_files: tuple[Path, ...] = (),
) -> list[str]:
    """Create or update the MLflow run of the entry in `file`.

    The entry is read under the lock, so that a slower process can't overwrite a newer upload.
    The metrics are those of the installed plugins and of `plugin_files`.

    Returns:
        The error message of each metric that failed. The run has all the others.
    """
    errors: list[str] = []
    with acquire_store_lock(location):
        if (entry := workspace.load_entry(file)) and (summaries := _summarize_entry(entry, tasks)):
            label_index_json = workspace.get_label_index_path(entry.protocol.digest).read_bytes()
            experiment_id = _ensure_experiment(client, location, experiment or entry.protocol.suite)
            label_index = decode_label_index(label_index_json)
            metrics, errors = _compute_metrics(summaries, label_index, _load_registry(plugin_files))
            _write_run(
                client, location, experiment_id, entry, summaries[-1], metrics, label_index_json
            )
    return errors


_load_registry = cache(Registry)


def _compute_metrics(
    summaries: Sequence[Summary], label_index: LabelIndex, registry: Registry
) -> tuple[MetricValues, list[str]]:
    """Return the values of the run, and the error messages of the metrics that failed."""
    get_truth = cache(partial(GroundTruth.from_task, label_index, summaries[0].entry.protocol))
    values, errors = {}, []
    for summary in summaries:
        scores = []
        for name in registry.metrics.get_names():
            try:
                scores.append(
                    MetricScorer(registry.metrics[name](), get_truth).score_entry(summary)
                )
            except InputError as error:
                errors.append(str(error))
        for name, value, step in run_schema.build_metrics(summary, scores):
            values[name, step] = value
    return values, errors


def _summarize_entry(entry: Entry, suite_tasks: Sequence[Task]) -> list[Summary]:
    """Summarize the tasks outside the suite, which give no suite-level means, then the suite's."""
    other_tasks = list(dict.fromkeys(task for task, _ in entry.cells() if task not in suite_tasks))
    summaries = []
    if summary := Summary.from_entry(entry, other_tasks):
        summaries.append(dataclasses.replace(summary, complete=False))
    if summary := Summary.from_entry(entry, suite_tasks):
        summaries.append(summary)
    return summaries


def _write_run(
    client: MlflowClient,
    location: StoreLocation,
    experiment_id: str,
    entry: Entry,
    summary: Summary,
    metrics: MetricValues,
    label_index_json: bytes,
) -> None:
    from mlflow.entities import Metric, Param, RunTag

    # Runs are per workspace, so that a partial entry can't replace another user's complete one.
    workspace_id = _get_workspace_id(location)
    run_key = compute_digest(workspace_id, entry.id)
    existing_runs = client.search_runs(
        [experiment_id], f"tags.{run_schema.RUN_ID_TAG} = '{run_key}'", max_results=1
    )
    tags = {run_schema.RUN_ID_TAG: run_key, run_schema.WORKSPACE_TAG: workspace_id}
    if existing_runs:
        run = existing_runs[0]
    else:
        run = client.create_run(experiment_id, tags=tags, run_name=entry.name)
    redirect_run_artifacts(location, run.info)
    run_id = run.info.run_id
    client.update_run(run_id, status="RUNNING")
    timestamp_ms = int(max(fit.finished for fit in entry.fits).timestamp() * 1000)
    client.log_batch(
        run_id,
        [Metric(name, value, timestamp_ms, step) for (name, step), value in metrics.items()],
        [Param(name, value) for name, value in run_schema.build_parameters(entry).items()],
        [RunTag(name, value) for name, value in run_schema.build_tags(summary).items()],
    )
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, run_schema.ENTRY_ARTIFACT).write_bytes(encode_entry(entry))
        Path(directory, run_schema.LABEL_INDEX_ARTIFACT).write_bytes(label_index_json)
        client.log_artifacts(run_id, directory)
    client.set_terminated(run_id)


def _ensure_experiment(client: MlflowClient, location: StoreLocation, name: str) -> str:
    from mlflow import MlflowException

    experiment = client.get_experiment_by_name(name)
    if experiment is None:
        # Without a server, MLflow's default artifact root is in the working directory.
        artifact_uri = location.artifact_directory.as_uri() if location.is_database else None
        try:
            return str(client.create_experiment(name, artifact_uri))
        except MlflowException:  # Another workspace may have created it concurrently.
            if (experiment := client.get_experiment_by_name(name)) is None:
                raise
    if experiment.lifecycle_stage == "deleted":
        raise TrackingError(
            f"the experiment {name!r} was deleted. Restore it with "
            f"`mlflow experiments restore -x {experiment.experiment_id}`, "
            "or delete it permanently with `mlflow gc`."
        )
    return str(experiment.experiment_id)


def _get_workspace_id(location: StoreLocation) -> str:
    """Return the value of the tag that marks this workspace's runs.

    On a shared store it includes the directory's inode, which a rename keeps and a copy does not,
    so that a copy never updates the original's runs. An embedded store is copied with its runs.
    """
    file = location.directory / "id"
    if not file.exists():
        write_atomic(file, uuid.uuid4().hex.encode())
    if location.is_embedded:
        return file.read_text()
    return compute_digest(file.read_text(), location.directory.stat().st_ino)
