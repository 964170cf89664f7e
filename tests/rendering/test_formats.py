"""Escaping and layout in each output format."""

import csv
import io
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from cdsc_bench import InputError, Pretrained, audit, compare, leaderboard, render
from cdsc_bench.rendering.csv import render_csv
from cdsc_bench.rendering.markdown import render_markdown
from cdsc_bench.rendering.terminal import render_terminal
from cdsc_bench.rendering.text_table import Column, TextTable

from support.simulated import SPECIAL_CHARACTER_NAMES, simulate_entry


@pytest.fixture
def demo_leaderboard():
    for name in SPECIAL_CHARACTER_NAMES:
        simulate_entry(name)
    return leaderboard("demo")


def parse_markdown_cells(text):
    """Return the text of each cell, asserting that bold is the only markup."""
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(text)
    inlines = [token.children for token in tokens if token.type == "inline"]
    token_types = {child.type for children in inlines for child in children}
    assert token_types <= {"text", "strong_open", "strong_close"}
    return {"".join(child.content for child in children) for children in inlines}


def test_names_are_escaped_in_the_terminal_markdown_json_and_csv(demo_leaderboard, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    assert all(name in render(demo_leaderboard) for name in SPECIAL_CHARACTER_NAMES)
    assert parse_markdown_cells(render(demo_leaderboard, "markdown")) >= set(
        SPECIAL_CHARACTER_NAMES
    )
    assert parse_markdown_cells(render(demo_leaderboard, "markdown", against="a|b")) >= set(
        SPECIAL_CHARACTER_NAMES
    )
    assert {row["name"] for row in json.loads(render(demo_leaderboard, "json"))["entries"]} == set(
        SPECIAL_CHARACTER_NAMES
    )
    for per, column in {"entry": "name", "task": "entry", "seed": "entry"}.items():
        rows = csv.DictReader(io.StringIO(render(demo_leaderboard, "csv", per=per)))
        assert {row[column] for row in rows} == set(SPECIAL_CHARACTER_NAMES) - {"=1+1"} | {"'=1+1"}


@given(st.text(r"ab \`*_[]()<>|&~$#!;=-", min_size=1).map(str.strip).filter(bool))
def test_any_cell_round_trips_through_markdown(text):
    assert text in parse_markdown_cells(
        render_markdown(TextTable("title", [Column("name", [text], "left")]))
    )


@given(st.text('=+-@1 \t\r\n,"', max_size=6))
def test_no_text_becomes_a_formula_and_numbers_stay_numbers(text):
    _, (cell, number) = csv.reader(io.StringIO(render_csv([{"text": text, "gain": -0.5}])))
    assert not re.match(r"\s*[=+@-]", cell)
    assert number == "-0.5"


def test_a_long_name_wraps_between_its_parameters(monkeypatch):
    monkeypatch.setenv("COLUMNS", "24")
    name = "bert:batch_size=16,learning_rate=0.0001,frozen=0.75"
    lines = render_terminal(TextTable("title", [Column("name", [name], "left")], [name])).split()
    assert lines[3:] == ["bert:batch_size=16,", "learning_rate=0.0001,", "frozen=0.75"] * 2


def test_control_characters_are_escaped_in_the_terminal():
    assert r"\x1b[2J\n" in render_terminal(
        TextTable("title", [Column("name", ["\x1b[2J\n"], "left")])
    )


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex with booktabs")
def test_the_latex_compiles(demo_leaderboard):
    reports = [
        demo_leaderboard,
        leaderboard("newsgroups6"),
        compare("a|b", "50%_&", "demo"),
        audit("demo"),
    ]
    tables = [render(report, "latex") for report in reports]
    tables += [
        render(demo_leaderboard, "latex", against="[bold]"),
        render(leaderboard("dev12"), "latex"),
    ]
    preamble = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    Path("paper.tex").write_text("\n".join([preamble, *tables, r"\end{document}"]))
    process = subprocess.run(["pdflatex", "-interaction=nonstopmode", "paper"], capture_output=True)
    assert process.returncode == 0, process.stdout.decode(errors="replace")
    assert r"50\%\_\&" in tables[0]
    assert r"\toprule" in tables[0]


def test_every_table_fits_80_columns_and_keeps_every_number():
    name = "encoder:model=somebody/a-model-with-a-long-name,steps=200"
    simulate_entry(name, uses_target=True, pretrained=Pretrained("m", "1"), baseline="short")
    simulate_entry("short")
    local_report, shipped_report = leaderboard("demo"), leaderboard("amazon-multi12")
    reports = [local_report, shipped_report, compare(name, "short", "demo"), audit("demo")]
    for report, against in [
        *((report, None) for report in reports),
        (local_report, "short"),
        (shipped_report, "ila"),
    ]:
        text = render(report, against=against)
        assert max(map(len, text.splitlines())) <= 80
        numbers = re.findall(r"\d+\.\d\d\b", render(report, "markdown", against=against))
        assert set(numbers) <= set(re.findall(r"\d+\.\d\d\b", text))


def test_an_unknown_or_incompatible_format_is_rejected(demo_leaderboard):
    with pytest.raises(InputError, match="Did you mean 'latex'"):
        render(demo_leaderboard, "tex")
    with pytest.raises(InputError, match="csv or json"):
        render(demo_leaderboard, per="seed")
