"""The cache of the page's data never changes the page."""

import pytest

from cdsc_bench import clear_cache, leaderboard, render
from cdsc_bench.rendering.page_data import cache

from support.simulated import simulate_entry

pytestmark = pytest.mark.usefixtures("empty_data_directory")


def render_demo(**options):
    return render(leaderboard("demo", **options), "html")


def test_an_unchanged_suite_is_not_tested_again(monkeypatch):
    simulate_entry("first")
    page = render_demo()
    monkeypatch.delattr(cache, "build_suite_data")
    assert render_demo() == page


def test_a_changed_input_or_a_corrupt_file_gives_the_page_of_an_empty_cache(tmp_path):
    for workspace, seed_key in [("one", "a"), ("two", "b")]:
        simulate_entry("first", seeds=[0], baseline="base", workspace=workspace)
        simulate_entry("base", seeds=[0], seed_key=seed_key, workspace=workspace)
    first_page = render_demo(workspace="one", entries=["first"])
    page = render_demo(workspace="two", entries=["first"])
    assert page != first_page
    (path,) = tmp_path.glob("data/cache/page-*/*.json")
    path.write_text("{")
    assert render_demo(workspace="two", entries=["first"]) == page
    clear_cache()
    assert not path.exists()
