"""Ranking, merging, filtering and comparing stored entries."""

import csv
import io
import json
import shlex
import socket
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import ttest_rel

import cdsc_bench
from cdsc_bench import InputError, compare, leaderboard, render
from cdsc_bench.analysis.ranking import rank_entries
from cdsc_bench.data.benchmark import Benchmark
from cdsc_bench.data.corpus import build_corpus, encode_rows
from cdsc_bench.registry.discovery import Registry

from support.helpers import require_datasets, run_cli, run_in_process, write_method
from support.simulated import build_entry, simulate_entry


def get_ranks(suite="demo", **options):
    return {row.label: row.rank for row in leaderboard(suite, **options).get_rows("measured")}


@pytest.fixture
def plugin_options(tmp_path):
    """Return the options that load a plugin with a third-party directory of entries."""
    (tmp_path / "third_party").mkdir()
    (tmp_path / "third_party.py").write_text(
        "from cdsc_bench import hookimpl\n@hookimpl\ndef register_entries(register):\n"
        f"    register({str(tmp_path / 'third_party')!r})"
    )
    return {"plugins": [tmp_path / "third_party.py"]}


def test_the_shipped_leaderboard_needs_no_corpus_and_no_network_and_writes_nothing(
    empty_data_directory, tmp_path, monkeypatch
):
    monkeypatch.setattr(socket.socket, "connect", None)
    report = leaderboard("amazon-multi12")
    row = next(row for row in report.entries if row.name == "mla")
    assert (row.seeds, row.places, row.paper.accuracy) == (10, ["shipped"], 0.818)
    assert (row.paper.gain, row.paper.protocol) == (0.019, None)
    assert row.paper.difference == pytest.approx(row.accuracy - 0.818)
    # Each of four targets has 2,000 reviews and three correlated tasks, so the effective
    # sample size is between 8,000 and 24,000.
    binomial = 1.96 * (row.accuracy * (1 - row.accuracy)) ** 0.5
    assert binomial / 24_000**0.5 < row.margin < binomial / 8_000**0.5
    assert "The protocols differ" in render(leaderboard("newsgroups6"))
    assert compare("mla", "ila", "amazon-multi12").seeds == 10
    assert not list(tmp_path.iterdir())


def test_only_complete_entries_that_used_no_target_labels_are_ranked():
    simulate_entry("ranked", 0.7)
    simulate_entry("partial", 0.99, tasks=["books:dvd", "dvd:books"])
    simulate_entry("oracle-entry", 0.9, unranked="oracle")
    assert list(get_ranks().items()) == [("ranked", 1), ("oracle-entry", None), ("partial", None)]
    text = render(leaderboard("demo"), "markdown")
    assert "oracle-entry (not ranked)" in text
    assert "partial (incomplete: 2 of 12 tasks)" in text


def test_entries_not_significantly_different_from_the_leader_are_marked():
    simulate_entry("leader", 0.801, seed_key="same", seeds=range(4))
    simulate_entry("close", 0.8005, seed_key="same", seeds=range(4))
    simulate_entry("tied", 0.801, seed_key="same", seeds=range(4))
    simulate_entry("far", 0.7, seeds=range(4))
    rows = {row.name: (row.rank, row.tied) for row in leaderboard("demo").entries}
    assert rows == {"leader": (1, None), "tied": (1, True), "close": (3, True), "far": (4, False)}


def test_rank_by_selects_the_ranking_metric(tmp_path):
    rows = [("leaked", "x", "books"), ("other", "y", "books"), ("fresh", "y", "dvd")]
    label_index = build_corpus(encode_rows(rows + [("leaked", "x", "dvd")] * 3)).label_index
    for metric, best_name in {"accuracy": "memoriser", "clean_accuracy": "learner"}.items():
        suite = tmp_path / "custom.toml"
        suite.write_text(f'dataset = "demo"\ntasks = ["books->dvd"]\nrank_by = "{metric}"')
        benchmark = Benchmark.open(suite, Registry())
        entries = [
            build_entry(
                benchmark.protocol,
                label_index,
                name,
                {(benchmark.suite.tasks[0], None): np.full(4, class_index)},
            )
            for name, class_index in {"memoriser": 0, "learner": 1}.items()
        ]
        assert (
            rank_entries(benchmark, Registry(), entries, [], label_index).entries[0].name
            == best_name
        )


def test_rows_are_filtered_by_name_by_use_of_the_target_and_by_model():
    simulate_entry("plain", 0.7)
    simulate_entry("adapted", 0.8, uses_target=True, baseline="plain")
    simulate_entry("large", 0.9, pretrained=cdsc_bench.Pretrained("some/model", "1"))
    assert get_ranks(uses_target=False) == {"large": 1, "plain": 2}
    assert get_ranks(pretrained="none") == {"adapted": 1, "plain": 2}
    assert get_ranks(pretrained="any") == get_ranks(pretrained="some/model") == {"large": 1}
    (row,) = leaderboard("demo", entries=["adapted"]).entries
    assert row.gain == pytest.approx(0.1, abs=0.02)
    with pytest.raises(InputError, match="Did you mean 'plain'"):
        get_ranks(entries=["plane"])
    with pytest.raises(InputError, match="Did you mean 'some/model'"):
        get_ranks(pretrained="some/modle")


def test_equal_entries_merge_and_unequal_entries_are_labelled_with_their_source(plugin_options):
    simulate_entry("same", seeds=[0], code="new")
    simulate_entry("same", seeds=[0, 1], code="old", workspace="third_party")
    simulate_entry("other", 0.7, code="new")
    simulate_entry("other", 0.6, code="old", workspace="third_party")
    rows = {
        row.label: (row.places, row.seeds) for row in leaderboard("demo", **plugin_options).entries
    }
    assert rows == {
        "same": (["workspace", "shipped"], 2),
        "other@workspace": (["workspace"], 2),
        "other@shipped": (["shipped"], 2),
    }
    assert get_ranks(places=["shipped"], **plugin_options) == {"same": 1, "other": 2}
    difference = compare("other@workspace", "other@shipped", "demo", **plugin_options).mean.estimate
    assert difference.value == pytest.approx(0.1, abs=0.03)
    with pytest.raises(InputError, match="Choose other@workspace or other@shipped"):
        compare("other", "same", "demo", **plugin_options)


@require_datasets("amazon4")
def test_a_run_finds_its_baseline_among_the_shipped_entries_and_points_to_the_leaderboard():
    report = run_in_process("amazon-multi12", ["ila"], tasks=["books+dvd:kitchen"]).leaderboard
    shipped_rows = {row.name: row for row in leaderboard("amazon-multi12").entries}
    ila_scores, baseline_scores = (
        shipped_rows[name].tasks["books+dvd->kitchen"] for name in ("ila", "no-adaptation")
    )
    assert report.entries[0].gain == pytest.approx(
        ila_scores["accuracy"] - baseline_scores["accuracy"]
    )
    assert shipped_rows["ila"].places == ["workspace", "shipped"]
    assert "cdsc-bench leaderboard --suite amazon-multi12" in render(report)


def test_corrupt_and_newer_entries_are_skipped_with_a_warning(workspace, caplog):
    for name in ("valid", "truncated", "newer", "short"):
        simulate_entry(name)
    truncated_path, newer_path, short_path = (
        next(workspace.glob(f"*/*/{name}-*.json")) for name in ("truncated", "newer", "short")
    )
    truncated_path.write_bytes(truncated_path.read_bytes()[:99])
    newer_path.write_text(newer_path.read_text().replace('"format":2', '"format":3'))
    content = json.loads(short_path.read_text())
    content["content"]["fits"][0]["results"][0]["predictions"]["count"] -= 1
    short_path.write_text(json.dumps(content))
    assert get_ranks() == {"valid": 1}
    assert f"{truncated_path}: the file is corrupt" in caplog.text
    assert f"{newer_path}: the file has format 3" in caplog.text
    assert "'short' from workspace: the entry is corrupt" in caplog.text


def test_without_its_label_index_a_leaderboard_has_no_intervals(workspace, caplog):
    simulate_entry("single")
    next(workspace.glob("keys/*")).write_text("{}")
    assert leaderboard("demo").entries[0].margin is None
    with pytest.raises(InputError, match="label index"):
        compare("single", "single", "demo")


def test_an_entrys_command_reruns_it():
    Path("my custom.toml").write_text('dataset = "demo"\ntasks = ["books->dvd"]')
    run_in_process("my custom.toml", ["puiw:alpha=0.5"], seeds=2, target_size=40)
    (row,) = leaderboard("my custom.toml", target_size=40).entries
    assert "0 jobs to run, 2 cached." in run_cli(*shlex.split(row.command)[1:], "--dry-run").stdout


def test_a_comparison_counts_wins_and_gives_the_t_test_of_scipy():
    simulate_entry("better", 0.85, seeds=range(3))
    simulate_entry("worse", 0.8, seeds=[None])
    result, (a, b) = compare("better", "worse", "demo"), leaderboard("demo").entries
    accuracies = [[task["accuracy"] for task in row.tasks.values()] for row in (a, b)]
    assert result.t_test == pytest.approx(ttest_rel(*accuracies).pvalue)
    assert result.mean.estimate.value == pytest.approx(a.accuracy - b.accuracy)
    assert (result.wins + result.ties, result.losses, result.caveats) == (12, 0, [])
    assert compare("worse", "better", "demo").losses == result.wins
    assert "better is significantly better than worse" in render(result)
    self_comparison = compare("better", "better", "demo")
    assert (self_comparison.ties, self_comparison.mean.estimate.p, self_comparison.t_test) == (
        12,
        1,
        1,
    )


def test_equivalent_entry_names_give_the_same_tests():
    report = leaderboard("amazon-multi12", entries=["mla", "no-adaptation"], places=["shipped"])
    short_name_outputs, explicit_name_outputs = (
        (compare("mla", name, "amazon-multi12").mean, render(report, "csv", against=name))
        for name in ("no-adaptation", "no-adaptation:min_count=4")
    )
    assert short_name_outputs == explicit_name_outputs


def test_a_comparison_reports_single_seeds_and_missing_tasks():
    simulate_entry("single-seed", seeds=[0], tasks=["books:dvd"])
    simulate_entry("other-task", tasks=["dvd:books"])
    simulate_entry("complete")
    seed_caveat, task_caveat = compare("single-seed", "complete", "demo").caveats
    assert "variation between seeds is unknown" in seed_caveat
    assert "Only 1 of the 12 tasks" in task_caveat
    with pytest.raises(InputError, match="no results in common"):
        compare("single-seed", "other-task", "demo")
    with pytest.raises(InputError, match="published result"):
        compare("mla", "MLA", "newsgroups6")


def test_examples_are_documents_on_which_the_two_disagree(tmp_path):
    predict = "return np.eye(2)[[len(text) % 2 for text in documents.texts]]"
    plugins = [write_method(tmp_path / "odd.py", predict=predict), write_method(tmp_path / "no.py")]
    run_in_process("demo", ["odd", "no"], seeds=1, plugins=plugins)
    output = run_cli("compare", "odd", "no", "--suite=demo", "--examples=5", "--format=json").stdout
    examples = json.loads(output)["examples"]
    assert len({example["text"] for example in examples}) == 5
    assert all(len(example["text"]) % 2 and example["a"] != example["b"] for example in examples)


def test_the_task_table_has_standard_deviations_bold_maxima_and_significance_marks():
    simulate_entry("strong", 0.95, seeds=range(3))
    simulate_entry("plain", 0.7, seeds=[None])
    simulate_entry("oracle-entry", 1, seeds=[None], unranked="oracle")
    report = leaderboard("demo")
    rows = csv.DictReader(io.StringIO(render(report, "csv", per="seed")))
    by_seed = [
        100 * float(row["accuracy"])
        for row in rows
        if (row["entry"], row["task"]) == ("strong", "books->dvd")
    ]
    assert len(by_seed) == 3
    lines = render(report, "markdown", against="plain").splitlines()
    _, _, strong_cell, plain_cell, oracle_cell, _ = map(str.strip, lines[4].split("|"))
    assert strong_cell == rf"**{np.mean(by_seed):.2f} ±{np.std(by_seed, ddof=1):.2f}\***"
    assert (plain_cell.count("*"), oracle_cell) == (0, r"100.00\*")


def test_the_command_forwards_its_options_and_writes_a_file():
    options = ["--entry=mla", "--entry=MLA", "--uses-target=yes", "--from=shipped", "--per=task"]
    run_cli(
        "leaderboard", "--suite=newsgroups6", *options, "--format=csv", "--output=out/tasks.csv"
    )
    rows = list(csv.DictReader(Path("out/tasks.csv").read_text().splitlines()))
    assert [row["origin"] for row in rows] == ["measured"] * 6 + ["published"] * 6


def test_a_string_for_places_or_entries_is_one_value():
    report = cdsc_bench.leaderboard("amazon20", entries="kliep", places="shipped")
    assert [(row.name, row.places) for row in report.entries] == [("kliep", ["shipped"])]
