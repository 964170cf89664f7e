"""Check a stored entry against the corpus that it claims to be scored on."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Sequence
from functools import cache, partial

from msgspec.structs import asdict

from cdsc_bench.contracts.metric import Metric
from cdsc_bench.data.benchmark import Benchmark
from cdsc_bench.data.corpus import LabelIndex
from cdsc_bench.data.protocol import Protocol
from cdsc_bench.data.suite import Task
from cdsc_bench.errors import InputError, VerificationError
from cdsc_bench.registry.discovery import Registry
from cdsc_bench.results.entry import Entry, find_prediction_error
from cdsc_bench.results.metrics import (
    METRIC_TOLERANCE,
    SCORING_VERSION,
    GroundTruth,
    compute_metric,
    is_same_value,
)
from cdsc_bench.results.serialization import encode_label_index
from cdsc_bench.results.workspace import Workspace

_ROUNDING_TOLERANCE = 1e-9
MAX_NAME_LENGTH = 100


def validate_entry(entry: Entry, benchmark: Benchmark) -> None:
    """Check an entry's protocol, completeness and scores.

    Args:
        entry: The entry to check.
        benchmark: The entry's benchmark, loaded on the local corpus.

    Raises:
        VerificationError: A check fails.
    """
    _validate_protocol(entry.protocol, benchmark.protocol)
    _validate_costs(entry)
    _validate_completeness(entry, benchmark.suite.tasks)
    _validate_scores(entry, benchmark)


def validate_probability_metrics(
    entry: Entry, benchmark: Benchmark, metrics: Sequence[Metric]
) -> None:
    """Check the stored values of `metrics` against the stored probabilities.

    Args:
        entry: An entry that `validate_entry` accepts.
        benchmark: The entry's benchmark, loaded on the local corpus.
        metrics: The metrics to check. Only the first seed must have probabilities for its values.

    Raises:
        VerificationError: A value differs by more than `METRIC_TOLERANCE`, or probabilities are
            missing or contradict the predicted classes.
        CorruptFileError: The probabilities can't be decoded.
    """
    get_truth = cache(partial(GroundTruth.from_task, benchmark.corpus.label_index, entry.protocol))
    for (task, seed), result in entry.cells().items():
        location = format_task_and_seed(task, seed)
        if (probabilities := result.unpack_probabilities()) is None:
            if result.metrics and not seed:
                raise VerificationError(f"{location} has metrics, but no probabilities")
            continue
        predicted = result.predictions.unpack()
        if (probabilities.argmax(axis=1) != predicted).any():
            raise VerificationError(f"the probabilities of {location} contradict its predictions")
        predictions = get_truth(task).build_predictions(predicted, probabilities)
        for metric in metrics:
            recomputed_score = compute_metric(metric, predictions)
            stored_score = result.metrics.get(metric.name, recomputed_score)
            if not is_same_value(stored_score, recomputed_score, METRIC_TOLERANCE):
                raise VerificationError(
                    f"the entry claims {metric.name} {stored_score} on {location}, "
                    f"but its probabilities score {recomputed_score}"
                )


def validate_external_name(name: str, benchmark: Benchmark, registry: Registry) -> None:
    """Check that an external entry called `name` can't be mistaken for another kind of row.

    Raises:
        InputError: `name` is malformed, or is that of a method or of a published result.
    """
    is_well_formed = name == name.strip() and name.isprintable() and "@" not in name
    if not (is_well_formed and 0 < len(name) <= MAX_NAME_LENGTH):
        raise InputError(
            f"The name {name[:MAX_NAME_LENGTH]!r} must have 1 to {MAX_NAME_LENGTH} printable "
            "characters, with no '@' and no space at either end."
        )
    if name.partition(":")[0] in registry.methods.get_names():
        raise InputError(f"The name {name!r} is that of an installed method. Choose another.")
    if any(name == result.name for result in benchmark.full_suite.published):
        raise InputError(f"The name {name!r} is that of a published result. Choose another.")


def validate_stored_label_index(workspace: Workspace, label_index: LabelIndex) -> None:
    """Check the copy of `label_index` in `workspace`, from which intervals are computed.

    Raises:
        VerificationError: The copy exists, and differs from `label_index`.
    """
    path = workspace.get_label_index_path(label_index.digest)
    valid_contents = (
        encode_label_index(version).strip() for version in _list_scoring_versions(label_index)
    )
    if path.exists() and path.read_bytes().strip() not in valid_contents:
        raise VerificationError(f"the label index {path} does not match the corpus")


def format_task_and_seed(task: Task, seed: int | None) -> str:
    """Return the name of `task`, followed by `seed` unless it is None."""
    return task.name if seed is None else f"{task.name} with seed {seed}"


def _list_scoring_versions(label_index: LabelIndex) -> list[LabelIndex]:
    """Return `label_index` as each scoring version defines it."""
    return [label_index, dataclasses.replace(label_index, text_group=None)]


def _validate_protocol(protocol: Protocol, local_protocol: Protocol) -> None:
    for name, expected in asdict(local_protocol).items():
        if (actual := getattr(protocol, name)) != expected:
            raise VerificationError(
                f"protocol.{name} is {actual!r}, but the local value is {expected!r}"
            )


def _validate_costs(entry: Entry) -> None:
    is_external = entry.configuration.external
    for fit in entry.fits:
        for name in "seconds", "peak_memory_mb", "device":
            if ((value := getattr(fit, name)) is None) != is_external:
                raise VerificationError(
                    f"a fit has {name} {value!r}, but configuration.external is {is_external}"
                )


def _validate_completeness(entry: Entry, tasks: Sequence[Task]) -> None:
    """Require one result per task for each of the seeds 0 to n - 1, to prevent cherry-picking."""
    fits = entry.filter_results(tasks).fits
    actual = Counter((result.task, fit.seed) for fit in fits for result in fit.results)
    actual_seeds = {seed for _, seed in actual}
    seeds: Sequence[int | None] = [None] if actual_seeds <= {None} else range(len(actual_seeds))
    expected = Counter((task, seed) for task in tasks for seed in seeds)
    if missing_keys := list(expected - actual):
        raise VerificationError(
            f"the entry has no result for {format_task_and_seed(*missing_keys[0])}"
        )
    if unexpected_keys := list(actual - expected):
        raise VerificationError(
            f"the entry has an extra result for {format_task_and_seed(*unexpected_keys[0])}"
        )


def _validate_scores(entry: Entry, benchmark: Benchmark) -> None:
    tasks = list(dict.fromkeys(task for task, _ in entry.cells()))
    benchmark.load(tasks)  # Validates the tasks that the suite does not list.
    truths = {}
    for label_index in _list_scoring_versions(benchmark.corpus.label_index):
        for task in tasks:
            task_truth = GroundTruth.from_task(label_index, benchmark.protocol, task)
            truths[task, task_truth.scoring_version] = task_truth
    if error := find_prediction_error(entry, tasks, lambda task: truths[task, SCORING_VERSION]):
        raise VerificationError(error)
    for (task, seed), result in entry.cells().items():
        location = format_task_and_seed(task, seed)
        if (truth := truths.get((task, result.scoring_version))) is None:
            raise VerificationError(
                f"{location} has the unknown scoring_version {result.scoring_version}"
            )
        for metric, recomputed_score in asdict(
            truth.compute_scores(result.predictions.unpack())
        ).items():
            stored_score = getattr(result.scores, metric)
            if not is_same_value(stored_score, recomputed_score, _ROUNDING_TOLERANCE):
                raise VerificationError(
                    f"the entry claims {metric} {stored_score} on {location}, "
                    f"but its predictions score {recomputed_score}"
                )
