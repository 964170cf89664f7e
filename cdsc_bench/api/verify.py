"""Verify stored entries against the local corpus."""

from __future__ import annotations

import os
import random
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from cdsc_bench.data.benchmark import Benchmark, SuiteLike, get_protocol_options
from cdsc_bench.data.protocol import Protocol
from cdsc_bench.data.tabular.data_file import DataFile
from cdsc_bench.errors import InputError, VerificationError
from cdsc_bench.evaluation.rules import TARGET_LABEL_RULES
from cdsc_bench.registry.discovery import Registry
from cdsc_bench.results.entry import Configuration, Entry
from cdsc_bench.results.metrics import get_stored_metrics
from cdsc_bench.results.migrations import migrate_code_digest
from cdsc_bench.results.serialization import decode_entry
from cdsc_bench.results.validation import (
    format_task_and_seed,
    validate_entry,
    validate_external_name,
    validate_probability_metrics,
    validate_stored_label_index,
)
from cdsc_bench.results.workspace import Workspace, list_entry_files, merge_entries
from cdsc_bench.system.formatting import format_count
from cdsc_bench.system.paths import StrPath

RERUN_CHECKED_FIELDS = ("method", "parameters", "uses_target", "pretrained", "baseline", "unranked")


@dataclass(frozen=True)
class VerificationResult:
    """The result of verifying one entry.

    Attributes:
        file: The entry's file.
        passed: Whether every check passed.
        reason: What was checked, or the first check that failed.
    """

    file: Path
    passed: bool
    reason: str

    def __str__(self) -> str:
        return f"{'ok' if self.passed else 'REFUSED'} {self.file}: {self.reason}."


def verify(
    path: StrPath,
    *,
    suite: SuiteLike | None = None,
    rerun: bool = False,
    tolerance: float = 0.5,
    plugins: Iterable[StrPath] = (),
) -> list[VerificationResult]:
    """Recompute the scores of stored entries from their predictions and the local corpus.

    An entry is verified together with its fragments, as the leaderboard reads it.

    Args:
        path: An entry file, or a directory that is searched recursively for entries.
        suite: The TOML file or `DataFile` of the entries whose suite is not registered.
        rerun: Whether to also repeat one random job of each entry that is not external.
        tolerance: The largest accepted accuracy difference of a rerun, in percentage points.
        plugins: Plugin files to load, in addition to the installed plugins.

    Returns:
        One result per entry, sorted by path. A failed check does not raise.

    Raises:
        InputError: `path` does not exist or contains no entries.
    """
    entry_paths, registry = _find_entry_paths(Path(path).expanduser()), Registry(plugins)

    @cache
    def load_benchmark(protocol: Protocol) -> Benchmark:
        reference = _resolve_suite(protocol.suite, suite, registry)
        return Benchmark.open(reference, registry, **get_protocol_options(protocol)).load()

    results = []
    for entry_path in entry_paths:
        try:
            entry = _read_entry_strictly(entry_path)
            benchmark = load_benchmark(entry.protocol)
            _verify_entry(entry, entry_path, benchmark)
            if entry.configuration.external:
                validate_external_name(entry.name, benchmark, registry)
            validate_probability_metrics(entry, benchmark, get_stored_metrics(registry))
            reason = _describe_checked_results(entry)
            if entry.configuration.external:
                reason += "; the entry is external, so it can't be rerun"
            elif rerun:
                reason += f"; {_rerun_job(entry, benchmark.reference, registry, tolerance)}"
            results.append(VerificationResult(entry_path, True, reason))
        except InputError as error:
            results.append(VerificationResult(entry_path, False, str(error).rstrip(".")))
    return results


def _describe_checked_results(entry: Entry) -> str:
    results = entry.cells().values()
    description = f"{format_count(len(results), 'result')} recomputed"
    if count := sum(bool(result.metrics) and not result.probabilities for result in results):
        description += f", except the probability metrics of {count:,} that store no probabilities"
    return description


def _find_entry_paths(root: Path) -> list[Path]:
    """Return the entry files under `root`, including those that exist only as fragments."""
    if not root.exists():
        raise InputError(f"The path {root} does not exist.")
    if root.is_file():
        paths = {root}
    else:
        # A workspace also has JSON files outside results/, which are not entries.
        paths = set(root.rglob("results/*/*.json"))
        paths |= {path.parent.with_suffix(".json") for path in root.rglob("results/*/*/*.json")}
        paths = paths or set(root.rglob("*.json"))
    if entry_paths := sorted(path for path in paths if path.parent.name != "keys"):
        return entry_paths
    raise InputError(f"There are no entries in {root}. `cdsc-bench submit` writes them.")


def _read_entry_strictly(entry_path: Path) -> Entry:
    """Merge an entry with its fragments, raising where `Workspace.load_entry` would skip a file."""
    entries = {}
    for path in filter(Path.is_file, list_entry_files(entry_path)):
        try:
            entries[path] = decode_entry(path.read_bytes())
        except InputError as error:
            prefix = "" if path == entry_path else f"fragment {path.name}: "
            raise VerificationError(f"{prefix}{error}") from None
    if not entries:
        raise VerificationError("the file does not exist")
    entry = merge_entries(list(entries.values()))
    for path, fragment in entries.items():
        if fragment.id != entry.id:
            raise VerificationError(f"fragment {path.name} has another protocol or configuration")
    return entry


def _resolve_suite(name: str, requested_suite: SuiteLike | None, registry: Registry) -> SuiteLike:
    """Return `requested_suite` if it is called `name` or no registered suite is."""
    if name not in registry.suites.get_names():
        if requested_suite is None:
            raise InputError(f"the suite {name!r} is not installed. Pass --suite or --data")
        return requested_suite
    if isinstance(requested_suite, DataFile):
        return requested_suite if requested_suite.name == name else name
    if isinstance(requested_suite, str | os.PathLike) and Path(requested_suite).stem == name:
        return requested_suite
    return name


def _verify_entry(entry: Entry, entry_path: Path, benchmark: Benchmark) -> None:
    rule = entry.name.rpartition("@")[2]
    if rule in TARGET_LABEL_RULES and entry.configuration.unranked != rule:
        raise VerificationError(
            f"the rule {rule!r} uses target labels, "
            f"but configuration.unranked is {entry.configuration.unranked!r}"
        )
    validate_entry(entry, benchmark)
    parents = entry_path.resolve().parents
    if len(parents) > 2:  # ROOT/results/SUITE/NAME-ID.json
        validate_stored_label_index(Workspace(parents[2]), benchmark.corpus.label_index)


def _rerun_job(entry: Entry, suite: SuiteLike, registry: Registry, tolerance: float) -> str:
    """Repeat one job of the first seed, and describe its difference from the stored result."""
    from cdsc_bench.api.run import run

    if (method := entry.configuration.method) not in registry.methods.get_names():
        raise InputError(f"the method {method!r} is not installed. Pass its file with --plugin")
    stored_results = entry.cells()
    # An unseeded choice, so that a submitter cannot predict which task is checked.
    task, seed = random.SystemRandom().choice([cell for cell in stored_results if not cell[1]])
    with tempfile.TemporaryDirectory() as temporary_directory:
        outcome = run(
            suite,
            [entry.name],
            tasks=[task.name],
            metrics=[metric] if (metric := entry.configuration.oracle_score) else [],
            seeds=1,
            mlflow=False,
            plugins=registry.files,
            workspace=temporary_directory,
            **get_protocol_options(entry.protocol),
        )
    if outcome.failures:
        raise VerificationError(f"the rerun of {task.name} failed: {outcome.failures[0].reason}")
    rerun_entry = outcome.entries[0]
    _validate_configuration(entry.configuration, rerun_entry.configuration)
    stored_result, (rerun_result,) = stored_results[task, seed], rerun_entry.cells().values()
    difference = 100 * abs(rerun_result.scores.accuracy - stored_result.scores.accuracy)
    agreement = (rerun_result.predictions.unpack() == stored_result.predictions.unpack()).mean()
    description = (
        f"the rerun of {format_task_and_seed(task, seed)} differs by {difference:.2f} points "
        f"(tolerance {tolerance:g}), with {agreement:.1%} equal predictions"
    )
    if difference <= tolerance:
        return description
    if rerun_entry.configuration.code != migrate_code_digest(entry.configuration.code):
        description += ", and the method's code has changed since the entry ran"
    raise VerificationError(description)


def _validate_configuration(expected: Configuration, actual: Configuration) -> None:
    # A parameter that was added after the entry was stored counts as its default.
    expected = replace(expected, parameters=actual.parameters | expected.parameters)
    for name in RERUN_CHECKED_FIELDS:
        expected_value, actual_value = getattr(expected, name), getattr(actual, name)
        if expected_value != actual_value:
            raise VerificationError(
                f"the entry claims {name} {expected_value}, but the rerun has {actual_value}"
            )
