"""Build and store the entry of predictions that were made outside the harness."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from msgspec.structs import replace

from cdsc_bench.contracts.method import Pretrained
from cdsc_bench.contracts.metric import Metric
from cdsc_bench.data.benchmark import Benchmark
from cdsc_bench.errors import logger
from cdsc_bench.results.entry import Configuration, Entry, FitRecord, TaskResult
from cdsc_bench.results.prediction_table import Cell, CellPredictions
from cdsc_bench.results.workspace import Workspace
from cdsc_bench.system.hashing import compute_digest


def build_external_entry(
    name: str,
    benchmark: Benchmark,
    predictions_by_cell: Mapping[Cell, CellPredictions],
    metrics: Sequence[Metric],
    uses_target: bool | None,
    pretrained: Pretrained | None,
) -> Entry:
    """Score `predictions_by_cell`. The entry's `code` is a digest of its results."""
    fits = tuple(
        _build_fit(benchmark, cell, predictions, metrics)
        for cell, predictions in predictions_by_cell.items()
    )
    configuration = Configuration(
        name=name,
        method=name,
        parameters={},
        code=compute_digest([(fit.seed, fit.results) for fit in fits]),
        backend="",
        precision="",
        uses_target=uses_target,
        pretrained=pretrained,
        external=True,
    )
    return Entry(benchmark.protocol, configuration, fits)


def save_external_entry(entry: Entry, workspace: Workspace) -> Entry:
    """Add `entry` to the latest entry of its name, or supersede that one if they conflict.

    Returns:
        The stored entry.
    """
    stored_entries = workspace.read_entries(entry.protocol.suite, entry.name)
    if latest_entry := next(
        (item for item in stored_entries if item.protocol == entry.protocol), None
    ):
        if _can_extend(latest_entry, entry):
            entry = replace(entry, configuration=latest_entry.configuration)
        elif latest_entry.is_superseded_by(entry):
            logger.warning(f"These predictions supersede the earlier entry {entry.name!r}.")
    workspace.save_fragment(entry)
    return workspace.merge_fragments(workspace.get_entry_path(entry)) or entry


def _build_fit(
    benchmark: Benchmark, cell: Cell, predictions: CellPredictions, metrics: Sequence[Metric]
) -> FitRecord:
    (task, seed), (truth, predicted, probabilities) = cell, predictions
    if probabilities is None:
        result = TaskResult.from_predictions(task, truth, predicted)
    else:
        result = TaskResult.from_probabilities(task, truth, probabilities, metrics)
    source_rows = benchmark.protocol.get_source_rows(benchmark.corpus.label_index, task, seed or 0)
    return FitRecord(
        seed=seed,
        source_labels=len(source_rows),
        results=(result,),
        seconds=None,
        peak_memory_mb=None,
        device=None,
        versions={},
        finished=datetime.now(UTC),
    )


def _can_extend(stored_entry: Entry, entry: Entry) -> bool:
    """Return whether the configurations match, and the results of shared cells are equal."""
    stored_results, results = stored_entry.cells(), entry.cells()
    return (
        replace(stored_entry.configuration, code=entry.configuration.code) == entry.configuration
        and len({fit.seed is None for fit in stored_entry.fits + entry.fits}) == 1
        and all(stored_results.get(cell, result) == result for cell, result in results.items())
    )
