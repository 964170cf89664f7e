"""An entry's time does not depend on the state of the caches. The clock is simulated."""

import hashlib
import sys
import threading
from dataclasses import dataclass

import numpy as np
import pytest

import cdsc_bench
from cdsc_bench import Memo, Method, Vocabulary, fetch_dataset
from cdsc_bench.execution.resource_monitor import measure_resources
from cdsc_bench.features import ngrams
from cdsc_bench.features.costs import (
    CostAccumulator,
    Stopwatch,
    open_job_accumulator,
    sum_feature_costs,
)

from support.helpers import run_in_process, wait_until

FIT_SECONDS, TEXT_SECONDS, COUNT_SECONDS = 3, 0.5, 100


class SimulatedClock:
    seconds = 0.0

    def advance(self, seconds):
        SimulatedClock.seconds += seconds


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    stopwatch = Stopwatch(lambda: SimulatedClock.seconds)
    monkeypatch.setattr("cdsc_bench.features.costs._process_clock", stopwatch)
    return SimulatedClock()


def compute_lengths(texts):
    SimulatedClock().advance(TEXT_SECONDS * len(texts))
    return np.array([[len(text)] for text in texts])


@dataclass
class CacheUser(Method):
    name = "cache-user"
    variant: int = 0

    def fit(self, source, target, context):
        SimulatedClock().advance(FIT_SECONDS)
        Vocabulary.fit(source)
        Memo("Measuring", compute_lengths, Memo.shared_folder(Memo))(source.texts + target.texts)

    def predict_proba(self, documents):
        return np.full((len(documents), 2), 0.5)


def test_cold_warm_and_resumed_runs_report_the_same_time(clock, monkeypatch, empty_data_directory):
    count_ngrams = ngrams._count_ngrams
    monkeypatch.setattr(
        ngrams, "_count_ngrams", lambda *args: clock.advance(COUNT_SECONDS) or count_ngrams(*args)
    )
    run_in_process("demo", [CacheUser(0)], seeds=2)
    run_in_process("demo", [CacheUser(1)], seeds=1, tasks=["books:dvd"])
    run_in_process("demo", [CacheUser(1)], seeds=2)

    feature_seconds = COUNT_SECONDS + TEXT_SECONDS * len(fetch_dataset("demo").text_index.texts)
    cold_cache_row, warm_cache_row = cdsc_bench.leaderboard("demo", places=["workspace"]).entries
    for row in cold_cache_row, warm_cache_row:
        assert row.seconds == pytest.approx(24 * FIT_SECONDS + feature_seconds, rel=0.01)
        assert row.seconds_per_seed == pytest.approx(12 * FIT_SECONDS + feature_seconds, rel=0.01)
        assert row.seconds_is_lower_bound is False
        assert row.cores >= 1
    assert cold_cache_row.seconds == pytest.approx(warm_cache_row.seconds)


@pytest.mark.parametrize(
    ("ranges", "tolerance"),
    [
        ([(0, 5000)] * 3, 0),
        ([(0, 5000), (5000, 5100), (6000, 6003)], 0),
        ([(0, 30), (20, 50)], 0),
        ([(0, 6000), (3000, 9000)], 0.1),
        ([(0, 100), (0, 1000), (0, 6000)], 0.1),
    ],
)
def test_overlapping_uses_are_charged_for_their_union(ranges, tolerance):
    costs = []
    for bounds in ranges:
        accumulator = CostAccumulator()
        for index in range(*bounds):
            accumulator.item_seconds["cache"][hashlib.sha256(b"%d" % index).digest()] = 1
        costs += accumulator.build_feature_costs()
    expected = len({index for bounds in ranges for index in range(*bounds)})
    assert sum_feature_costs(costs) == pytest.approx(expected, rel=tolerance, abs=1e-6)


def test_a_cache_built_from_another_records_both_costs(tmp_path):
    inner_memo = Memo("Inner", compute_lengths, tmp_path / "inner")
    outer_memo = Memo(
        "Outer", lambda texts: inner_memo(texts) + compute_lengths(texts), tmp_path / "outer"
    )
    inner_memo(["a"])
    for _ in "cold", "warm":
        with open_job_accumulator(tmp_path / "job") as accumulator:
            outer_memo(["a", "b", "b"])
        assert accumulator.stopwatch.get_seconds() == 0
        assert accumulator.compute_total_seconds() == 4 * TEXT_SECONDS


def test_a_cache_in_the_checkpoint_directory_counts_as_exclusive_time(tmp_path):
    with measure_resources(tmp_path, None) as cost:
        Memo("Scoring", compute_lengths, tmp_path / "scores")(["a", "b"])
    assert (cost.seconds, cost.features) == (2 * TEXT_SECONDS, ())


def test_waiting_for_another_builder_is_not_counted(clock, tmp_path, monkeypatch):
    monkeypatch.setattr("filelock.FileLock.acquire", lambda *_, **__: clock.advance(50))
    with measure_resources(tmp_path / "job", None) as cost:
        Memo("Measuring", compute_lengths, tmp_path / "shared")(["a"])
    assert (cost.seconds, sum_feature_costs(cost.features)) == (0, TEXT_SECONDS)


def test_a_resumed_job_is_charged_for_the_features_of_its_earlier_attempt(tmp_path, monkeypatch):
    monkeypatch.setattr("cdsc_bench.execution.resource_monitor.SAVE_INTERVAL_SECONDS", 0)
    memo, checkpoints = Memo("Measuring", compute_lengths, tmp_path / "shared"), tmp_path / "job"
    with measure_resources(checkpoints, None):
        memo(["a", "b"])
        checkpoints.mkdir()
        wait_until((checkpoints / "cost.json").exists)
    with measure_resources(checkpoints, None) as cost:
        memo(["b", "c"])
    assert sum_feature_costs(cost.features) == 3 * TEXT_SECONDS


def test_a_resumed_job_keeps_the_peak_memory_of_its_earlier_attempt(tmp_path):
    (tmp_path / "cost.json").write_text('{"peak_memory_mb": 1e6}')
    with measure_resources(tmp_path, None) as cost:
        pass
    assert cost.peak_memory_mb == 1e6


def test_imports_are_not_counted(clock, tmp_path, monkeypatch):
    samples = threading.Semaphore(0)

    def simulate_slow_import():
        while samples.acquire(blocking=False):
            pass
        for _ in range(2):
            samples.acquire()
        clock.advance(50)

    (tmp_path / "slow_library.py").write_text("import sys\nsys.simulate_slow_import()")
    monkeypatch.setattr(sys, "simulate_slow_import", simulate_slow_import, raising=False)
    monkeypatch.syspath_prepend(tmp_path)
    with measure_resources(tmp_path / "job", samples.release) as cost:
        clock.advance(FIT_SECONDS)
        __import__("slow_library")
    assert cost.seconds == FIT_SECONDS


def test_unrecorded_feature_costs_are_shown_as_a_lower_bound():
    leaderboard = cdsc_bench.leaderboard("amazon20", places=["shipped"])
    rows = leaderboard.get_rows("measured")
    large_model_rows = [row for row in rows if "roberta-large" in (row.pretrained or "")]
    assert [row.seconds_is_lower_bound for row in large_model_rows] == [True, True]
    assert not any(row.seconds_is_lower_bound for row in rows if not row.pretrained)
    leaderboard = cdsc_bench.leaderboard("amazon20", entries=[large_model_rows[0].label])
    markers = {"table": "≥", "markdown": "≥", "latex": r"\geq", "html": "≥"}
    markers |= dict.fromkeys(["json", "csv"], "seconds_is_lower_bound")
    for output_format, marker in markers.items():
        assert marker in cdsc_bench.render(leaderboard, output_format), output_format
