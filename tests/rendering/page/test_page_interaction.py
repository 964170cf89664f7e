"""The page's URL, export, layout, keyboard use and accessibility."""

import csv
import io
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from cdsc_bench import render

from support.simulated import SPECIAL_CHARACTER_NAMES
from support.web_page import copy_with_button, is_uncovered, read_boxes


def read_view(page):
    """Return the controls' values and the results that depend on them."""
    expect(page.locator("#verdict")).not_to_have_text("Loading…")
    return page.evaluate(
        """() => [
            document.title,
            [...document.querySelectorAll("form :is(input, select), #a, #b")].map(e => e.value),
            [...document.querySelectorAll(".entry")].map(e => [e.textContent, e.ariaExpanded]),
            document.getElementById("verdict").textContent,
        ]"""
    )


def test_a_page_with_all_suites_is_under_five_megabytes(shipped_page):
    assert shipped_page.path.stat().st_size < 5_000_000


def test_the_url_restores_each_view_on_reload_and_back(open_page, shipped_page):
    page = open_page(shipped_page)
    actions = [
        lambda: page.locator("#suite-select").select_option("newsgroups6"),
        lambda: page.locator("#metric").select_option("macro_f1"),
        lambda: page.locator("#target").select_option("used"),
        lambda: page.locator("#search").press_sequentially("wei"),
        lambda: page.locator("#sort-entry").click(),
        lambda: page.locator("#a").select_option("kliep"),
        lambda: page.locator(".entry").last.click(),
    ]
    views = [read_view(page)]
    for action in actions:
        action()
        views.append(read_view(page))
        assert views[-1] != views[-2]
    assert page.title().startswith("newsgroups6")
    page.reload()
    assert read_view(page) == views.pop()
    while views:
        page.go_back()
        page.evaluate("() => new Promise(requestAnimationFrame)")
        assert read_view(page) == views.pop()


def test_an_unknown_suite_metric_or_entry_is_reported(open_page, demo_page):
    page = open_page(demo_page, "#absent%")
    expect(page.locator("#notice")).to_contain_text("no suite “absent%”")
    page = open_page(demo_page, "#demo?metric=<b>&a=absent")
    expect(page.locator("#notice")).to_have_text(
        "demo has no metric “<b>”. demo has no entry “absent”."
    )


def test_a_long_ranking_is_drawn_in_pages(open_page, long_page):
    page = open_page(long_page)
    expect(page.locator("#ranking-status")).to_contain_text("100 of 103 rows.")
    expect(page.locator(".entry")).to_have_count(100)
    page.locator("#more-rows").click()
    expect(page.locator(".entry")).to_have_count(103)


def test_search_ignores_case_spaces_and_hyphens(open_page, demo_page):
    page = open_page(demo_page)
    for query in "No Adaptation", "NAIVE-bayes", "naivebayes":
        page.locator("#search").fill(query)
        expect(page.locator(".entry")).to_have_text(["Naive Bayes"])
    page.locator("#search").fill("absent")
    expect(page.locator("#ranking-status")).to_contain_text("No entry matches")


def test_the_visible_table_and_the_command_are_copied_as_text(open_page, demo_page):
    page = open_page(demo_page, "#demo?target=unused&sort=entry")
    titles = page.locator(".entry").all_text_contents()
    rows = {row.title: row for row in demo_page.report.entries}
    assert {"<script>", "=1+1", "a|b"} <= set(titles)
    assert page.evaluate("() => window.hacked") is None

    records = list(csv.DictReader(io.StringIO(copy_with_button(page, "Copy as CSV"))))
    entries = [record["Entry"].removesuffix(" (stale)") for record in records]
    assert entries == [f"'{title}" if title.startswith("=") else title for title in titles]
    assert [(float(record["Accuracy"]), float(record["Margin"])) for record in records] == [
        (rows[title].accuracy, rows[title].margin) for title in titles
    ]
    for name, separator in [("Markdown", r" \| "), ("LaTeX", " & ")]:
        copied, expected = (
            {
                cells[1].strip()
                for line in text.splitlines()
                if len(cells := re.split(separator, line)) > 2 and re.search(r"\d\.\d\d", line)
            }
            for text in (
                copy_with_button(page, f"Copy as {name}"),
                render(demo_page.report, name.lower()),
            )
        )
        assert len(copied) == len(titles)
        assert copied <= expected

    name = SPECIAL_CHARACTER_NAMES[1]
    page.get_by_role("button", name=name, exact=True).click()
    assert copy_with_button(page, "Copy command") == rows[name].command


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex with booktabs")
def test_the_copied_latex_compiles(open_page, demo_page):
    table = copy_with_button(open_page(demo_page), "Copy as LaTeX")
    preamble = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    Path("paper.tex").write_text("\n".join([preamble, table, r"\end{document}"]))
    process = subprocess.run(["pdflatex", "-interaction=nonstopmode", "paper"], capture_output=True)
    assert process.returncode == 0, process.stdout.decode(errors="replace")


def test_the_header_name_and_score_stay_visible_during_scrolling(open_page, shipped_page):
    page = open_page(shipped_page, "#amazon20")
    assert page.evaluate("() => document.documentElement.scrollWidth == innerWidth")
    legend, table = (read_boxes(page.locator(name))[0] for name in ("#legend", "#ranking-table"))
    assert abs(table["top"] - legend["top"]) < 50
    row = page.locator("#ranking-table tbody tr").nth(22)
    page.locator("#ranking .scroller").evaluate("element => element.scrollIntoView()")
    row.evaluate("element => element.scrollIntoView({ block: 'center' })")
    page.evaluate("() => scrollBy(0, 100)")
    page.evaluate("() => new Promise(requestAnimationFrame)")
    for offset in 0, 1000:
        page.locator("#ranking .scroller").evaluate(
            "(element, x) => element.scrollLeft = x", offset
        )
        assert is_uncovered(page.locator("#sort-accuracy"))
        assert is_uncovered(row.locator(".entry"))
        assert is_uncovered(row.locator("b"))

    page.locator("#cost-chart").hover()
    start = page.evaluate("() => scrollY")
    page.mouse.wheel(0, 200)
    page.wait_for_function("start => scrollY > start", arg=start)


def test_each_section_and_entry_is_a_few_key_presses_away(open_page, demo_page):
    page = open_page(demo_page)
    for _ in range(7):
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#comparison")).to_be_focused()
    expect(page.locator("#verdict")).to_be_in_viewport()
    entries = page.locator(".entry")
    entries.first.focus()
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(entries.nth(1)).to_have_attribute("aria-expanded", "true")
    page.keyboard.press("Enter")
    expect(entries.nth(1)).to_be_focused()
    page.keyboard.press("Tab")
    expect(page.locator(".entry:focus")).to_have_count(0)


def test_axe_finds_no_serious_violation(open_page, shipped_page, demo_page, browser_page):
    color_schemes = ["light", "dark"]
    if browser_page.viewport_size["width"] < 1000:
        color_schemes.reverse()
    views = [(shipped_page, "#/", "#overall-table"), (demo_page, "#demo?open=ila", "#reliability")]
    for (saved_page, fragment, selector), scheme in zip(views, color_schemes, strict=True):
        page = open_page(saved_page, fragment, scheme)
        expect(page.locator(selector)).to_be_visible()
        violations = Axe().run(page).response["violations"]
        assert not [
            (violation["id"], violation["nodes"][0]["html"])
            for violation in violations
            if violation["impact"] in ("serious", "critical")
        ]


def test_the_theme_follows_the_system_until_it_is_switched(open_page, demo_page):
    page = open_page(demo_page, color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(13, 17, 23)")
    page.locator("#theme").press("Enter")
    expect(page.locator("body")).to_have_css("background-color", "rgb(246, 247, 249)")
