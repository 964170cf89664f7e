"""Store study results in a workspace, as `studies/SUITE/NAME-DIGEST.json`, for the HTML page."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import msgspec

from cdsc_bench.data.protocol import Protocol
from cdsc_bench.errors import logger
from cdsc_bench.results.path_redaction import redact_paths
from cdsc_bench.results.workspace import Workspace
from cdsc_bench.studies.result import Study
from cdsc_bench.system.file_io import write_atomic
from cdsc_bench.system.hashing import compute_digest
from cdsc_bench.system.paths import slugify

FORMAT_VERSION = 2
FORMAT_1_RENAMED_KEYS = {
    "sheets": "tables",
    "facts": "subtitle",
    "x": "x_label",
    "y": "y_label",
    "log": "log_ticks",
    "ticks": "tick_labels",
    "keys": "key_column_count",
    "folds": "wrap_cells",
}
"""The keys of a study, panel or table in format 1, and their current names."""


def save_study(
    study: Study, workspace: Workspace, user_settings: object, default_metric: str
) -> None:
    """Store `study`, replacing any earlier result with the same name, protocol, metric and series.

    A study in the suite's `default_metric` has a file name that does not depend on the metric.
    The HTML page may be published, so the local paths in `user_settings` are redacted.
    """
    series_keys = [
        (panel.title, panel.x_label, [series.label for series in panel.series])
        for panel in study.panels
    ]
    if study.score != default_metric:
        series_keys.append((study.score, "", []))
    file_name = f"{study.name}-{compute_digest(study.protocol, series_keys)}.json"
    document = {"format": FORMAT_VERSION, **msgspec.structs.asdict(study)}
    path = _get_study_directory(workspace, study.protocol) / file_name
    write_atomic(path, redact_paths(document, user_settings).encode())


def load_studies(workspace: Workspace, protocol: Protocol) -> list[Study]:
    """Return the stored studies with the suite, suite version and data digest of `protocol`."""
    studies = []
    for path in sorted(_get_study_directory(workspace, protocol).glob("*.json")):
        try:
            study = _decode_study(path.read_bytes())
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            logger.warning(f"Skipping {path}, which can't be decoded ({error}). Rerun the study.")
            continue
        if _get_data_key(study.protocol) == _get_data_key(protocol):
            studies.append(study)
    return studies


def _get_study_directory(workspace: Workspace, protocol: Protocol) -> Path:
    return workspace.root / "studies" / slugify(protocol.suite)


def _get_data_key(protocol: Protocol) -> tuple[object, ...]:
    return protocol.suite, protocol.version, protocol.digest


def _decode_study(content: bytes) -> Study:
    document = msgspec.json.decode(content, type=dict[str, Any])
    version = document.get("format", 1)
    if version == 1:
        document = _migrate_format_1(document)
    elif version != FORMAT_VERSION:
        raise ValueError(f"format {version!r} is not supported")
    return msgspec.convert(document, Study)


def _migrate_format_1(document: dict[str, Any]) -> dict[str, Any]:
    study = _rename_keys(document)
    study["panels"] = [_rename_keys(panel) for panel in study["panels"]]
    study["tables"] = [_rename_keys(table) for table in study["tables"]]
    for table in study["tables"]:
        table["columns"] = [_migrate_column(*column) for column in table["columns"].items()]
    return study


def _rename_keys(values: dict[str, Any]) -> dict[str, Any]:
    return {FORMAT_1_RENAMED_KEYS.get(key, key): value for key, value in values.items()}


def _migrate_column(key: str, cells: list[str]) -> dict[str, Any]:
    """In format 1, an optional `<` or `>` before the heading encodes the alignment."""
    heading = key[1:] if key.startswith(("<", ">")) else key
    return {"heading": heading, "cells": cells, "align": "left" if key.startswith("<") else "right"}
