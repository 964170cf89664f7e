"""The page's numbers and verdicts are those of the library."""

import csv
import functools
import io
from itertools import combinations

import pytest
from playwright.sync_api import expect

from cdsc_bench import compare, compute_confusion, compute_reliability, leaderboard, render
from cdsc_bench.analysis import metric_rankings
from cdsc_bench.rendering.comparison_tables import build_tables

from support.simulated import simulate_entry
from support.web_page import SavedPage, format_fragment, read_boxes, read_table


@pytest.fixture(scope="session")
def amazon20(tmp_path_factory):
    return leaderboard("amazon20", places=["shipped"], workspace=tmp_path_factory.mktemp("empty"))


compare_once = functools.cache(compare)
rank_suites_once = functools.cache(leaderboard)


def assert_page_shows_comparison(page, comparison):
    mean = comparison.mean.estimate
    verdict = "is not significantly different"
    if mean.significant:
        verdict = "significantly better" if comparison.metric.sign * mean.value > 0 else "worse"
    expect(page.locator("#verdict")).to_contain_text(verdict)
    expect(page.locator("#verdict")).to_contain_text(
        f"Wins {comparison.wins}, ties {comparison.ties}, losses {comparison.losses}."
    )
    expected = zip(
        *(column.cells for column in build_tables(comparison)[0].columns[1:]), strict=True
    )
    rows = read_table(page.locator("#differences"))
    assert [(*row[5:7], *row[1:4]) for row in rows] == list(expected)


def test_the_overview_explains_the_task_and_links_suites_and_methods(open_page, shipped_page):
    page, ranking = open_page(shipped_page, "#/"), rank_suites_once()
    expect(page.locator("#overview .lead")).to_contain_text("In cross-domain classification")
    expected = [row for row in ranking.entries if row.rank]
    rows = read_table(page.locator("#overall-table"))[: len(expected)]
    assert rows
    assert [row[:3] for row in rows] == [
        [str(row.rank), row.title, f"{row.mean_rank:.2f}"] for row in expected
    ]
    card = page.locator("#method-puiw")
    expect(card).to_contain_text("positive-unlabelled learning of the target. (Xia et al. 2013)")
    card.get_by_role("link", name="amazon20", exact=True).click()
    page.locator(".parameters summary").click()
    expect(page.locator(".parameters li", has_text="alpha=0.02")).to_contain_text("log-odds")
    page.locator(".brand").click()
    description = ranking.entry_sets[0].benchmark.suite.description
    expect(page.locator("#suite-list")).to_contain_text(description)


def test_published_rows_are_among_the_measured_ones_without_a_rank(
    open_page, shipped_page, amazon20
):
    page = open_page(shipped_page, "#amazon20")
    rows = sorted(amazon20.entries, key=lambda row: -row.accuracy)
    expect(page.locator(".entry")).to_have_text([row.title for row in rows])
    for cells, row in zip(read_table(page.locator("#ranking-table")), rows, strict=True):
        assert ("published" in cells[1]) == (row.origin == "published")
        assert cells[0].rstrip("=") == str(row.rank or "")
    distance = amazon20.entries[0].accuracy - amazon20.get_rows("published")[0].accuracy
    side = "below" if distance < 0 else "above"
    expect(page.locator("#record")).to_contain_text(f"{100 * abs(distance):.2f} points {side}")


def test_every_pair_has_a_verdict(open_page, shipped_page, amazon20):
    page = open_page(shipped_page, "#amazon20")
    expect(page.locator("#verdict")).to_contain_text("Wins")
    pair_count = page.evaluate(
        """async () => {
            const read = (id) => JSON.parse(document.getElementById(id).textContent);
            const index = read("data").suites.findIndex(({ id }) => id === "amazon20");
            const bytes = Uint8Array.fromBase64(read("details")[index]["tests/accuracy"]);
            const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
            return Object.keys((await new Response(stream).json()).pairs).length;
        }"""
    )
    assert pair_count == len(list(combinations(amazon20.get_rows("measured"), 2)))
    for a, b in [("mla", "no-adaptation"), ("ila", "kliep")]:
        page.locator("#a").select_option(a)
        page.locator("#b").select_option(b)
        assert_page_shows_comparison(page, compare_once(a, b, "amazon20"))
    page.locator("#b").select_option("published:XLNet")
    expect(page.locator("#verdict")).to_contain_text("Not tested. A published result")


@pytest.mark.parametrize("metric", ["log_loss", "worst_task_accuracy"])
def test_any_metric_ranks_and_compares_in_both_orders(open_page, demo_page, metric):
    page, workspace = open_page(demo_page), demo_page.path.parent
    page.get_by_label("Metric").select_option(metric)
    board = leaderboard("demo", metrics=[metric], workspace=workspace)
    rows = read_table(page.locator("#ranking-table"))
    assert [row[2].split(" ")[0] for row in rows if row[0]] == [
        board.entry_set.ranking_metric.format_value(row.metrics[metric])
        for row in board.entries
        if row.rank
    ]
    for a, b in [("ila", "no-adaptation"), ("no-adaptation", "ila")]:
        page.locator("#a").select_option(a)
        page.locator("#b").select_option(b)
        assert_page_shows_comparison(
            page, compare_once(a, b, "demo", metric=metric, workspace=workspace)
        )


def test_an_open_row_has_its_confusion_matrix_and_reliability_diagram(open_page, demo_page):
    board = leaderboard("demo", entries=["ila"], workspace=demo_page.path.parent)
    matrix, (diagram,) = compute_confusion(board).matrices[1], compute_reliability(board).diagrams
    page = open_page(demo_page, format_fragment("demo", open="ila"))
    page.locator("#task").select_option(matrix.task)
    rows = read_table(page.locator("#confusion"))
    assert [[int(cell.replace(",", "")) for cell in row[1:]] for row in rows] == matrix.counts
    expect(page.locator("#reliability .point")).to_have_count(len(diagram.bins))
    score = board.entries[0].tasks["books->dvd"]["accuracy"]
    assert read_table(page.locator("#task-scores"))[0][2] == f"{100 * score:.2f}"
    page.get_by_role("button", name="a|b").click()
    expect(page.locator("#reliability")).to_contain_text("no stored probabilities")


def test_past_the_limit_a_pair_and_a_gain_are_marked_as_untested(open_page, tmp_path, monkeypatch):
    monkeypatch.setattr(metric_rankings, "MAX_TESTED_ENTRIES", 3)
    simulate_entry("base", 0.8)
    simulate_entry("better", 0.95, baseline="base")
    simulate_entry("equal", 0.8005, baseline="base", seed_key="base")
    simulate_entry("worse", 0.6, baseline="base")
    html = render(leaderboard("demo"), "html")
    page = open_page(SavedPage.from_html(html, None, tmp_path), "#demo?a=base&b=worse")
    expect(page.locator("#verdict")).to_contain_text("Not tested.")
    expect(page.locator("#verdict")).to_contain_text("its 3 best entries")
    expect(page.locator("#verdict code")).to_have_text(
        "cdsc-bench compare --suite demo --metric accuracy -- base worse"
    )
    assert {row[2] for row in read_table(page.locator("#differences"))} == {"not tested"}
    rows = page.locator("#ranking-table tr")
    expect(rows.filter(has=page.locator(".better, .worse"))).to_contain_text(["better"])
    expect(page.locator(".gain.better, .gain.worse")).to_have_count(1)
    expect(rows.filter(has_text="untested")).to_contain_text(["worse"])
    expect(page.locator(".untested")).to_have_count(1)


def test_the_cost_chart_marks_the_frontier_and_the_record(open_page, shipped_page, amazon20):
    page, rows = open_page(shipped_page, "#amazon20"), amazon20.get_rows("measured")
    expected = {
        row.title
        for row in rows
        if not any(
            other.seconds_per_seed <= row.seconds_per_seed and other.accuracy > row.accuracy
            for other in rows
        )
    }
    expect(page.locator("#cost .point")).to_have_count(len(rows))
    descriptions = page.locator("#cost .point.optimal title").all_text_contents()
    assert {text.rpartition(": ")[0] for text in descriptions} == expected
    assert all(any(row.device in text for row in rows) for text in descriptions)
    expect(page.locator("#cost-chart .record")).to_have_count(1)
    assert {"10.0 s", "20 min"} <= set(page.locator("#cost .tick.x").all_text_contents())
    boxes = read_boxes(page.locator("#cost .label"))
    assert len(boxes) >= 4
    for a, b in combinations(boxes, 2):
        overlap_width = min(a["right"], b["right"]) - max(a["left"], b["left"])
        overlap_height = min(a["bottom"], b["bottom"]) - max(a["top"], b["top"])
        assert min(overlap_width, overlap_height) <= 2  # A box includes the label's outline.
    page.get_by_label("Results").select_option("published")
    expect(page.locator("#cost")).to_contain_text("Nothing to plot")


def test_the_columns_are_those_of_the_text_formats(open_page, demo_page):
    page, markdown = open_page(demo_page), render(demo_page.report, "markdown")
    header = next(csv.reader(io.StringIO(markdown.splitlines()[2]), delimiter="|"))
    headings = [text.strip() for text in header[1:-1]]
    expect(page.locator("#ranking-table thead th")).to_have_text(headings)
    for title, cell, note in [
        ("oracle", "L", "L: the target's labels."),
        ("CNN", "E", "E: only a model's word embeddings (vectors)."),
    ]:
        expect(page.locator("#ranking-table tr", has_text=title).locator("abbr")).to_have_text(cell)
        expect(page.locator("#legend")).to_contain_text(note)
        assert note in markdown


def test_a_suite_without_entries_says_how_to_start(open_page, shipped_page):
    page = open_page(shipped_page)
    expect(page.locator("#ranking-status code")).to_have_text("cdsc-bench run --suite demo")
    expect(page.locator("#verdict")).to_have_text("There are no entries to compare.")
    page.locator(".brand").click()
    expect(page.locator("#suite-list")).to_contain_text("no entries yet")


def test_a_study_has_its_figure_and_no_local_path(open_page, demo_page):
    page = open_page(demo_page)
    expect(page.locator(".study h2")).to_contain_text(["few-shot"])
    expect(page.locator(".study .point")).to_have_count(6)
    expect(page.locator(".study .key span").first).to_contain_text("local/<img src>")
    assert str(demo_page.path.parent) not in page.content()
