"""The countdown of a progress bar, on simulated worker pools."""

import heapq
import random

import pytest

from cdsc_bench.execution.progress_bars import Countdown


def simulate_pool(job_count, worker_count, startup_seconds):
    rng = random.Random(0)
    idle_times = [startup_seconds] * worker_count
    completions = []
    for _ in range(job_count):
        job_seconds = rng.uniform(55, 65)
        end_time = idle_times[0] + job_seconds
        heapq.heapreplace(idle_times, end_time)
        completions.append((end_time, job_seconds))
    return sorted(completions)


@pytest.mark.parametrize("worker_count", [1, 2, 8])
@pytest.mark.parametrize("startup_seconds", [0, 600])
def test_the_countdown_is_within_a_factor_of_two(worker_count, startup_seconds):
    completions = simulate_pool(60, worker_count, startup_seconds)
    final_time = completions[-1][0]
    countdown = Countdown(len(completions))
    ratios = []
    for timestamp, job_seconds in completions[:-worker_count]:
        countdown.record_job(timestamp, job_seconds)
        if countdown.end_time:
            ratios.append((countdown.end_time - timestamp) / (final_time - timestamp))
    assert len(ratios) >= 60 - 2 * worker_count
    assert min(ratios) >= 0.5
    assert max(ratios) <= 2
