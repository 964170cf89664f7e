"""The audit's counts against small hand-counted corpora and amazon5."""

from pathlib import Path

import pytest

import cdsc_bench
from cdsc_bench import render

from support.helpers import require_datasets, run_cli, run_in_process, write_method


@require_datasets("amazon5")
def test_the_audit_finds_the_repeats_and_the_overlap_of_amazon5():
    report = cdsc_bench.audit("amazon20")
    distinct_counts = [domain.distinct for domain in report.domains.values()]
    assert distinct_counts == [5844, 5717, 5705, 5822, 4219]
    overlap = {name: task.overlap for name, task in report.tasks.items() if task.overlap}
    assert overlap == {"books->video": 6, "dvd->video": 703, "video->books": 7, "video->dvd": 574}
    assert report.tasks["dvd->video"].worth["no-adaptation"] > 0


def test_the_audit_includes_the_domains_of_an_invalid_task():
    Path("a.csv").write_text("text,label,domain\na,x,p\nb,y,p\nc,x,q\nd,y,q\ne,z,q")
    report = cdsc_bench.audit(cdsc_bench.DataFile("a.csv"))
    assert (report.domains["q"].classes["z"], list(report.tasks)) == (1, ["q->p"])
    Path("a.csv").write_text("text,label,domain\na,x,p\nc,y,q")
    process = run_cli("data", "audit", "--data=a.csv")
    assert "x 100%" in process.stdout
    assert "Skipping the invalid task p->q." in process.stderr
    assert "only one class" in process.stderr


@pytest.mark.parametrize(
    ("text", "word_count"),
    [
        ("这本书很好", 5),
        ("新iPhone很好", 4),
        ("ดีมาก", 4),
        ("it's so-so", 2),
        ("it\u2019s so-so", 2),
    ],
)
def test_the_audit_counts_words_consistently_in_every_script(text, word_count):
    rows = f"text,label,domain\n{text},x,p\n{text},y,p\n👍,x,q\n👎,y,q"
    Path("a.csv").write_text(rows, "utf-8")
    p, q = cdsc_bench.audit(cdsc_bench.DataFile("a.csv")).domains.values()
    assert (p.median_words, q.empty) == (word_count, 0)


def test_the_audit_counts_conflicts_and_measures_the_effect_of_overlap(monkeypatch, tmp_path):
    rows = [("leaked text", "x", "books"), ("conflict", "y", "books"), ("conflict", "x", "books")]
    rows += [("leaked text", "x", "dvd")] * 2 + [("a b c", "y", "dvd"), ("", "x", "dvd")]
    monkeypatch.setattr("cdsc_bench_plugins.datasets.demo.Demo.read", lambda *_: rows)
    Path("custom.toml").write_text('dataset = "demo"\ntasks = ["books->dvd"]')
    run_in_process("custom.toml", ["first"], seeds=1, plugins=[write_method(tmp_path / "first.py")])
    report = cdsc_bench.audit("custom.toml")
    books, dvd, task = report.domains["books"], report.domains["dvd"], report.tasks["books->dvd"]
    assert (books.conflicting, dvd.conflicting, dvd.empty, dvd.median_words) == (1, 0, 1, 2)
    assert (dvd.classes, task.majority) == ({"x": 3, "y": 1}, 0.75)
    assert (task.repeats, task.overlap, task.worth) == (1, 2, {"first": 3 / 4 - 1 / 2})
    assert "+25.00" in render(report)
