"""The ranking across several suites."""

import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from scipy.stats import rankdata

from cdsc_bench import InputError, leaderboard, render
from cdsc_bench.cli import main

from support.simulated import simulate_entry

SUITES = ["one.toml", "two.toml", "three.toml"]
ACCURACIES = {"plain": [0.7, 0.7, 0.9], "adapted": [0.9, 0.8, 0.6], "other": [0.8, 0.9, 0.75]}


@pytest.fixture(autouse=True)
def suites():
    for index, (suite, target) in enumerate(zip(SUITES, ["dvd", "kitchen", "dvd"], strict=True)):
        Path(suite).write_text(f'dataset = "demo"\ntasks = ["books->{target}"]')
        for name, accuracies in ACCURACIES.items():
            baseline = "plain" if name == "adapted" else None
            simulate_entry(name, accuracies[index], suite=suite, baseline=baseline)


def test_mean_ranks_are_those_of_scipy_and_the_worst_loss_is_against_the_baseline():
    for suite, accuracy in zip(SUITES, ACCURACIES["other"], strict=True):
        simulate_entry("twin", accuracy, suite=suite, seed_key="other")
    scores = [{row.name: row.accuracy for row in leaderboard(suite).entries} for suite in SUITES]
    rows = leaderboard(SUITES).entries
    ranks = [rankdata([-by_name[row.name] for row in rows]) for by_name in scores]
    assert [row.mean_rank for row in rows] == pytest.approx(np.mean(ranks, axis=0))
    assert [(row.name, row.rank) for row in rows[:2]] == [("other", 1), ("twin", 1)]
    (adapted_row,) = (row for row in rows if row.name == "adapted")
    assert adapted_row.worst_suite == "three"
    assert adapted_row.worst_gain == pytest.approx(scores[2]["adapted"] - scores[2]["plain"])


def test_an_entry_that_lacks_a_suite_has_no_rank_and_changes_no_other():
    expected = leaderboard(SUITES).entries
    for suite in SUITES[:2]:
        simulate_entry("partial", 0.85, suite=suite)
    for suite in SUITES:
        simulate_entry("oracle-entry", 1, suite=suite, unranked="oracle")
    ranking = leaderboard(SUITES)
    *rows, partial = ranking.entries
    assert rows == expected
    assert (partial.name, partial.rank, partial.mean_rank) == ("partial", None, None)
    assert "2 of 3" in render(ranking)


def test_filters_and_display_names_apply_across_suites():
    ranking = leaderboard(SUITES, entries=["plain", "adapted"], display_names={"adapted": "Ours"})
    assert [(row.title, row.mean_rank) for row in ranking.entries] == [
        ("Ours", pytest.approx(4 / 3)),
        ("plain", pytest.approx(5 / 3)),
    ]
    assert ranking.to_pandas()["suites.three.rank"].tolist() == [2, 1]
    with pytest.raises(InputError, match="exactly one --suite"):
        leaderboard(SUITES, tasks="books:dvd")


def test_the_command_ranks_the_named_suites_or_all_but_the_tuning_and_synthetic_ones():
    for name in ACCURACIES:
        simulate_entry(name, suite="demo")
    arguments = [f"--suite={suite}" for suite in SUITES]
    for format in ("table", "markdown", "latex", "csv"):
        result = CliRunner().invoke(main, ["leaderboard", *arguments, f"--format={format}"])
        assert result.stdout == render(leaderboard(SUITES), format)
    document = json.loads(CliRunner().invoke(main, ["leaderboard", "--format=json"]).stdout)
    assert {"amazon20", "newsgroups6"} <= set(document["suites"])
    assert not [name for name in document["suites"] if "dev" in name or name == "demo"]
    assert "no-adaptation" in {row["name"] for row in document["entries"] if row["rank"]}
