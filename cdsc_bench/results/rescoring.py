"""Convert stored scores to one scoring version, so that they can be compared."""

from __future__ import annotations

from functools import lru_cache

from msgspec.structs import replace

from cdsc_bench.data.corpus import LabelIndex
from cdsc_bench.results.entry import Entry, TaskResult, find_prediction_error
from cdsc_bench.results.metrics import GroundTruth, get_scoring_version

_get_ground_truth = lru_cache(256)(GroundTruth.from_task)


def rescore_entry(entry: Entry, label_index: LabelIndex) -> Entry:
    """Recompute the scores whose scoring version differs from that of `label_index`.

    Args:
        entry: A stored entry, which is not modified.
        label_index: The labels of the entry's corpus.

    Returns:
        The rescored entry, or `entry` itself if it has no result of another version or its
        predictions do not match `label_index`.
    """
    version = get_scoring_version(label_index)
    results = [result for fit in entry.fits for result in fit.results]
    outdated_tasks = {result.task for result in results if result.scoring_version != version}
    if not outdated_tasks:
        return entry
    truths = {task: _get_ground_truth(label_index, entry.protocol, task) for task in outdated_tasks}
    if find_prediction_error(entry, truths, truths.__getitem__):
        return entry

    def rescore_result(result: TaskResult) -> TaskResult:
        if (truth := truths.get(result.task)) is None:
            return result
        scores = truth.compute_scores(result.predictions.unpack())
        return replace(result, scores=scores, scoring_version=version)

    fits = (replace(fit, results=tuple(map(rescore_result, fit.results))) for fit in entry.fits)
    return replace(entry, fits=tuple(fits))
