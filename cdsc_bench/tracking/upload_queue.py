"""A persistent queue of uploads to MLflow. A failed upload is retried by the next run."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from cdsc_bench.data.suite import Task
from cdsc_bench.errors import logger
from cdsc_bench.registry.discovery import Registry
from cdsc_bench.results.entry import Entry
from cdsc_bench.results.metrics import list_stored_metrics
from cdsc_bench.results.workspace import Workspace
from cdsc_bench.system.file_io import write_atomic
from cdsc_bench.system.hashing import compute_digest
from cdsc_bench.tracking import writer
from cdsc_bench.tracking.artifacts import relocate_embedded_artifacts
from cdsc_bench.tracking.client import Connection
from cdsc_bench.tracking.errors import RequestTimeoutError, StoreUnavailableError, TrackingError
from cdsc_bench.tracking.store_location import StoreLocation

MAX_TIMEOUT_COUNT = 3
"""After this many timed-out uploads, the rest of the queue is left to the next run."""


class _UploadRecord(Struct, omit_defaults=True):
    """The upload state of one entry in one experiment of one store."""

    file: str
    """The entry's path, relative to the workspace."""
    tasks: Sequence[Task]
    uploaded_digest: str | None = msgspec.field(default=None, name="sent")
    """Digest of the last uploaded entry, or `None` if an upload is pending."""
    experiment: str | None = None
    """`None` for the experiment that is named after the suite."""
    failure_count: int = 0
    """Failed attempts at the pending upload. Records with fewer are tried first."""

    @property
    def id(self) -> str:
        if self.experiment:
            return compute_digest(self.file, self.experiment)
        return compute_digest(self.file)


class UploadQueue:
    """The upload records of one workspace for its current store."""

    def __init__(
        self, workspace: Workspace, experiment: str | None = None, registry: Registry | None = None
    ) -> None:
        self._registry = registry or Registry()
        self._workspace = workspace
        self._location = location = StoreLocation.from_workspace(workspace, experiment)
        self._directory = location.directory / "outbox" / location.store_id
        self._connection = Connection(location)
        relocate_embedded_artifacts(location)
        if location.is_uninitialized:
            for record in self._read_records():
                self._save_record(replace(record, uploaded_digest=None))

    def mark_pending(self, files: Collection[Path], tasks: Sequence[Task]) -> None:
        """Queue entry `files` before their jobs run, and start the MLflow worker."""
        for file in files:
            self._save_record(self._create_record(file, tasks))
        if files:
            self._connection.start()

    def enqueue_entries(self, entries: Mapping[Path, Entry], tasks: Sequence[Task]) -> None:
        """Queue those of `entries` that the store lacks."""
        records = {record.id: record for record in self._read_records()}
        for file, entry in entries.items():
            record = self._create_record(file, tasks)
            previous_record = records.get(record.id, record)
            if previous_record.uploaded_digest != self._compute_upload_digest(entry, tasks):
                self._save_record(replace(record, failure_count=previous_record.failure_count))

    def upload_entries(self, entries: Mapping[Path, Entry], tasks: Sequence[Task]) -> None:
        """Queue those of `entries` that the store lacks, and upload the whole queue."""
        self.enqueue_entries(entries, tasks)
        self.flush(entries)

    def flush(self, current_files: Collection[Path] = ()) -> None:
        """Upload the whole queue. `current_files` are the entries of this run."""
        for reason, files in self._upload_pending(current_files).items():
            subject = f" ({', '.join(files)})" if files else ""
            logger.warning(
                f"Not logged to MLflow at {self._location}{subject}: {reason}\n"
                "The results are stored in the workspace, and the next run retries the upload."
            )

    def close(self) -> None:
        self._connection.close()

    def _upload_pending(self, current_files: Collection[Path]) -> dict[str, list[str]]:
        """Return each error message with the entry files that it is specific to."""
        failures: dict[str, list[str]] = {}
        timeout_count = 0
        for record in sorted(self._read_records(), key=lambda record: record.failure_count):
            if record.uploaded_digest is not None:
                continue
            try:
                self._upload_entry(record)
            except StoreUnavailableError as error:
                failures.setdefault(str(error), [])
                break
            except (TrackingError, OSError) as error:
                failures.setdefault(str(error), []).append(record.file)
                self._requeue_record(record, current_files)
                if isinstance(error, RequestTimeoutError):
                    timeout_count += 1
                if timeout_count == MAX_TIMEOUT_COUNT:
                    break
        return failures

    def _upload_entry(self, record: _UploadRecord) -> None:
        file = self._workspace.root / record.file
        if entry := self._workspace.load_entry(file):
            metric_errors = self._connection.call(
                writer.upload_entry,
                self._location,
                self._workspace,
                file,
                record.tasks,
                record.experiment,
                self._registry.list_metric_files(),
            )
            for message in dict.fromkeys(metric_errors):
                logger.warning(f"A metric of {entry.name!r} is not logged to MLflow. {message}")
            digest = self._compute_upload_digest(entry, record.tasks)
            self._save_record(replace(record, uploaded_digest=digest, failure_count=0))

    def _compute_upload_digest(self, entry: Entry, tasks: Sequence[Task]) -> str:
        """Include the metrics that are computed on upload, so that a new one is logged too."""
        stored_names = {metric.name for metric in list_stored_metrics(self._registry)}
        other_names = sorted(set(self._registry.metrics.get_names()) - stored_names)
        return compute_digest(entry, tasks, *other_names)

    def _requeue_record(self, record: _UploadRecord, current_files: Collection[Path]) -> None:
        """Count the failure, or drop `record` if this run gave its entry another experiment."""
        is_current = self._workspace.root / record.file in current_files
        if is_current and record.experiment != self._location.experiment:
            self._get_record_path(record).unlink(missing_ok=True)
        else:
            self._save_record(replace(record, failure_count=record.failure_count + 1))

    def _create_record(self, file: Path, tasks: Sequence[Task]) -> _UploadRecord:
        relative_path = file.relative_to(self._workspace.root).as_posix()
        return _UploadRecord(relative_path, tasks, experiment=self._location.experiment)

    def _get_record_path(self, record: _UploadRecord) -> Path:
        return self._directory / f"{record.id}.json"

    def _save_record(self, record: _UploadRecord) -> None:
        write_atomic(self._get_record_path(record), msgspec.json.encode(record))

    def _read_records(self) -> list[_UploadRecord]:
        records = []
        for file in sorted(self._directory.glob("*.json")):
            try:
                records.append(msgspec.json.decode(file.read_bytes(), type=_UploadRecord))
            except (FileNotFoundError, ValueError):  # The entry's next run recreates it.
                file.unlink(missing_ok=True)
        return records
