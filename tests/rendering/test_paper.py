"""Tables and figures for a paper: subsets of tasks, captions, columns and sizes."""

import re
import shutil
import subprocess
from pathlib import Path
from statistics import fmean

import pytest
from click.testing import CliRunner
from matplotlib import style
from matplotlib.image import imread

from cdsc_bench import InputError, compare, leaderboard, render, save_figure
from cdsc_bench.cli import main
from cdsc_bench.rendering.figures import RC_PARAMS, build_figure, save_panels
from cdsc_bench.rendering.panels import Panel, Series
from cdsc_bench.rendering.task_panels import build_task_panel

from support.simulated import simulate_entry

TASKS = ["books->dvd", "kitchen->video"]


def run_leaderboard(*arguments):
    result = CliRunner().invoke(main, ["leaderboard", "--suite=demo", *arguments])
    assert result.exit_code == 0, result.output


def test_a_subset_of_tasks_has_its_own_means_ranks_tests_and_published_rows():
    entries = ["mla", "no-adaptation", "XLNet"]
    full_rows = {row.name: row for row in leaderboard("amazon20", entries=entries).entries}
    report = leaderboard("amazon20", entries=entries, tasks=TASKS)
    for row in report.entries:
        expected = fmean(full_rows[row.name].tasks[task]["accuracy"] for task in TASKS)
        assert row.accuracy == pytest.approx(expected)
    assert [row.rank for row in report.entries] == [1, 2, None]
    table = render(report, "markdown", against="no-adaptation")
    assert re.findall(r"^\| (\S+)", table, re.MULTILINE) == ["Task", *TASKS, "Mean"]
    is_significant = compare("mla", "no-adaptation", "amazon20", tasks=TASKS).mean.estimate.p < 0.05
    assert (r"\*" in table.splitlines()[6]) == is_significant


def test_a_task_table_has_no_empty_row_and_no_mark_without_a_score():
    simulate_entry("first", 0.9, tasks=["books:dvd", "dvd:books"])
    simulate_entry("second", 0.6, tasks=["books:dvd", "dvd:books"])
    table = render(leaderboard("demo"), "markdown", against="second")
    assert re.findall(r"^\| (\S+)", table, re.MULTILINE) == ["Task", "books->dvd", "dvd->books"]


def test_the_command_sets_names_columns_caption_and_label():
    simulate_entry("first")
    run_leaderboard(
        *("--display-name", "first", "Ours & co"),
        *("--column=macro_f1", "--column=seeds", "--caption=Top 5%", "--label=tab:main"),
        "--output=table.tex",
    )
    latex = Path("table.tex").read_text()
    assert "\\caption{Top 5\\%.}\n\\label{tab:main}" in latex
    assert re.search(r"Entry +& +F1 +& +Seeds +\\\\", latex)
    assert r"Ours \& co" in latex
    assert "Clean" not in latex


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": ["gian"]}, "Did you mean 'gain'"),
        ({"columns": ["gain"], "per": "task"}, "one row per entry"),
        ({"format": "csv", "caption": "text"}, "do not apply to --format csv"),
        ({"label": "tab:main"}, "needs --format latex"),
        ({"format": "latex", "label": r"a}\input{b"}, "only ASCII letters"),
    ],
)
def test_an_option_that_cannot_be_applied_is_rejected(options, message):
    with pytest.raises(InputError, match=message):
        render(leaderboard("demo"), **options)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex with booktabs")
def test_wide_tables_compile_and_keep_every_number():
    report = leaderboard("amazon20", tasks=TASKS)
    tables = [render(report, "latex", label="tab:a"), render(report, "latex", against="mla")]
    preamble = r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}\begin{document}"
    Path("paper.tex").write_text("\n".join([preamble, *tables, r"\end{document}"]))
    process = subprocess.run(["pdflatex", "-interaction=nonstopmode", "paper"], capture_output=True)
    assert process.returncode == 0, process.stdout.decode(errors="replace")
    assert b"Overfull" not in process.stdout
    assert re.findall(r"newlabel\{(.*?)\}", Path("paper.aux").read_text())[0] == "tab:a"
    numbers = re.findall(r"\d+\.\d\d", render(report, "markdown", against="mla"))
    assert sorted(re.findall(r"\d+\.\d\d", tables[1])) == sorted(numbers)


def test_the_figure_shows_each_score_with_its_interval():
    simulate_entry("first", seeds=[None])
    report = leaderboard("demo", tasks=["books:dvd", "dvd:books"])
    (row,), (series,) = report.entries, build_task_panel(report).series
    expected = [*(scores["accuracy"] for scores in row.tasks.values()), row.accuracy]
    assert series.y == pytest.approx([100 * score for score in expected])
    assert series.margins[-1] == pytest.approx(100 * row.margin)


def test_the_command_saves_a_figure_with_its_title_and_size():
    simulate_entry("first")
    options = ["--figure=figure.svg", "--figure-title=My $title$", "--figure-size=5x3"]
    run_leaderboard("--task=books:dvd", *options)
    svg = Path("figure.svg").read_text()
    assert 'width="360pt" height="216pt"' in svg
    assert "My $title$" in svg
    with pytest.raises(InputError, match="from 1 to 40 inches"):
        save_figure(leaderboard("demo"), "figure.png", size=(600, 400))


def test_long_texts_in_a_small_figure_do_not_reach_its_edges():
    series = [Series(f"{'W' * 40} {index}", "points", [0, 1], [index, 2]) for index in range(2)]
    text = "A Very Wide Title With Many Words " * 2
    panel = Panel(text, text, text, series, tick_labels=["W" * 20, "second"])
    save_panels([panel], Path("figure.png"), text, (3.3, 3))
    pixels = imread("figure.png")
    assert pixels.shape[:2] == (450, 495)
    assert all(edge.min() == 1 for edge in (pixels[[0, -1]], pixels[:, [0, -1]]))


def test_a_figure_that_is_too_small_for_its_text_is_enlarged_with_a_warning(caplog):
    series = [Series(f"series number {index}", "line", [0, 1], [index, 2]) for index in range(9)]
    with style.context(["default", RC_PARAMS]):
        figure = build_figure([Panel("", "x", "y", series)], "title", (1, 1))
    assert figure.get_figheight() > 1
    assert "does not fit in a figure of 1x1 inches" in caplog.text
