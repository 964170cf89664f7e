"""Tasks outside a suite, leave-one-domain-out, and the reuse of results between suites."""

import json
from pathlib import Path
from statistics import fmean

import pytest
from click.testing import CliRunner

import cdsc_bench
from cdsc_bench import InputError, Row
from cdsc_bench.cli import main
from cdsc_bench.data.benchmark import Benchmark
from cdsc_bench.data.corpus import build_corpus, encode_rows
from cdsc_bench.features.costs import sum_feature_costs
from cdsc_bench.registry.discovery import Registry

from support.helpers import get_predictions, run_in_process, write_method

DOMAINS = ["books", "dvd", "electronics", "kitchen"]


def write_suite(name, tasks, extra=""):
    path = Path(f"{name}.toml")
    path.write_text(f'dataset = "demo"\nseeds = 1\n{extra}\ntasks = {tasks}')
    return path


def test_a_task_outside_the_suite_is_ranked_and_does_not_change_its_leaderboard(workspace):
    run_in_process("demo", "no-adaptation")
    (original_row,) = cdsc_bench.leaderboard("demo", places="workspace").entries
    outcome = run_in_process("demo", "no-adaptation", tasks=["dvd + books:kitchen", "books:dvd"])
    (row,) = outcome.leaderboard.entries
    assert (row.rank, list(row.tasks)) == (1, ["books->dvd", "books+dvd->kitchen"])
    assert [str(job) for job in outcome.jobs] == ["no-adaptation on books+dvd->kitchen"]
    assert row.source_labels == 2 * original_row.source_labels
    assert cdsc_bench.leaderboard("demo", places="workspace").entries == [original_row]
    assert all(result.passed for result in cdsc_bench.verify(workspace))


def test_leave_one_out_holds_out_each_domain_in_every_command():
    options = {"leave_one_out": True, "target_size": 40}
    outcome = run_in_process("demo", ["no-adaptation", "no-adaptation:min_count=9"], **options)
    assert [(task.source, task.target) for task in outcome.suite.tasks] == [
        (tuple(domain for domain in DOMAINS if domain != target), (target,)) for target in DOMAINS
    ]
    leaderboard = cdsc_bench.leaderboard("demo", **options)
    assert [(row.name, row.rank, row.accuracy) for row in leaderboard.entries] == [
        (row.name, row.rank, row.accuracy) for row in outcome.leaderboard.entries
    ]
    assert "--leave-one-out" in leaderboard.entries[0].command
    comparison = cdsc_bench.compare(
        *(row.name for row in leaderboard.entries), "demo", examples=1, **options
    )
    assert list(comparison.tasks) == leaderboard.tasks
    assert not comparison.caveats
    study = cdsc_bench.study(
        "few-shot", "demo", "no-adaptation", sizes=[8], seeds=1, debug=True, mlflow=False, **options
    )
    assert study.tasks == leaderboard.tasks


def test_any_task_works_on_a_data_file():
    rows = [
        f"{word} {domain} {index},{word},{domain}"
        for domain in ("Home+Garden", "Tents", "Toys")
        for word in ("good", "bad")
        for index in range(6)
    ]
    Path("reviews.csv").write_text("\n".join(["text,label,domain", *rows]))
    data = cdsc_bench.DataFile("reviews.csv")
    (task,) = run_in_process(data, "no-adaptation", tasks="Toys+Home+Garden:Tents").suite.tasks
    assert (task.source, task.target) == (("home+garden", "toys"), ("tents",))
    outcome = run_in_process(data, "no-adaptation", leave_one_out=True)
    assert (len(outcome.jobs), outcome.reused_count) == (2, 1)


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ("books+dvdd:kitchen", r"Did you mean 'books\+dvd->kitchen'\? The domains are books, "),
        ("books+dvd:dvd", "scored on its source dvd"),
        ("books", "Unknown task 'books'"),
    ],
)
def test_an_invalid_task_is_rejected(task, message):
    with pytest.raises(InputError, match=message):
        run_in_process("demo", "no-adaptation", tasks=task)


def test_leave_one_out_is_rejected_if_a_domain_is_a_sample_of_another():
    rows = [Row(f"text {index}", str(index % 2), "full") for index in range(4)]
    rows += [Row("text 0", "0", "sample"), Row("other", "1", "unrelated")]
    label_index = build_corpus(encode_rows(rows)).label_index
    benchmark = Benchmark.open("demo", Registry())
    with pytest.raises(InputError, match="'sample' is a sample of 'full'"):
        benchmark.select_tasks(leave_one_out=True, label_index=label_index)


def test_published_results_are_averaged_over_the_selected_tasks():
    benchmark = Benchmark.open("amazon20", Registry())
    names = ["books->dvd", "dvd->video"]
    assert {
        result.name: result.accuracy for result in benchmark.select_tasks(names).suite.published
    } == {
        result.name: fmean(result.tasks[name] for name in names)
        for result in benchmark.suite.published
        if result.tasks
    }


def test_another_suite_reuses_a_fit_and_counts_its_time_once():
    original_run = run_in_process("demo", "no-adaptation", tasks=["books:dvd", "books:kitchen"])
    suite = write_suite("named", '{ first = "books->dvd", second = "books->kitchen" }')
    assert not run_in_process(suite, "no-adaptation", tasks="first").jobs
    outcome = run_in_process(suite, "no-adaptation")
    assert (outcome.jobs, outcome.reused_count) == ([], 2)
    assert list(get_predictions(outcome.entries).values()) == list(
        get_predictions(original_run.entries).values()
    )
    (row,) = cdsc_bench.leaderboard(suite).entries
    assert (list(row.tasks), row.rank) == (["first", "second"], 1)
    assert row.seconds == original_run.leaderboard.entries[0].seconds


@pytest.mark.parametrize("options", [{"force": True}, {"target_size": 9}, {"source_size": 20}])
def test_another_protocol_or_force_reuses_nothing(options):
    run_in_process("demo", "no-adaptation", tasks="books:dvd")
    suite = write_suite("other", ["books->dvd"])
    assert len(run_in_process(suite, "no-adaptation", dry_run=True, **options).jobs) == 1


def test_another_suites_result_is_not_reused_after_an_input_file_changes(tmp_path):
    weights_path = tmp_path / "weights.txt"
    weights_path.write_text("1")
    plugins = [write_method(tmp_path / "reader.py", fit=f"open({str(weights_path)!r}).close()")]
    run_in_process("demo", "reader", tasks="books:dvd", seeds=1, plugins=plugins)
    suite = write_suite("other", ["books->dvd"])
    assert not run_in_process(suite, "reader", plugins=plugins, dry_run=True).jobs
    weights_path.write_text("22")
    assert len(run_in_process(suite, "reader", plugins=plugins, dry_run=True).jobs) == 1


def test_several_suites_run_sequentially_after_all_are_validated(workspace):
    command = ["run", "--method", "no-adaptation", "--debug", "--no-mlflow", "--format", "json"]
    command += ["--suite", str(write_suite("first", ["books->dvd"]))]
    assert CliRunner().invoke(main, [*command, "--suite", "missing"]).exit_code == 2
    assert not (workspace / "results").exists()
    second_suite = write_suite("second", ["books->dvd", "dvd->books"])
    result = CliRunner().invoke(main, [*command, "--suite", str(second_suite)])
    assert [document["suite"] for document in json.loads(result.stdout)] == ["first", "second"]
    assert "Reused 1 of 2 results." in result.stderr


def test_a_source_only_model_that_two_runs_trained_is_timed_once():
    run_in_process("demo", "no-adaptation", tasks="books:dvd")
    outcome = run_in_process("demo", "no-adaptation", tasks=["books:dvd", "books:kitchen"])
    first_fit, second_fit = outcome.entries[0].fits
    feature_seconds = sum_feature_costs(first_fit.features + second_fit.features)
    expected = first_fit.seconds + second_fit.scoring_seconds["books->kitchen"] + feature_seconds
    assert outcome.leaderboard.entries[0].seconds == pytest.approx(expected)
