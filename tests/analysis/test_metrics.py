"""Metric plugins in rankings, tests and diagnostics, against scikit-learn and simulations."""

import json
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from msgspec.structs import replace
from scipy.special import expit
from sklearn import metrics as reference
from sklearn.calibration import calibration_curve

import cdsc_bench
from cdsc_bench import InputError, Metric
from cdsc_bench.analysis.significance import InfluenceCalculator
from cdsc_bench.cli import main
from cdsc_bench.data.benchmark import Benchmark
from cdsc_bench.data.corpus import LabelIndex
from cdsc_bench.data.protocol import Protocol
from cdsc_bench.data.suite import Task
from cdsc_bench.registry.discovery import Registry
from cdsc_bench.results.entry import Configuration, Entry, FitRecord, TaskResult
from cdsc_bench.results.metrics import GroundTruth, get_stored_metrics
from cdsc_bench.results.serialization import decode_entry, encode_entry
from cdsc_bench.results.summary import Summary
from cdsc_bench.results.workspace import Workspace
from cdsc_bench.tracking.run_schema import build_metrics

from support.helpers import run_in_process
from support.simulated import build_entry, simulate_entry

REGISTRY = Registry()
PROBABILITY_METRICS = ["log_loss", "brier", "ece", "auroc"]
PROTOCOL = Protocol("s", 1, "d", "")
TASKS = [Task.parse("a:b"), Task.parse("a:c")]
PLUGIN = """
import numpy as np
from cdsc_bench import Metric, hookimpl

class Doubt(Metric):
    name, higher_is_better, uses_probabilities = "doubt", False, True

    def compute(self, predictions):
        rows = np.arange(len(predictions.labels))
        return 1 - predictions.probabilities[rows, predictions.labels].mean()

@hookimpl
def register_metrics(register):
    register(Doubt)
"""


def draw_probabilities(rng, labels, scale=1.0):
    """Draw calibrated probabilities, and multiply their log-odds by `scale`."""
    positive_probabilities = expit(scale * 2 * (2 * labels - 1 + rng.normal(size=len(labels))))
    return np.column_stack([1 - positive_probabilities, positive_probabilities])


def build_probability_entry(protocol, name, outputs):
    """Return an entry with `outputs`, which maps `(task, seed)` to the truth and probabilities."""
    metrics, finish_time = get_stored_metrics(REGISTRY), datetime(2020, 1, 1, tzinfo=UTC)
    fits = []
    for (task, seed), (truth, probabilities) in outputs.items():
        result = TaskResult.from_probabilities(task, truth, probabilities, metrics)
        fits.append(FitRecord(seed, 10, (result,), 0.5, 99.0, "test-device", {}, finish_time))
    configuration = Configuration(name, name, {}, "c0de", "cpu", "float64", uses_target=False)
    return Entry(protocol, configuration, tuple(fits))


@pytest.fixture
def outputs():
    """Store two entries with equal predicted classes, and one with labels alone."""
    benchmark, workspace, outputs = Benchmark.open("demo", REGISTRY).load(), Workspace(), {}
    for name, scale in ("calibrated", 1), ("overconfident", 10):
        rng, outputs[name] = np.random.default_rng(0), {}
        for task in benchmark.suite.tasks:
            truth = GroundTruth.from_task(benchmark.corpus.label_index, benchmark.protocol, task)
            for seed in 0, 1:
                outputs[name][task, seed] = truth, draw_probabilities(rng, truth.labels, scale)
        entry = build_probability_entry(benchmark.protocol, name, outputs[name])
        workspace.save_fragment(entry)
    simulate_entry("labels", 0.99)
    return outputs


def get_rows(**options):
    return {row.name: row for row in cdsc_bench.leaderboard("demo", **options).entries}


def test_json_has_every_built_in_metric_or_null(outputs):
    document = json.loads(cdsc_bench.render(cdsc_bench.leaderboard("demo"), "json"))
    metrics = {row["name"]: row["metrics"] for row in document["entries"]}
    pairs = [(truth.labels, output) for truth, output in outputs["overconfident"].values()]
    accuracies = [reference.accuracy_score(labels, rows.argmax(axis=1)) for labels, rows in pairs]
    expected = {
        "accuracy": np.mean(accuracies),
        "worst_task_accuracy": np.reshape(accuracies, (-1, 2)).mean(axis=1).min(),
        "log_loss": np.mean([reference.log_loss(*pair) for pair in pairs]),
    }
    assert {name: metrics["overconfident"][name] for name in expected} == pytest.approx(expected)
    assert {name for name, value in metrics["labels"].items() if value is None} == set(
        PROBABILITY_METRICS
    )


def test_a_loss_ranks_and_compares_in_its_direction(outputs):
    rows = get_rows(metrics=["log_loss", "accuracy"])
    assert [(row.name, row.rank) for row in rows.values()] == [
        ("calibrated", 1),
        ("overconfident", 2),
        ("labels", None),
    ]
    assert rows["overconfident"].tied is False
    comparison = cdsc_bench.compare("calibrated", "overconfident", "demo", metric="log_loss")
    assert comparison.mean.estimate.high < 0
    assert comparison.wins > comparison.losses == 0
    assert "calibrated is significantly better" in cdsc_bench.render(comparison, "markdown")
    with pytest.raises(InputError, match="'labels' has no value of log_loss"):
        cdsc_bench.compare("calibrated", "labels", "demo", metric="log_loss")
    with pytest.raises(InputError, match="log_loss"):
        get_rows(metrics=["logloss"])


@pytest.mark.parametrize("metric", ["ece", "worst_task_accuracy", "doubt"])
def test_every_view_shows_the_requested_metric(outputs, metric):
    Path("doubt.py").write_text(PLUGIN)
    leaderboard = cdsc_bench.leaderboard("demo", metrics=[metric], plugins=["doubt.py"])
    row = next(row for row in leaderboard.entries if row.name == "calibrated")
    value, margin = map(
        leaderboard.entry_set.ranking_metric.format_value, (row.metrics[metric], row.margin)
    )
    assert f"{value} ±{margin}" in cdsc_bench.render(leaderboard, "markdown")
    assert value in cdsc_bench.render(leaderboard, "markdown", against="overconfident")
    frame = leaderboard.to_pandas("seed").query("entry == 'calibrated'")
    task_scores = frame.groupby("task")[metric].mean()
    expected = task_scores.min() if metric == "worst_task_accuracy" else task_scores.mean()
    assert row.metrics[metric] == pytest.approx(expected)


def test_a_new_metric_is_computed_from_stored_probabilities(outputs):
    Path("doubt.py").write_text(PLUGIN)
    Path("custom.toml").write_text('dataset = "demo"\ntasks = ["books->dvd"]\nrank_by = "doubt"')
    expected = np.mean(
        [
            np.abs(truth.labels - probabilities[:, 1]).mean()
            for truth, probabilities in outputs["calibrated"].values()
        ]
    )
    leaderboard = cdsc_bench.leaderboard("demo", metrics="doubt", plugins="doubt.py")
    row = next(row for row in leaderboard.entries if row.name == "calibrated")
    assert row.metrics["doubt"] == pytest.approx(expected, abs=0.001)
    summary = leaderboard.entry_set.summaries["calibrated"]
    scores = leaderboard.entry_set.scorers["doubt"].score_entry(summary)
    assert ("doubt", row.metrics["doubt"], 0) in build_metrics(summary, [scores])
    with pytest.raises(InputError, match="invalid rank_by"):
        cdsc_bench.leaderboard("custom.toml")
    Path("doubt.py").write_text(PLUGIN.replace("False, True", "False, False"))
    with pytest.raises(InputError, match=r"(?s)'doubt' failed.*uses_probabilities"):
        cdsc_bench.leaderboard("demo", metrics="doubt", plugins="doubt.py")


def test_an_oracle_and_a_study_follow_the_direction_of_a_loss():
    options = {"tasks": ["books->dvd"], "seeds": 1}
    sweep = "no-adaptation:smoothing=0.01|1|100"
    settings = run_in_process("demo", sweep, **options).leaderboard.entries
    losses = [row.metrics["log_loss"] for row in settings]
    outcome = run_in_process("demo", sweep, select="oracle", metrics=["log_loss"], **options)
    (oracle,) = outcome.leaderboard.entries
    assert oracle.metrics["log_loss"] == min(losses) < max(losses)
    assert "--metric log_loss" in oracle.command
    study = cdsc_bench.study(
        "sensitivity",
        "demo",
        sweep,
        metric="log_loss",
        select=["oracle"],
        debug=True,
        mlflow=False,
        **options,
    )
    assert min(record["score"] for record in study.records) == pytest.approx(min(losses))
    assert f"{min(losses):.4f} ±" in cdsc_bench.render(study, "markdown")


def test_a_submitted_entry_keeps_exact_metrics_and_is_verified(outputs):
    original_row = get_rows(metrics=["log_loss"])["calibrated"]
    path = cdsc_bench.submit("calibrated", "demo", to="public")
    entry = decode_entry(path.read_bytes())
    assert {seed for (_, seed), result in entry.cells().items() if result.probabilities} == {0}
    submitted_row = get_rows(metrics=["log_loss"], workspace="public")["calibrated"]
    assert submitted_row.metrics == pytest.approx(original_row.metrics)
    assert 0.9 * original_row.margin < submitted_row.margin < 2 * original_row.margin
    assert cdsc_bench.verify(path)[0].passed
    entry.fits[0].results[0].metrics["auroc"] += 0.002
    path.write_bytes(encode_entry(entry))
    assert "claims auroc" in cdsc_bench.verify(path)[0].reason


def test_a_stored_result_without_probabilities_is_reused_until_it_is_forced():
    options = {"tasks": ["books->dvd"], "metrics": ["log_loss"]}
    (entry,) = run_in_process("demo", "no-adaptation", **options).entries
    (fit,) = entry.fits
    results = tuple(replace(result, metrics={}, probabilities=None) for result in fit.results)
    content = encode_entry(replace(entry, fits=(replace(fit, results=results),)))
    Workspace().get_entry_path(entry).write_bytes(content.replace(b'"format":2', b'"format":1'))
    cached_run = run_in_process("demo", "no-adaptation", **options)
    assert (cached_run.jobs, cached_run.leaderboard.entries[0].metrics["log_loss"]) == ([], None)
    assert "--force" in cdsc_bench.render(cached_run.leaderboard, "markdown")
    run_in_process("demo", "no-adaptation", force=True, **options)
    assert get_rows(**options)["no-adaptation"].metrics["log_loss"] > 0


def test_diagnostics_match_scikit_learn(outputs):
    leaderboard = cdsc_bench.leaderboard("demo", tasks=["books->dvd"])
    pairs = [pair for (task, _), pair in outputs["calibrated"].items() if task.name == "books->dvd"]
    labels = np.concatenate([truth.labels for truth, _ in pairs])
    matrices = {item.entry: item for item in cdsc_bench.compute_confusion(leaderboard).matrices}
    results = leaderboard.entry_set.summaries["calibrated"].entry.cells().values()
    probabilities = np.concatenate([result.unpack_probabilities() for result in results])
    predicted = np.concatenate([rows.argmax(axis=1) for _, rows in pairs])
    assert matrices["calibrated"].counts == reference.confusion_matrix(labels, predicted).tolist()

    reliability = cdsc_bench.compute_reliability(leaderboard)
    diagram = next(item for item in reliability.diagrams if item.entry == "calibrated")
    expected = calibration_curve(
        predicted == labels, probabilities.max(axis=1), n_bins=15, strategy="uniform"
    )
    actual = [(item.accuracy, item.confidence) for item in diagram.bins]
    assert np.array(actual) == pytest.approx(np.transpose(expected))
    assert reliability.omitted == ["labels"]


@pytest.mark.parametrize(
    ("command", "expected_text"), [("reliability", "Confidence"), ("confusion", "True class")]
)
def test_a_diagnostic_command_prints_a_table_and_saves_a_figure(outputs, command, expected_text):
    arguments = ["--suite=demo", "--entry=calibrated", "--task=books:dvd", "--figure=figure.svg"]
    assert expected_text in CliRunner().invoke(main, [command, *arguments]).stdout
    assert expected_text in Path("figure.svg").read_text("utf-8")


class ResampledAccuracy(Metric):
    name, bounds = "resampled", (0, 1)

    def compute(self, predictions):
        return np.mean(predictions.predicted == predictions.labels)


def draw_label_index(text_count, copy_count=1):
    text = np.repeat(np.arange(text_count), copy_count)
    return LabelIndex("", ("x", "y"), ("a", "b", "c"), text // 3 % 2, text % 3, text)


@pytest.mark.parametrize("seed_count", [1, 4])
def test_the_bootstrap_agrees_with_the_closed_form_on_duplicated_texts(seed_count):
    rng = np.random.default_rng(0)
    label_index = draw_label_index(1500, copy_count=4)
    metrics = REGISTRY.metrics["accuracy"](), ResampledAccuracy()
    calculators = [InfluenceCalculator(label_index, PROTOCOL, metric) for metric in metrics]
    summaries = []
    for name in "ab":
        text_effects, predictions = rng.normal(size=1500), {}
        for seed in range(seed_count):
            is_wrong = text_effects + rng.normal(size=1500) > 1
            for task in TASKS:
                truth = calculators[0].get_ground_truth(task)
                predictions[task, seed] = truth.labels ^ is_wrong[truth.text_ids]
        summaries.append(
            Summary.from_entry(build_entry(PROTOCOL, label_index, name, predictions), TASKS)
        )

    def estimate_difference(calculator):
        left, right = (calculator.compute_influence(summary, TASKS) for summary in summaries)
        return (left - right).compute_estimate()

    expected, actual = map(estimate_difference, calculators)
    assert actual.value == pytest.approx(expected.value)
    assert actual.margin == pytest.approx(expected.margin, rel=0.2)
    assert estimate_difference(InfluenceCalculator(label_index, PROTOCOL, metrics[1])) == actual


def test_intervals_have_the_width_of_the_sampling_distribution():
    rng = np.random.default_rng(0)
    label_index = draw_label_index(3000)
    names = [*PROBABILITY_METRICS, "worst_task_accuracy"]
    calculators = [
        InfluenceCalculator(label_index, PROTOCOL, REGISTRY.metrics[name]()) for name in names
    ]
    truths, estimates = list(map(calculators[0].get_ground_truth, TASKS)), []
    for _ in range(60):
        outputs = {
            (task, None): (truth, draw_probabilities(rng, truth.labels, scale=4))
            for task, truth in zip(TASKS, truths, strict=True)
        }
        summary = Summary.from_entry(build_probability_entry(PROTOCOL, "m", outputs), TASKS)
        estimates.append(
            [item.compute_influence(summary, TASKS).compute_estimate() for item in calculators]
        )
    for name, samples in zip(names, zip(*estimates, strict=True), strict=True):
        expected_width = 2 * 1.96 * np.std([sample.value for sample in samples], ddof=1)
        ratio = np.mean([sample.high - sample.low for sample in samples]) / expected_width
        assert 0.8 < ratio < 1.5, name
