"""The six studies, checked against separate runs and closed forms."""

import csv
import json
import time
from collections import Counter
from dataclasses import dataclass
from functools import partial
from math import log
from pathlib import Path
from statistics import fmean
from xml.etree import ElementTree

import numpy as np
import pytest

import cdsc_bench
from cdsc_bench import Documents, InputError, Method, render
from cdsc_bench.data.benchmark import Benchmark
from cdsc_bench.data.protocol import Protocol
from cdsc_bench.registry.discovery import Registry
from cdsc_bench.rendering.panels import Panel, Series
from cdsc_bench.rendering.text_table import Column, TextTable
from cdsc_bench.results.workspace import Workspace
from cdsc_bench.studies.domain_distances import compute_kl_divergence, compute_proxy_a_distance
from cdsc_bench.studies.storage import load_studies, save_study

from support.helpers import REPOSITORY_ROOT, run_cli, run_in_process, write_method

run_study = partial(cdsc_bench.study, debug=True, mlflow=False)
SINGLE_TASK_OPTIONS = {"tasks": ["books:dvd"], "seeds": 2}
SUITE_WITH_PUBLISHED_RESULTS = """
dataset = "demo"
tasks = ["books->dvd", "books->kitchen", "dvd->kitchen"]

[[published]]
name = "Plain"
citation = "A paper"
method = "no-adaptation"
accuracy = 70
tasks = {"books->dvd" = 60, "books->kitchen" = 70, "dvd->kitchen" = 80}

[[published]]
name = "Weighted"
citation = "A paper"
method = "ila"
accuracy = 74

[studies.sensitivity]
methods = ["ila:effective=0.9|0.5"]

[studies.few-shot]
references = ["Plain"]

[[studies.few-shot.published]]
name = "Non-monotonic"
citation = "A paper"
sizes = [10, 20, 40, 80]
accuracy = {books = [75, 55, 69, 90], dvd = [75, 55, 75, 90]}
margin = {books = [1, 1, 10, 1]}
"""


@pytest.fixture
def suite_file():
    Path("paper.toml").write_text(SUITE_WITH_PUBLISHED_RESULTS)
    return "paper.toml"


def measure_accuracy(*arguments, **options):
    return run_in_process(*arguments, **options).leaderboard.entries[0].accuracy


def filter_records(result, key):
    return [record for record in result.records if key in record]


def test_sampling_with_replacement_repeats_rows_and_is_stratified():
    overrides = {"source_size": 200, "source_draw": "replacement"}
    benchmark = Benchmark.open("demo", Registry(), **overrides).load()
    corpus = benchmark.corpus
    label_index, task = corpus.label_index, benchmark.suite.tasks[0]
    all_rows = label_index.get_row_indices(task.source)
    draws = [benchmark.protocol.get_source_rows(label_index, task, seed) for seed in range(50)]
    for rows in draws:
        assert set(rows) < set(all_rows)
        assert np.bincount(label_index.label[rows]).tolist() == [100, 100]
    expected = len(all_rows) * (1 - (1 - 2 / len(all_rows)) ** 100)
    assert fmean(len(set(rows)) for rows in draws) == pytest.approx(expected, abs=2)


def test_few_shot_scores_match_a_separate_run_at_each_size(tmp_path):
    result = run_study("few-shot", "demo", "no-adaptation", sizes=[100, 20], **SINGLE_TASK_OPTIONS)
    assert [record["source_size"] for record in result.records] == [20, 100]
    for record in result.records:
        size = {"source_size": record["source_size"], "source_draw": "replacement"}
        expected_accuracy = measure_accuracy(
            "demo", "no-adaptation", workspace=tmp_path / "other", **size, **SINGLE_TASK_OPTIONS
        )
        assert record["score"] == pytest.approx(expected_accuracy)
        assert not run_in_process(
            "demo", "no-adaptation", dry_run=True, **size, **SINGLE_TASK_OPTIONS
        ).jobs


def test_the_crossover_is_the_size_from_which_a_curve_stays_above_the_reference(suite_file):
    def find_crossover(**options):
        result = run_study("few-shot", suite_file, "no-adaptation", sizes=[20], seeds=1, **options)
        return filter_records(result, "reference")[-1], render(result, "markdown")

    row, text = find_crossover(tasks=["books:dvd"])
    assert (row["entry"], row["reference_score"]) == ("Non-monotonic (published)", 0.6)
    assert (row["passes_at"], row["clearly_at"]) == (40, 80)
    assert "covers every target of its source" in text

    # The mean over the three tasks is 71 at 40 labels, and two sources have no joint margin.
    row, text = find_crossover()
    assert (row["reference_score"], row["passes_at"], row.get("clearly_at")) == (0.7, 40, None)
    assert "covers every target" not in text

    row, _ = find_crossover(references=["no-adaptation"])
    assert row["reference_score"] == pytest.approx(measure_accuracy(suite_file, "no-adaptation"))


def test_steps_measures_each_pair_of_size_and_swept_value():
    result = run_study(
        "steps", "demo", "ila:max_steps=20|1", sizes=[40, 200], **SINGLE_TASK_OPTIONS
    )
    scores = {
        (record["source_size"], record["value"]): record["score"] for record in result.records
    }
    assert list(scores) == [(40, 1), (40, 20), (200, 1), (200, 20)]
    for (size, steps), score in scores.items():
        expected_accuracy = measure_accuracy(
            "demo", f"ila:max_steps={steps}", source_size=size, **SINGLE_TASK_OPTIONS
        )
        assert score == pytest.approx(expected_accuracy)


def test_sensitivity_marks_the_oracle_and_compares_gains_with_the_published_gain(suite_file):
    result = run_study("sensitivity", suite_file, seeds=1, select=["source"])
    rules = {record["rule"]: record for record in filter_records(result, "rule")}
    assert {rule: record["unranked"] for rule, record in rules.items()} == {
        "default": None,
        "source": None,
        "oracle": "oracle",
    }
    rows = run_in_process(suite_file, "ila:effective=0.5|0.9").leaderboard.entries
    oracle_accuracy = fmean(
        max(row.tasks[task]["accuracy"] for row in rows) for task in result.tasks
    )
    gain = oracle_accuracy - measure_accuracy(suite_file, "no-adaptation")
    assert rules["oracle"]["gain"] == pytest.approx(gain)
    (line,) = (line for line in render(result, "markdown").splitlines() if "used target" in line)
    assert f" {gain / 0.04:.0%} |" in line
    assert "The default is 0.7." in render(result, "markdown")

    (entry,) = run_in_process(suite_file, "ila:effective=0.5|0.9@source", seeds=1).entries
    expected_counts = Counter(result.chosen for result in entry.cells().values())
    value_records = filter_records(result, "value")
    reported_counts = Counter(
        {record["entry"]: record["chosen_by_source"] for record in value_records}
    )
    assert reported_counts == expected_counts


def test_a_reference_method_ignores_the_source_size_of_the_suite():
    Path("few.toml").write_text('dataset = "demo"\nsource_size = 10\ntasks = ["books->dvd"]')
    options = {"sizes": [20], "references": ["no-adaptation"], "seeds": 1}
    result = run_study("few-shot", "few.toml", "no-adaptation", **options)
    (row,) = filter_records(result, "reference")
    expected_accuracy = measure_accuracy("demo", "no-adaptation", tasks="books:dvd")
    assert row["reference_score"] == pytest.approx(expected_accuracy)


def test_sensitivity_accepts_categorical_values_and_a_method_without_a_baseline():
    result = run_study(
        "sensitivity", "demo", "no-adaptation:binary=true|false", **SINGLE_TASK_OPTIONS
    )
    assert result.panels[0].tick_labels == ["true", "false"]
    assert not filter_records(result, "gain")


@dataclass
class SleepingMethod(Method):
    name = "sleeper"
    uses_target = False
    steps: int = 1

    def fit(self, source, target, context):
        time.sleep(self.steps / 100)

    def predict_proba(self, documents):
        time.sleep(len(documents) / 1000)
        return np.full((len(documents), 2), 0.5)


def test_runtime_separates_training_time_from_scoring_time():
    tasks = ["books:dvd", "books:kitchen"]
    result = run_study(
        "runtime", "demo", SleepingMethod, steps=[1, 20], sizes=[60, 200], tasks=tasks, seeds=2
    )
    min_seconds = {(record["part"], record["value"]): record["least"] for record in result.records}
    expected_seconds = {
        ("training", 1): 0.01,
        ("training", 20): 0.2,
        ("scoring", 60): 0.06,
        ("scoring", 200): 0.2,
    }
    assert min_seconds.keys() == expected_seconds.keys()
    for key, seconds in expected_seconds.items():
        assert seconds <= min_seconds[key] < seconds + 0.055


def test_transferability_ranks_the_sources_of_each_target():
    result = run_study("transferability", "demo", "no-adaptation")
    tasks = run_in_process("demo", "no-adaptation").leaderboard.entries[0].tasks
    assert len(result.records) == len(tasks)
    cells = {column.heading: column.cells for column in result.tables[0].columns}
    rows = zip(cells["Target"], cells["Best source"], cells["Worst source"], strict=True)
    for target, best_source, worst_source in rows:
        scores = {
            name: record["accuracy"] for name, record in tasks.items() if name.endswith(target)
        }
        assert scores[f"{best_source}->{target}"] == max(scores.values())
        assert scores[f"{worst_source}->{target}"] == min(scores.values())


def test_kl_divergence_matches_the_closed_form():
    p, q = Documents(["aa aa aa", "bb"]), Documents(["bb cc"])
    pairs = [(4 / 7, 1 / 5), (2 / 7, 2 / 5), (1 / 7, 2 / 5)]
    assert compute_kl_divergence(p, q) == pytest.approx(sum(a * log(a / b) for a, b in pairs))


@pytest.mark.parametrize(("in_domain_fraction", "distance"), [(1, 0), (0.5, 1), (0, 2)])
def test_the_a_distance_is_linear_in_the_out_of_domain_fraction(in_domain_fraction, distance):
    rng = np.random.default_rng(0)

    def generate_texts(letter, count):
        return [
            " ".join(f"{letter}{word_id}" for word_id in rng.integers(50, size=9))
            for _ in range(count)
        ]

    in_domain_count = int(400 * in_domain_fraction)
    source = generate_texts("a", 1200)
    target = generate_texts("a", in_domain_count) + generate_texts("b", 400 - in_domain_count)
    actual = compute_proxy_a_distance(Documents(source), Documents(target))
    assert actual == pytest.approx(distance, abs=0.15)


def test_divergence_reports_the_gain_and_distances_of_each_task():
    Path("mixed.toml").write_text('dataset = "demo"\ntasks = ["books+kitchen->dvd", "books->dvd"]')
    result = run_study("divergence", "mixed.toml", ["no-adaptation", "ila"])
    multi_source, single_source = result.records
    assert multi_source["kl_nearest"] == single_source["kl"] < multi_source["kl_farthest"]
    assert "kl_between_sources" not in single_source
    ila_accuracy = measure_accuracy("demo", "ila", **SINGLE_TASK_OPTIONS)
    baseline = measure_accuracy("demo", "no-adaptation", **SINGLE_TASK_OPTIONS)
    assert single_source["gain"] == pytest.approx(ila_accuracy - baseline)


def test_domain_names_are_not_interpreted_as_markup_in_any_figure_format():
    names = ["$\\nope{$", "_<b>&", "third"]
    with Path("custom.csv").open("w", newline="") as file:
        rows = [
            (f"{word} {index} of {name}", word, name)
            for name in names
            for word in ("good", "bad")
            for index in range(9)
        ]
        csv.writer(file).writerows([("text", "label", "domain"), *rows])
    files = [Path("new", f"figure.{suffix}") for suffix in ("png", "pdf", "SVG")]
    result = run_study(
        "transferability", cdsc_bench.DataFile("custom.csv"), "no-adaptation", figures=files
    )
    assert result.score == "clean_accuracy"
    assert [file.read_bytes()[:4] for file in files] == [b"\x89PNG", b"%PDF", b"<?xm"]
    assert set(ElementTree.parse(files[2]).getroot().itertext()) >= set(names)


@pytest.mark.parametrize(
    ("name", "options", "expected_message"),
    [
        ("fewshot", {}, "Did you mean 'few-shot'"),
        ("few-shot", {"size": [10]}, "Did you mean 'sizes'"),
        ("few-shot", {"sizes": [10, 10**6]}, "has only .* documents"),
        ("few-shot", {"sizes": [10, 0]}, r">= 1 - at `\$.sizes"),
        ("few-shot", {"sizes": [1, 10]}, "is less than the 2 classes"),
        ("few-shot", {"source_size": 10}, "pass --sizes instead"),
        ("few-shot", {"references": ["unknown"]}, "Unknown reference"),
        ("few-shot", {"figures": "figure.jpg"}, ".png, .svg or .pdf"),
        ("steps", {"methods": "ila"}, "no parameter named steps"),
        ("sensitivity", {"methods": "ila"}, "needs a sweep"),
        ("sensitivity", {"methods": "ila:mix=0|1,rate=1|2"}, "sweeps mix and rate"),
        ("sensitivity", {"select": ["best"]}, "Unknown selection rule"),
        ("runtime", {"methods": "ila:binary=true|false"}, "binary, which is not numeric"),
        ("transferability", {"tasks": ["books:dvd"]}, "No target has two sources"),
        ("transferability", {"source_draw": "replacement"}, "requires --source-size"),
        ("divergence", {"methods": "no-adaptation"}, "declares a source-only baseline"),
        ("divergence", {"target_size": 3}, "too small"),
    ],
)
def test_invalid_input_is_rejected_before_any_job(name, options, expected_message, workspace):
    with pytest.raises(InputError, match=expected_message):
        run_study(name, "demo", **options)
    assert not (workspace / "results").exists()


def test_the_command_runs_in_workers_and_logs_each_point_to_mlflow(store):
    arguments = "study few-shot --suite demo --method ila --task books:dvd --sizes 20,50 --seeds 1"
    records = json.loads(run_cli(*arguments.split(), "--jobs", 2, "--format", "json").stdout)[
        "records"
    ]
    runs = store.search_runs([store.get_experiment_by_name("demo").experiment_id])
    logged_values = {
        int(run.data.params["protocol.source_size"]): run.data.metrics["accuracy/books to dvd"]
        for run in runs
    }
    assert logged_values == pytest.approx(
        {record["source_size"]: record["score"] for record in records}
    )


def test_a_failed_job_is_reported_and_other_results_are_stored(tmp_path):
    plugin = write_method(tmp_path / "failing.py", "assert len(source) > 20, 'too few'")
    arguments = "--suite demo --method failing --task books:dvd --seeds 1 --no-mlflow --jobs 1"
    process = run_cli(
        "study", "few-shot", *arguments.split(), "--plugin", plugin, "--sizes=10,50", status=1
    )
    assert "too few" in process.stderr
    assert "1 of 2 jobs failed" in process.stderr
    ranking = cdsc_bench.leaderboard("demo", source_size=50, source_draw="replacement")
    assert [row.name for row in ranking.entries] == ["failing"]


def test_the_suite_defaults_example_in_the_guide_runs():
    guide = (REPOSITORY_ROOT / "docs" / "guides" / "studies.md").read_text()
    defaults = guide.split("```toml")[1].split("```")[0]
    Path("custom.toml").write_text(f'dataset = "demo"\ntasks = ["books->dvd"]\n{defaults}')
    rows = csv.DictReader(render(run_study("few-shot", "custom.toml", "ila"), "csv").splitlines())
    assert [(row["entry"], row["origin"], row["source_size"]) for row in rows] == [
        (*entry_and_origin, size)
        for entry_and_origin in [("ila", "measured"), ("BERT", "published")]
        for size in ("10", "100")
    ]


def test_a_study_file_of_format_1_loads_completely(recorded_workspace):
    (path,) = recorded_workspace.glob("studies/demo/*.json")
    stored_record = json.loads(path.read_text())
    (stored_table,) = stored_record["sheets"]
    stored_table["columns"]["<Left"] = ["a", "b"]  # The fixture has no left-aligned column.
    path.write_text(json.dumps(stored_record))
    workspace = Workspace(recorded_workspace)
    protocol = Protocol(**stored_record["protocol"])

    (result,) = load_studies(workspace, protocol)
    columns = [
        Column("Labels", ["20", "80"]),
        Column("no-adaptation", ["65.38 ±3.37", "74.50 ±8.73"]),
        Column("Left", ["a", "b"], "left"),
    ]
    assert result.tables == [TextTable(stored_table["title"], columns, stored_table["notes"])]
    series = Series(**stored_record["panels"][0]["series"][0])
    assert result.panels == [Panel("", "Source labels", "Accuracy (%)", [series], [20, 80], [])]
    assert result.subtitle == stored_record["facts"]
    for field in "name", "records", "score", "tasks", "seeds":
        assert getattr(result, field) == stored_record[field]

    save_study(result, workspace, [], result.score)
    assert json.loads(path.read_text())["format"] == 2
    (reloaded_study,) = load_studies(workspace, protocol)
    assert (reloaded_study.tables, reloaded_study.records) == (result.tables, result.records)


@pytest.mark.parametrize("content", ["{", "[]", "{}", '{"panels": [1]}', '{"format": 3}'])
def test_an_unreadable_study_file_is_skipped_with_a_warning(content, recorded_workspace, caplog):
    (path,) = recorded_workspace.glob("studies/demo/*.json")
    protocol = Protocol(**json.loads(path.read_text())["protocol"])
    path.with_name("corrupt.json").write_text(content)
    assert len(load_studies(Workspace(recorded_workspace), protocol)) == 1
    assert "corrupt.json" in caplog.text
