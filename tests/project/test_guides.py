"""Run each guide's `sh`, `python` and `toml` blocks in order, and check what they produce.

A block that starts with `# NAME` is saved as that file.
"""

import csv
import os
import re
import runpy
import shlex
import subprocess
import sys
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

import cdsc_bench
from cdsc_bench.cli import main
from cdsc_bench.results.workspace import Workspace

from support.helpers import REPOSITORY_ROOT, run_in_process
from support.tables import REVIEWS, format_delimited, save_file

GUIDES_DIRECTORY = REPOSITORY_ROOT / "docs" / "guides"
TINY_BERT = REPOSITORY_ROOT / "tests" / "fixtures" / "models" / "bert"


def find_blocks(page):
    text = page.read_text("utf-8")
    return re.findall(r"^```(sh|python|toml)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def run_command(line):
    """Run one line of a shell block, and return its standard output."""
    program, *arguments = shlex.split(os.path.expandvars(line), comments=True)
    if program == "cdsc-bench":
        if arguments[0] in ("run", "study", "train"):
            arguments += ["--debug", "--no-mlflow"]
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert result.exit_code == 0, f"{line}\n{result.output}"
        return result.stdout
    if program == "pip":  # Install into a directory on the path, not into this environment.
        options = ["--no-index", "--no-deps", "--no-build-isolation", "--target=site"]
        arguments = ["install", *options, arguments[-1]]
    return subprocess.check_output([sys.executable, "-m", program, *arguments], text=True)


@pytest.fixture
def run_guide(tmp_path, monkeypatch):
    """Return a function that runs a page's blocks, and returns its commands' output."""
    (tmp_path / "site").mkdir()
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    monkeypatch.setattr(cdsc_bench, "run", run_in_process)

    def run_blocks(page):
        outputs = []
        for language, block in find_blocks(GUIDES_DIRECTORY / page):
            if language == "sh":
                outputs += map(run_command, block.replace("\\\n", "").splitlines())
            elif header := re.match(r"# (\S+)\n", block):
                save_file(header[1], block)
            elif language == "python":
                runpy.run_path(save_file("example.py", block))
        return "".join(outputs)

    return run_blocks


def get_rows(suite="demo", **options):
    """Return the measured rows of the workspace's leaderboard, by name."""
    rows = cdsc_bench.leaderboard(suite, places=["workspace"], **options).entries
    return {row.name: row for row in rows if row.origin == "measured"}


def test_every_guide_with_examples_has_a_test():
    pages = [page.stem for page in GUIDES_DIRECTORY.glob("*.md") if find_blocks(page)]
    expected_tests = {f"test_{page.replace('-', '_')}_guide" for page in pages}
    assert expected_tests - globals().keys() == set()


def test_readme(run_guide):
    run_guide(REPOSITORY_ROOT / "README.md")
    row = get_rows()["svm"]
    assert row.complete
    assert row.accuracy > 0.6


def test_running_guide(run_guide):
    run_guide("running.md")
    row = get_rows()["mla:clusters=3"]
    assert (list(row.tasks), row.seeds) == (["books->dvd"], 3)


def test_methods_guide(run_guide):
    assert "clusters" in run_guide("methods.md")
    rows = get_rows()
    assert rows["mla"].gain == pytest.approx(rows["mla"].accuracy - rows["no-adaptation"].accuracy)


def test_leaderboard_guide(run_guide):
    run_guide("leaderboard.md")
    [shipped_row] = cdsc_bench.leaderboard("amazon-multi12", entries=["no-adaptation"]).entries
    assert f"{100 * shipped_row.accuracy:.2f}" in Path("table.tex").read_text("utf-8")
    [entry_file] = Path("entries/results/demo").iterdir()
    assert "no-adaptation:min_count=2" in entry_file.read_text("utf-8")


def test_reporting_guide(run_guide):
    run_guide("reporting.md")
    assert "Self-training" in Path("pairs.tex").read_text("utf-8")
    assert Path("pairs.pdf").read_bytes().startswith(b"%PDF")


def test_external_predictions_guide(run_guide):
    run_guide("external-predictions.md")
    [entry] = Workspace().read_entries("demo", "tfidf")
    results = {task.name: result for (task, _), result in entry.cells().items()}
    own_scores = pd.read_csv("own-scores.csv", index_col=0)
    assert sorted(results) == sorted(own_scores.index)
    for task_name, expected in own_scores.iterrows():
        assert results[task_name].scores.accuracy == expected["accuracy"]
        for metric in "log_loss", "auroc":
            assert results[task_name].metrics[metric] == pytest.approx(expected[metric], abs=1e-12)


def test_metrics_guide(run_guide):
    output = run_guide("metrics.md")
    assert "Ranked by log loss (lower is better)" in output
    assert "Ranked by worst-recall" in output
    assert "mcc of" in output
    assert "Perfect calibration" in Path("reliability.svg").read_text("utf-8")


def test_protocols_guide(run_guide):
    run_guide("protocols.md")
    rows = get_rows()
    assert len([name for name in rows if name.startswith("mla")]) == 4
    assert "ila:effective=0.5|0.7|0.9@reverse" in rows
    assert rows["no-adaptation@in-domain"].unranked == "in-domain"
    oracle = rows["ila:effective=0.5|0.9@oracle"]
    assert oracle.unranked == "oracle"
    best_accuracy = max(rows[f"ila:effective={value}"].accuracy for value in (0.5, 0.9))
    assert oracle.accuracy == pytest.approx(best_accuracy)
    assert list(get_rows(target_split="holdout")) == ["ila"]


def test_studies_guide(run_guide, monkeypatch):
    run_study = cdsc_bench.study

    def run_study_in_process(*arguments, **options):
        return run_study(*arguments, **options | {"debug": True, "mlflow": False})

    monkeypatch.setattr(cdsc_bench, "study", run_study_in_process)
    run_guide("studies.md")
    assert "</svg>" in Path("eta.svg").read_text("utf-8")
    assert {f"mla:eta={eta}" for eta in (0.1, 0.3, 0.5, 0.7, 0.9)} <= get_rows().keys()


def test_own_data_guide(run_guide):
    new_review = next(row for row in REVIEWS if (row.domain, row.label) == ("kitchen", "positive"))
    save_file("reviews.csv", format_delimited(REVIEWS))
    save_file("export.csv", format_delimited(REVIEWS, ["Review", "Stars", "Shop"]).encode("cp1252"))
    save_file("new.csv", format_delimited([[new_review.text]], ["text"]))
    for domain in "books", "kitchen":
        rows = [row[:2] for row in REVIEWS if row.domain == domain]
        save_file(f"{domain}.csv", format_delimited(rows, ["text", "label"]))

    run_guide("own-data.md")

    assert (
        len(get_rows(cdsc_bench.DataFile(["kitchen.csv", "books.csv"]))["no-adaptation"].tasks) == 2
    )
    assert len(get_rows(cdsc_bench.DataFile("reviews.csv"))["ila"].tasks) == 12
    assert list(get_rows("shops.toml")["ila"].tasks) == ["books->kitchen", "books+dvd->kitchen"]
    [prediction] = csv.DictReader(Path("out.csv").read_text("utf-8-sig").splitlines())
    assert (prediction["text"], prediction["predicted_label"]) == (new_review.text, "positive")


def test_training_guide(run_guide, monkeypatch):
    monkeypatch.setattr(cdsc_bench, "train", partial(cdsc_bench.train, debug=True, mlflow=False))
    save_file("reviews.csv", format_delimited(REVIEWS))
    save_file("new.csv", format_delimited([[REVIEWS[0].text]], ["text"]))

    assert "Estimated accuracy" in run_guide("training.md")

    for name in ["labelled.csv", "centroid.csv"]:
        [prediction] = csv.DictReader(Path(name).read_text("utf-8-sig").splitlines())
        assert prediction["predicted_label"] == REVIEWS[0].label


def test_plugins_guide(run_guide):
    for domain in ["hotels", "restaurants"]:
        directory = Path("reviews", domain)
        directory.mkdir(parents=True)
        for label in ["negative", "positive"]:
            (directory / f"{label}.txt").write_text(f"A {label} view of {domain}.\n" * 5)

    run_guide("plugins.md")

    assert get_rows(plugins=["my-method.py"])["my-method:min_count=2"].accuracy > 0.6
    assert get_rows("shops", plugins=["shops.py"])["no-adaptation"].accuracy == 1
    methods = ["overlap", "no-adaptation"]
    run_in_process("demo", methods, tasks=["books:dvd"], seeds=1, plugins=["overlap.py"])
    assert get_rows(plugins=["overlap.py"])["overlap"].gain is not None


def test_backends_guide(run_guide):
    run_guide("backends.md")
    options = {"backend": "my-device", "plugins": ["my-device.py"], "tasks": ["books:dvd"]}
    [entry] = run_in_process("demo", ["mlp:epochs=1"], seeds=1, **options).entries
    assert entry.configuration.backend == "my-device"


def test_transformers_guide(run_guide, monkeypatch):
    monkeypatch.setenv("MODEL", str(TINY_BERT))
    run_guide("transformers.md")
    uses_target = {name.partition(":")[0]: row.uses_target for name, row in get_rows().items()}
    assert uses_target == {"adversarial": True, "pseudo-label": True, "neighbors": False}

    # A stage or a loss that had no effect would leave the source-only probabilities.
    source = save_file("source.csv", format_delimited(REVIEWS[:40]))
    target = save_file("target.csv", format_delimited(REVIEWS[40:50]))
    probabilities = set()
    for method in ["transformer", "adversarial", "pseudo-label"]:
        predictions = cdsc_bench.predict(
            f"{method}:model={TINY_BERT},steps=4,learning_rate=1e-3",
            source,
            target,
            plugins=["adversarial.py", "pseudo_label.py"],
        )
        probabilities.add(tuple(prediction.probability for prediction in predictions))
    assert len(probabilities) == 3
