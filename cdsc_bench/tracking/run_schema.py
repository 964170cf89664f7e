"""An entry as MLflow parameters, metrics and tags, named so that runs compare side by side."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from statistics import fmean

from msgspec.structs import asdict

from cdsc_bench.results.entry import Entry
from cdsc_bench.results.metric_scores import MetricScores
from cdsc_bench.results.summary import Summary

ENTRY_ARTIFACT = "entry.json"
LABEL_INDEX_ARTIFACT = "key.json"
RUN_ID_TAG = "cdsc_bench_run"
"""Its value is a digest of the workspace ID and the entry ID."""
WORKSPACE_TAG = "cdsc_bench_workspace"
"""Its value is the ID of the workspace that uploaded the run."""


def build_parameters(entry: Entry) -> dict[str, str]:
    """Return the values that are constant for `entry`, as MLflow parameters are immutable."""
    configuration, pretrained = entry.configuration, entry.configuration.pretrained
    values = {
        "method": configuration.method,
        **{f"method.{key}": value for key, value in configuration.parameters.items()},
        **{f"protocol.{key}": value for key, value in asdict(entry.protocol).items()},
        "uses_target": configuration.uses_target,
        "unranked": configuration.unranked,
        "pretrained": pretrained and f"{pretrained.model}@{pretrained.revision}",
        "backend": configuration.backend,
        "precision": configuration.precision,
        "code": configuration.code,
    }
    if configuration.external:
        del values["backend"], values["precision"]
        values["external"] = True
    return {_sanitize_key(key): str(value) for key, value in values.items()}


def build_metrics(
    summary: Summary, metric_scores: Iterable[MetricScores]
) -> list[tuple[str, float, int]]:
    """Return `(name, value, step)` tuples. Only a rankable entry has suite-level means."""
    values: dict[str, float | None] = {
        "seeds": summary.seed_count,
        "tasks": len(summary.tasks),
        "seconds": summary.seconds,
        "peak_memory_mb": summary.peak_memory_mb,
    }
    is_rankable = summary.complete and not summary.entry.configuration.unranked
    if is_rankable:
        values["accuracy_spread"] = summary.seed_std
    for scores in metric_scores:
        key = _sanitize_key(scores.metric.name)
        if is_rankable:
            values.setdefault(key, scores.value)
        if not scores.metric.task_metric:
            for task in summary.results:
                values[f"{key}/{_sanitize_key(task.name)}"] = scores.get_task_score(task)

    logged_values: dict[tuple[str, int], list[float]] = defaultdict(list)
    for fit in summary.entry.fits:
        first_task = fit.results[0].task
        uses_target = summary.entry.configuration.uses_target
        fit_name = first_task.name if uses_target else "+".join(first_task.source)
        if not fit.source_labels:  # A method that reads no source is fitted per target.
            fit_name = "+".join(first_task.target)
        for name, value, step in fit.log:
            logged_values[f"log/{_sanitize_key(name)}/{_sanitize_key(fit_name)}", step].append(
                value
            )
    return [
        *((name, value, 0) for name, value in values.items() if value is not None),
        *((name, fmean(samples), step) for (name, step), samples in logged_values.items()),
    ]


def build_tags(summary: Summary) -> dict[str, str]:
    """Return the values that can change when an entry gains fits."""
    return {
        "complete": str(summary.complete).lower(),
        "device": summary.device or "unknown",
        "cores": str(summary.cores or "unknown"),
        "seconds_is_lower_bound": str(summary.seconds_is_lower_bound).lower(),
        "source_labels": str(summary.source_labels),
        **{f"version.{_sanitize_key(name)}": version for name, version in summary.versions.items()},
    }


def _sanitize_key(name: str) -> str:
    """Restrict `name` to the characters that MLflow allows on every platform."""
    expanded_name = name.replace("->", " to ").replace("+", " and ")
    return re.sub(r"[^\w.\- ]|^\.+|^$", "_", expanded_name)[:100]
