"""The location of a workspace's MLflow store, and the redaction of its credentials."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, unquote

from cdsc_bench.errors import InputError
from cdsc_bench.results.workspace import Workspace
from cdsc_bench.system.hashing import compute_digest

MLFLOW_QUIET_ENV = {
    "MLFLOW_DISABLE_AGENT_HINT": "1",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}
DATABASE_URI_PATTERN = re.compile(r"(sqlite|postgresql|mysql|mssql)[+:]")
SECRET_PATTERNS = (r"://[^:/]*:(.+)@", r"://([^:/]+)@", r"(?i)(?:password|pwd|token)=([^&;]+)")


@dataclass(frozen=True)
class StoreLocation:
    """An MLflow store. `str()` gives its URI or path without credentials."""

    directory: Path
    """The workspace's directory for tracking data."""
    uri: str | None = field(repr=False)
    """`None` for the SQLite store that is embedded in `directory`."""
    experiment: str | None = None
    """The experiment of every suite, or `None` for one experiment per suite."""

    @classmethod
    def from_workspace(cls, workspace: Workspace, experiment: str | None = None) -> StoreLocation:
        """Read the environment. `experiment` takes precedence over `MLFLOW_EXPERIMENT_NAME`."""
        if experiment is not None and not (isinstance(experiment, str) and experiment.strip()):
            raise InputError(f"experiment must be a non-empty name, not {experiment!r}.")
        uri = os.environ.get("MLFLOW_TRACKING_URI") or None
        if uri and uri.startswith("sqlite"):
            uri = _resolve_sqlite_uri(uri)
        experiment = experiment or os.environ.get("MLFLOW_EXPERIMENT_NAME") or None
        return cls(workspace.root / "mlflow", uri, experiment)

    @property
    def tracking_uri(self) -> str:
        return self.uri or make_sqlite_uri(self.database_path)

    @property
    def store_id(self) -> str:
        """Identifies the store within the workspace, whatever the workspace's path."""
        return compute_digest(self.uri and str(self))

    @property
    def is_database(self) -> bool:
        """Whether clients open the database directly, so that no server stores artifacts."""
        return not self.uri or bool(DATABASE_URI_PATTERN.match(self.uri))

    @property
    def is_sqlite(self) -> bool:
        return not self.uri or self.uri.startswith("sqlite")

    @property
    def is_embedded(self) -> bool:
        return self.is_sqlite and self.database_path == self.directory / "mlflow.db"

    @property
    def is_uninitialized(self) -> bool:
        """Whether the store is an SQLite file that is missing or empty."""
        return self.is_sqlite and not (
            self.database_path.exists() and self.database_path.stat().st_size
        )

    @property
    def database_path(self) -> Path:
        """The store's file, if `is_sqlite`."""
        if self.uri and self.is_sqlite:
            from sqlalchemy import make_url

            return Path(make_url(self.uri).database or "")
        return self.directory / "mlflow.db"

    @property
    def artifact_directory(self) -> Path:
        """A sibling of the SQLite file, so that all clients share it, or else in `directory`."""
        return self.database_path.parent / "artifacts"

    @property
    def download_directory(self) -> Path:
        """The cache directory for entries and label indices that were read from the store."""
        return self.directory / "downloads"

    def __str__(self) -> str:
        return self.redact_credentials(self.uri) if self.uri else str(self.database_path)

    def redact_credentials(self, text: str) -> str:
        """Mask the URI's credentials in `text`, whether or not they are percent-encoded."""
        for pattern in SECRET_PATTERNS:
            for secret in re.findall(pattern, self.uri or ""):
                # A URI parser may split a password at a reserved character and print a fragment.
                variants = {secret, unquote(secret), quote(secret, safe="")}
                variants |= {fragment for fragment in re.split(r"[/@?#:]", secret) if fragment}
                for variant in sorted(variants, key=len, reverse=True):
                    text = re.sub(rf"(?<![^\W_]){re.escape(variant)}(?![^\W_])", "***", text)
        return text


def _resolve_sqlite_uri(uri: str) -> str:
    """Make a relative database path absolute, so that `uri` is valid in any working directory."""
    from sqlalchemy import make_url
    from sqlalchemy.exc import ArgumentError

    try:
        url = make_url(uri)
    except (ArgumentError, ValueError):
        url = None
    if url is None or url.database in (None, "", ":memory:"):
        raise InputError("MLFLOW_TRACKING_URI must name an SQLite file as sqlite:///PATH.")
    database = Path(str(url.database))
    if database.is_absolute():
        return uri
    return url.set(database=str(database.resolve())).render_as_string()


def make_sqlite_uri(database: Path) -> str:
    from sqlalchemy import URL

    return URL.create("sqlite", database=str(database)).render_as_string()
