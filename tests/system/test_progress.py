"""Progress messages are logged at the INFO level, and shown only on request."""

import logging

import pytest

from cdsc_bench import Pace
from cdsc_bench.errors import logger
from cdsc_bench.system.progress import show_info_logs
from cdsc_bench.system.worker_process import WorkerProcess


def test_pace_extrapolates_from_the_work_since_it_was_resumed(monkeypatch, caplog):
    clock = [0]
    monkeypatch.setattr("time.monotonic", lambda: clock[0])
    pace = Pace("Steps", total=100, completed=50)
    with show_info_logs():
        for seconds, completed in (10, 55), (20, 60), (30, 65):
            clock[0] = seconds
            pace.update(completed)
    assert caplog.record_tuples == [
        ("cdsc_bench", logging.INFO, "Steps: 60 of 100, about 80.0 s left")
    ]


@pytest.mark.parametrize("enabled", [False, True])
def test_a_worker_shows_info_messages_only_if_its_parent_does(enabled, capfd):
    with show_info_logs(enabled):
        worker = WorkerProcess({}, int)
        try:
            worker.submit(logger.info, "progress message").result()
        finally:
            worker.kill()
    assert capfd.readouterr().err.count("progress message") == int(enabled)
    assert not logger.isEnabledFor(logging.INFO)


def test_pace_ignores_the_time_before_the_first_unit(monkeypatch, caplog):
    clock = [0]
    monkeypatch.setattr("time.monotonic", lambda: clock[0])
    pace = Pace("Texts", total=1000)
    with show_info_logs():
        for seconds, completed in (14, 16), (15, 48):
            clock[0] = seconds
            pace.update(completed)
    assert caplog.messages == ["Texts: 48 of 1,000, about 29.8 s left"]
