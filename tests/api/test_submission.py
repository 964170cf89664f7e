"""`submit` and `verify`, and the shipped entries."""

import json
import os
import runpy
from pathlib import Path

import pytest

import cdsc_bench
from cdsc_bench import InputError, Pretrained, submit, verify
from cdsc_bench.results.serialization import decode_entry, encode_entry
from cdsc_bench.results.workspace import Workspace

from support.helpers import (
    CORPORA_DIRECTORY,
    REPOSITORY_ROOT,
    run_cli,
    run_in_process,
    write_method,
)
from support.simulated import simulate_entry
from support.tables import REVIEWS, format_delimited, save_file

LEADERBOARD_DIRECTORY = REPOSITORY_ROOT / "leaderboard"
SHIPPED_DATASETS = (
    "amazon5",
    "amazon4",
    "newsgroups",
    "reviews6",
    "pheme",
    "crisislex",
    "webis-cls",
)
HAS_SHIPPED_CORPORA = all((CORPORA_DIRECTORY / name).exists() for name in SHIPPED_DATASETS)


def get_first_result(entry):
    return entry["fits"][0]["results"][0]


EDITS_BY_EXPECTED_REASON = {
    "claims accuracy 0.99": lambda entry: get_first_result(entry)["scores"].update(accuracy=0.99),
    "claims clean_accuracy None": lambda entry: get_first_result(entry)["scores"].update(
        clean_accuracy=None
    ),
    "claims macro_f1": lambda entry: get_first_result(entry)["scores"].update(macro_f1=1),
    "its predictions score": lambda entry: get_first_result(entry)["predictions"].update(
        entry["fits"][1]["results"][0]["predictions"]
    ),
    "protocol.digest is 'other'": lambda entry: entry["protocol"].update(digest="other"),
    "protocol.version is 7": lambda entry: entry["protocol"].update(version=7),
    "predictions, not 50": lambda entry: entry["protocol"].update(target_size=50),
    "no result for books->dvd with seed 0": lambda entry: entry["fits"].pop(0),
    "no result for books->dvd with seed 1": lambda entry: [
        fit.update(seed=7 * fit["seed"]) for fit in entry["fits"]
    ],
    "no result for books->dvd": lambda entry: entry["fits"].clear(),
    "extra result for books->dvd": lambda entry: entry["fits"].append(entry["fits"][0]),
    "corrupt": lambda entry: entry.pop("protocol"),
}


@pytest.mark.parametrize("expected_reason", EDITS_BY_EXPECTED_REASON)
def test_an_edited_entry_fails_verification(expected_reason):
    simulate_entry("custom")
    entry_path = submit("custom", "demo", to="board")
    content = json.loads(entry_path.read_text())
    EDITS_BY_EXPECTED_REASON[expected_reason](content["content"])
    entry_path.write_text(json.dumps(content))
    (result,) = verify(entry_path)
    assert not result.passed
    assert expected_reason in result.reason


def test_a_directory_is_verified_with_its_label_index():
    simulate_entry("custom")
    run_cli("submit", "custom", "--suite=demo", "--to=board")
    assert "24 results recomputed.\n1 of 1 entries verified." in run_cli("verify", "board").stdout
    (label_index_path,) = Path("board/keys").iterdir()
    label_index_path.write_text(label_index_path.read_text().replace("positive", "other"))
    assert "REFUSED" in run_cli("verify", "board", status=1).stdout
    with pytest.raises(InputError, match="no entries"):
        verify("board/keys")


@pytest.mark.parametrize("has_entry_file", [True, False])
def test_fragments_are_verified_as_the_leaderboard_reads_them(has_entry_file):
    entry = simulate_entry("custom", seeds=[0, 1])
    submission_workspace = Workspace("board")
    tasks = {task for task, _ in entry.cells()}
    submission_workspace.save_fragment(entry.filter_results(tasks, [0]))
    if has_entry_file:
        submission_workspace.merge_fragments(submission_workspace.get_entry_path(entry))
    fragment_path = submission_workspace.get_entry_path(entry).with_suffix("") / "second-seed.json"
    content = json.loads(encode_entry(entry.filter_results(tasks, [1])))
    fragment_path.write_text(json.dumps(content))
    assert [result.reason for result in verify("board")] == ["24 results recomputed"]

    get_first_result(content["content"])["scores"]["accuracy"] = 0.99
    fragment_path.write_text(json.dumps(content))
    (result,) = verify("board")
    assert not result.passed
    assert "claims accuracy 0.99" in result.reason

    fragment_path.write_text("{")
    assert "fragment second-seed.json: the file is corrupt" in verify("board")[0].reason


def test_only_a_rerun_exposes_predictions_copied_from_the_labels():
    run_in_process("demo", ["ila"])
    simulate_entry("mla", accuracy=1)
    for name in ("ila", "mla"):
        submit(name, "demo", to="board")
    assert all(result.passed for result in verify("board"))
    valid_result, tampered_result = verify("board", rerun=True)
    assert (valid_result.passed, tampered_result.passed) == (True, False)
    assert "differs by 0.00 points (tolerance 0.5), with 100.0% equal" in valid_result.reason


def test_a_rerun_allows_for_a_parameter_that_is_newer_than_the_entry():
    run_in_process("demo", ["ila"])
    entry_path = submit("ila", "demo", to="board")
    entry = decode_entry(entry_path.read_bytes())
    del entry.configuration.parameters["min_count"]
    entry_path.write_bytes(encode_entry(entry))
    assert verify(entry_path, rerun=True)[0].passed
    entry.configuration.parameters["min_count"] = 99
    entry_path.write_bytes(encode_entry(entry))
    assert "claims parameters" in verify(entry_path, rerun=True)[0].reason


@pytest.mark.parametrize("path", ["/home/ada/models/tiny", r"C:\Users\ada\tiny", "~ada/tiny"])
def test_a_submitted_entry_contains_no_text_user_name_or_path(path):
    name = f"bert:model={path},steps=2"
    simulate_entry(
        name,
        parameters={"model": path, "hub": "some/model", "pattern": r"\w+"},
        pretrained=Pretrained(path, "abc"),
        baseline=f"plain:model={path}",
    )
    entry_path = submit(name, "demo", to="board")
    written_text = "".join(
        entry_path.name + entry_path.read_text() for entry_path in Path("board").rglob("*.json")
    )
    assert not [word for word in ("/ada", r"\\ada", "~ada", "-ada-") if word in written_text]
    assert not any(
        text in written_text for text in cdsc_bench.fetch_dataset("demo").text_index.texts
    )
    configuration = json.loads(entry_path.read_text())["content"]["configuration"]
    assert configuration["name"] == "bert:model=local/tiny,steps=2"
    assert list(configuration["parameters"].values()) == ["local/tiny", "some/model", r"\w+"]


def test_a_submission_must_be_complete_and_have_no_fewer_seeds_than_the_previous():
    simulate_entry("custom", tasks=["books:dvd"], code="a")
    with pytest.raises(InputError, match="missing tasks"):
        submit("custom", "demo", to="board")
    simulate_entry("custom", code="b")
    submit("custom", "demo", to="board")
    simulate_entry("custom", seeds=[0], code="c")
    with pytest.raises(InputError, match="--seeds 2"):
        submit("custom", "demo", to="board")
    simulate_entry("custom", code="d")
    assert [submit("custom", "demo", to="board")] == list(Path.cwd().glob("board/results/*/*"))


@pytest.mark.skipif(
    not (HAS_SHIPPED_CORPORA or os.environ.get("CDSC_BENCH_REQUIRE_DATASETS")),
    reason=f"needs `cdsc-bench data fetch` of {SHIPPED_DATASETS}",
)
def test_every_shipped_entry_is_verified():
    results = verify(LEADERBOARD_DIRECTORY)
    assert len(results) == len(list(LEADERBOARD_DIRECTORY.glob("*/results/*/*.json"))) > 0
    assert [result for result in results if not result.passed] == []


def test_the_shipped_entries_are_small_and_the_readme_is_what_they_generate():
    assert (
        sum(entry_path.stat().st_size for entry_path in LEADERBOARD_DIRECTORY.rglob("*.json"))
        < 15e6
    )
    expected_readme = runpy.run_path(LEADERBOARD_DIRECTORY / "generate.py")["render_readme"]()
    assert (LEADERBOARD_DIRECTORY / "README.md").read_text("utf-8") == expected_readme, (
        "run `make leaderboard`"
    )


def test_suite_and_file_entries_share_a_directory_and_stale_code_is_reported(caplog):
    data = cdsc_bench.DataFile(save_file("a.csv", format_delimited(REVIEWS)))
    plugins = [write_method(Path("custom.py"))]
    for suite in "demo", data:
        run_in_process(suite, "custom", seeds=1, plugins=plugins)
        cdsc_bench.submit("custom", suite, to="board", plugins=plugins)
    assert [result.passed for result in cdsc_bench.verify("board", suite=data)] == [True, True]
    assert "has changed" not in caplog.text
    write_method(Path("custom.py"), fit="self.edited = True")
    cdsc_bench.submit("custom", "demo", to="board", plugins=plugins)
    assert "has changed since this run" in caplog.text


def test_a_workspace_is_verified_without_its_other_files(workspace):
    run_in_process("demo", "no-adaptation")
    (workspace / "studies").mkdir()
    (workspace / "studies/few-shot.json").write_text("{}")
    assert [result.passed for result in cdsc_bench.verify(workspace)] == [True]
