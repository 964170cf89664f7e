"""The per-document predictions of entries, as a DataFrame for error analysis."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from cdsc_bench.data.benchmark import Benchmark
from cdsc_bench.data.document_ids import compute_document_ids
from cdsc_bench.errors import InputError
from cdsc_bench.numerics import Array, np
from cdsc_bench.results.entry import TaskResult
from cdsc_bench.results.metrics import GroundTruth
from cdsc_bench.results.summary import Summary

if TYPE_CHECKING:
    import pandas as pd


def build_prediction_frame(benchmark: Benchmark, summaries: Mapping[str, Summary]) -> pd.DataFrame:
    """Return one row per entry, task, seed and target document.

    Args:
        benchmark: The benchmark of the entries. Its corpus is loaded.
        summaries: The entries, by label.

    Returns:
        The frame that `Leaderboard.get_predictions` describes.

    Raises:
        InputError: `summaries` is empty, or the local corpus is not the one that they ran on.
    """
    import pandas as pd

    if not summaries:
        raise InputError(f"There is no measured entry on {benchmark.suite.name}.")
    label_index, protocol = benchmark.corpus.label_index, benchmark.protocol
    if label_index.digest != protocol.digest:
        raise InputError(
            f"The entries have the data digest {protocol.digest}, but the local corpus has "
            f"{label_index.digest}, so their texts are not available."
        )
    texts = np.array(benchmark.corpus.text_index.texts, dtype=object)
    target_domains = (domain for task in benchmark.suite.tasks for domain in task.target)
    document_ids = compute_document_ids(benchmark.corpus, target_domains)
    frames = []
    for label, summary in summaries.items():
        for task, results in summary.results.items():
            truth = GroundTruth.from_task(label_index, protocol, task)
            rows = protocol.get_target_rows(label_index, task)
            documents = {
                "id": document_ids[rows],
                "domain": np.array(label_index.domains, dtype=object)[label_index.domain[rows]],
                # References: a string column would copy each text for every entry, task and seed.
                "text": pd.Series(texts[truth.text_ids], dtype=object),
            }
            for seed in sorted(results, key=lambda seed: seed or 0):
                keys = {"entry": label, "task": task.name, "seed": seed}
                frames.append(pd.DataFrame(keys | documents | _get_columns(results[seed], truth)))
    return pd.concat(frames, ignore_index=True).astype({"seed": "Int64"})


def _get_columns(result: TaskResult, truth: GroundTruth) -> dict[str, Array]:
    classes, predicted = np.array(truth.classes, dtype=object), result.predictions.unpack()
    columns = {
        "label": classes[truth.labels],
        "predicted_label": classes[predicted],
        "is_correct": predicted == truth.labels,
        "is_in_source": truth.clean_weights == 0,
    }
    if (probabilities := result.unpack_probabilities()) is not None:
        columns["predicted_probability"] = probabilities[np.arange(len(predicted)), predicted]
        for name, column in zip(truth.classes, probabilities.T, strict=True):
            columns[f"probability_{name}"] = column
    return columns
