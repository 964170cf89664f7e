"""A rerun computes only the missing or stale results, and keeps the stored ones."""

import json
import shlex
from pathlib import Path

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cdsc_bench
from cdsc_bench.results.entry import BitPackedArray
from cdsc_bench.results.serialization import (
    decode_entry,
    decode_label_index,
    encode_entry,
    encode_label_index,
)

from support.helpers import COMMAND, get_predictions, run_cli, run_in_process, write_method


def get_measured_rows():
    return [row for row in cdsc_bench.leaderboard("demo").entries if row.origin == "measured"]


def test_only_new_tasks_seeds_and_parameters_are_computed():
    def count_jobs(method="puiw", **options):
        return len(run_in_process("demo", [method], **options).jobs)

    assert count_jobs(tasks=["books:dvd"], seeds=1) == 1
    assert count_jobs(tasks=["books->dvd"], seeds=1) == 0
    assert count_jobs(tasks=["books:dvd"], seeds=3) == 2
    assert count_jobs(seeds=1) == 11
    assert count_jobs("puiw:alpha=.02", seeds=1) == 0
    assert count_jobs("puiw:alpha=0.5", seeds=1) == 12


def test_a_smaller_run_reports_only_its_results_and_keeps_the_others():
    run_in_process("demo", ["puiw"], seeds=2)
    (partial_row,) = run_in_process(
        "demo", ["puiw"], tasks=["books:dvd"], seeds=1
    ).leaderboard.entries
    (stored_row,) = get_measured_rows()
    assert (len(partial_row.tasks), partial_row.seeds, len(stored_row.tasks), stored_row.seeds) == (
        1,
        1,
        12,
        2,
    )


def test_a_sampled_source_makes_an_unseeded_method_run_every_seed():
    (row,) = run_in_process("demo", ["no-adaptation"], source_size=40).leaderboard.entries
    assert row.seeds == 3
    assert row.spread > 0


def test_editing_a_module_that_a_plugin_imports_reruns_it_as_a_separate_entry(tmp_path):
    sibling_path = tmp_path / "sibling.py"
    predict = "import sibling\nreturn np.eye(2)[[sibling.CLASS] * len(documents)]"
    plugin = write_method(tmp_path / "custom.py", predict=predict)

    def run_with_class(class_index, **options):
        sibling_path.write_text(f"CLASS = {class_index}  {'#' * class_index}\n")
        return cdsc_bench.run(
            "demo", ["custom"], plugins=[plugin], seeds=1, mlflow=False, **options
        )

    assert len(run_with_class(0).jobs) == 12
    edited_run = run_with_class(1, tasks=["books:dvd"])
    assert edited_run.failures == []
    (packed_predictions,) = get_predictions(edited_run.entries).values()
    assert packed_predictions.unpack().all()
    assert [len(row.tasks) for row in get_measured_rows()] == [12, 1]
    assert len(run_with_class(1).jobs) == 11
    assert [row.code for row in get_measured_rows()] == [edited_run.entries[0].configuration.code]
    assert not run_with_class(0).jobs


def test_editing_the_parent_package_of_an_imported_module_reruns_the_plugin(tmp_path):
    Path("parent").mkdir()
    Path("parent/text.py").touch()
    predict = "from parent.text import __name__\nreturn np.full((len(documents), 2), 0.5)"
    plugin = write_method(tmp_path / "custom.py", predict=predict)
    for source_code, job_count in ("A = 1", 1), ("A = 1", 0), ("A = 22", 1):
        Path("parent/__init__.py").write_text(source_code)
        outcome = cdsc_bench.run(
            "demo",
            "custom",
            plugins=plugin,
            tasks="books:dvd",
            seeds=1,
            mlflow=False,
            dry_run=job_count == 0,
        )
        assert (len(outcome.jobs), outcome.failures) == (job_count, [])


def test_a_corrupt_entry_is_reported_renamed_and_recomputed(workspace, caplog):
    first_run = run_in_process("demo", ["no-adaptation"])
    (file,) = workspace.glob("results/demo/*.json")
    file.write_text("{")
    assert get_predictions(run_in_process("demo", ["no-adaptation"]).entries) == get_predictions(
        first_run.entries
    )
    assert file.name in caplog.text
    assert [backup.read_text() for backup in file.parent.glob("*.unreadable")] == ["{"]


def test_a_dry_run_lists_the_missing_jobs_and_writes_nothing(workspace):
    run_in_process("demo", ["ila"], tasks=["books:dvd"])
    original_paths = sorted(workspace.rglob("*"))
    lines = run_cli("run", "--suite=demo", "--method=ila", "--dry-run").stdout.splitlines()
    assert "would run  ila on dvd->books: no stored result" in lines
    assert lines[-1] == "11 jobs to run, 1 cached."
    assert sorted(workspace.rglob("*")) == original_paths


def test_clearing_the_cache_keeps_every_result(empty_data_directory):
    run_in_process("demo", ["no-adaptation"])
    assert "features-" in run_cli("cache").stdout
    foreign_directory = empty_data_directory / "cache/my-vectors"
    foreign_directory.mkdir()
    run_cli("cache", "clear")
    assert foreign_directory.exists()
    assert cdsc_bench.cache_contents() == {}
    assert not run_in_process("demo", ["no-adaptation"]).jobs


@given(st.lists(st.integers(0, 70_000)))
def test_bit_packed_arrays_round_trip(values):
    encoded_array = msgspec.json.encode(BitPackedArray.from_array(np.array(values, int)))
    assert msgspec.json.decode(encoded_array, type=BitPackedArray).unpack().tolist() == values


def test_compare_names_the_stale_entry(tmp_path):
    plugins = [write_method(tmp_path / f"{name}.py") for name in ("edited", "kept")]
    run_in_process("demo", ["edited", "kept"], plugins=plugins, tasks="books:dvd", seeds=1)
    write_method(plugins[0], fit="self.edited = True")
    caveats = cdsc_bench.compare("edited", "kept", "demo", plugins=plugins).caveats
    (stale_caveat,) = (caveat for caveat in caveats if "has changed" in caveat)
    assert "of edited" in stale_caveat


def test_entries_and_label_indexes_round_trip():
    (entry,) = run_in_process("demo", ["mla"], tasks=["books:dvd"]).entries
    assert decode_entry(encode_entry(entry)) == entry
    label_index = cdsc_bench.fetch_dataset("demo").label_index
    decoded_index = decode_label_index(encode_label_index(label_index))
    np.testing.assert_equal(vars(decoded_index), vars(label_index))
    with pytest.raises(cdsc_bench.InputError, match="newer cdsc-bench"):
        decode_entry(b'{"format": 99, "content": "anything"}')


def test_a_resumed_job_includes_the_time_of_earlier_attempts(
    tmp_path, monkeypatch, empty_data_directory
):
    monkeypatch.setattr("cdsc_bench.execution.resource_monitor.SAVE_INTERVAL_SECONDS", 0)
    fit = """if not context.checkpoints.exists():
    context.checkpoints.mkdir(parents=True)
    while not (context.checkpoints / "cost.json").exists(): time.sleep(0.5)
    raise KeyboardInterrupt"""
    options = {
        "plugins": [write_method(tmp_path / "custom.py", fit)],
        "tasks": "books:dvd",
        "seeds": 1,
    }
    with pytest.raises(KeyboardInterrupt):
        run_in_process("demo", "custom", **options)
    (usage_path,) = (
        directory / "cost.json"
        for directory in cdsc_bench.cache_contents()
        if "checkpoints" in directory.name
    )
    recorded_seconds = json.loads(usage_path.read_text())["seconds"]
    assert (
        run_in_process("demo", "custom", **options).entries[0].fits[0].seconds
        > recorded_seconds
        > 0
    )


def test_concurrent_attempts_at_a_job_have_separate_checkpoints(tmp_path, monkeypatch):
    fit = """context.checkpoints.mkdir(parents=True)
if "IS_NESTED_RUN" not in os.environ:
    assert os.system(os.environ["OTHER_RUN"]) == 0
assert context.checkpoints.exists()"""
    plugin = write_method(tmp_path / "custom.py", fit)
    arguments = [
        "run",
        "--suite=demo",
        "--task=books:dvd",
        "--seeds=1",
        "--no-mlflow",
        "--method=custom",
    ]
    arguments += [f"--plugin={plugin}"]
    monkeypatch.setenv(
        "OTHER_RUN", f"IS_NESTED_RUN=1 {shlex.join([*COMMAND, *arguments])} --workspace=other"
    )
    run_cli(*arguments)
    assert list(tmp_path.glob("other/results/demo/*.json"))
