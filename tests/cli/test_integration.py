"""Sweeps, in-domain entries and data files, from a run to submission and verification."""

import json
import shlex
from pathlib import Path

import pytest

import cdsc_bench
from cdsc_bench import InputError, compare, leaderboard, render, submit, verify

from support.helpers import run_cli, run_in_process, write_method


@pytest.fixture
def reviews_file(tmp_path):
    corpus = cdsc_bench.fetch_dataset("demo")
    source = corpus.get_labelled_documents(
        corpus.label_index.get_row_indices(["books", "dvd"])[:200]
    )
    rows = zip(source.texts, source.labels, source.domains, strict=True)
    (tmp_path / "private").mkdir()
    file = Path("private/reviews.tsv")
    file.write_text("text\tlabel\tdomain\n" + "".join("{}\t{}\t{}\n".format(*row) for row in rows))
    return file


@pytest.mark.parametrize(
    "setting", ["/home/ada/a.txt|/home/ada/b.txt@source", "/home/ada/a@in-domain"]
)
def test_a_submitted_entry_with_a_selection_rule_contains_no_local_path(setting, tmp_path):
    plugins = [write_method(tmp_path / "custom.py", extra='words: str = ""')]
    run_in_process("demo", f"custom:words={setting}", plugins=plugins, seeds=1)
    file = submit(f"custom:words={setting}", "demo", to="entries", plugins=plugins)
    assert "words=local/a" in file.read_text()
    for published_text in file.name, file.read_text(), render(leaderboard("demo"), "html"):
        assert "home/ada" not in published_text
        assert "home-ada" not in published_text


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"unranked": None}, "configuration.unranked is None"),
        ({"uses_target": False}, "claims uses_target"),
    ],
)
def test_an_in_domain_entry_with_false_metadata_fails_verification(overrides, expected_message):
    run_in_process("demo", "no-adaptation@in-domain")
    file = submit("no-adaptation@in-domain", "demo", to="entries")
    stored_json = json.loads(file.read_text())
    stored_json["content"]["configuration"] |= overrides
    file.write_text(json.dumps(stored_json))
    (result,) = verify(file, rerun=True)
    assert not result.passed
    assert expected_message in result.reason


def test_an_entry_on_a_data_file_can_be_submitted_and_verified(reviews_file, tmp_path):
    plugin = write_method(tmp_path / "custom.py").name
    outcome = run_in_process(cdsc_bench.DataFile(reviews_file), plugins=[plugin], seeds=1)
    assert {"custom", "ila"} <= {entry.name for entry in outcome.entries}
    assert outcome.failures == []
    command = shlex.split(outcome.leaderboard.entries[0].command)
    assert "0 jobs to run" in run_cli(*command[1:], "--dry-run").stdout
    assert "private/reviews" not in render(outcome.leaderboard, "html")

    run_cli("submit", "ila", "--data", reviews_file, "--to=entries")
    assert "Pass --suite or --data" in run_cli("verify", "entries", status=1).stdout
    assert "1 of 1 entries verified" in run_cli("verify", "entries", "--data", reviews_file).stdout


def test_a_leaderboard_never_overwrites_its_data_and_takes_its_format_from_the_suffix(reviews_file):
    original_bytes = reviews_file.read_bytes()
    process = run_cli("leaderboard", "--data", reviews_file, "--output", reviews_file, status=2)
    assert "overwrite" in process.stderr
    assert reviews_file.read_bytes() == original_bytes
    run_cli("leaderboard", "--data", reviews_file, "--output=ranking.json")
    assert json.loads(Path("ranking.json").read_text())["suite"] == "reviews"


def test_an_entry_name_resolves_after_normalization_and_never_to_an_in_domain_entry():
    method_spec = "ila:effective=.5,min_count=4"
    run_in_process("demo", method_spec, in_domain=True)
    assert "ila-effective-0-5" in submit(method_spec, "demo", to="entries").name
    with pytest.raises(InputError, match="Unknown entry 'no-adaptation'"):
        compare(method_spec, "no-adaptation", "demo")


def test_source_validation_runs_once_per_seed():
    outcome = run_in_process("demo", "no-adaptation:smoothing=1|3@source", dry_run=True)
    assert {job.seed for job in outcome.jobs} == {0, 1, 2}
