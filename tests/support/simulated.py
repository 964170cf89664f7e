"""Entries with random predictions, for tests of the code that consumes entries."""

import zlib
from datetime import UTC, datetime

import numpy as np

from cdsc_bench.data.benchmark import Benchmark
from cdsc_bench.registry.discovery import Registry
from cdsc_bench.results.entry import Configuration, Entry, FitRecord, TaskResult
from cdsc_bench.results.metrics import GroundTruth
from cdsc_bench.results.workspace import Workspace

SPECIAL_CHARACTER_NAMES = [
    "</script><script>window.hacked=1</script>",
    "<script>",
    "=1+1",
    "[bold]",
    "a|b",
    "50%_&",
    r"*\input{x}$#~^",
]


def build_entry(protocol, label_index, name, predictions, **configuration):
    """Return an entry with `predictions`, which maps `(task, seed)` to class indices."""
    truths = {
        task: GroundTruth.from_task(label_index, protocol, task)
        for task in {task for task, _ in predictions}
    }
    finish_time = datetime(2020, 1, 1, tzinfo=UTC)
    results = {
        (task, seed): TaskResult.from_predictions(task, truths[task], predicted)
        for (task, seed), predicted in predictions.items()
    }
    fits = [
        FitRecord(seed, 10, (result,), 0.5, 99.0, "test-device", {}, finish_time)
        for (_, seed), result in results.items()
    ]
    defaults = {"parameters": {}, "code": "c0de", "uses_target": False}
    settings = {"backend": "cpu", "precision": "float64", **defaults, **configuration}
    return Entry(protocol, Configuration(name, name, **settings), tuple(fits))


def simulate_entry(
    name,
    accuracy=0.8,
    *,
    suite="demo",
    seeds=(0, 1),
    tasks=(),
    seed_key=None,
    workspace=None,
    **configuration,
):
    """Save an entry with the expected `accuracy`. `seed_key`, or else `name`, seeds its errors."""
    benchmark = Benchmark.open(suite, Registry()).load()
    protocol, label_index = benchmark.protocol, benchmark.corpus.label_index
    rng = np.random.default_rng(zlib.crc32((seed_key or name).encode()))
    predictions = {}
    for seed in seeds:
        for task in benchmark.suite.select_tasks(tasks):
            labels = GroundTruth.from_task(label_index, protocol, task).labels
            predictions[task, seed] = labels ^ (rng.random(len(labels)) > accuracy)
    entry = build_entry(protocol, label_index, name, predictions, **configuration)
    destination = Workspace(workspace)
    destination.save_label_index(label_index)
    destination.save_fragment(entry)
    return destination.merge_fragments(destination.get_entry_path(entry))
