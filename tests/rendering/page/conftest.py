"""One browser and a few pages for all tests of the web page, each of which runs at two widths."""

import os
import shutil

import pytest
from filelock import FileLock
from playwright.sync_api import expect, sync_playwright

from cdsc_bench import Pretrained, leaderboard, render, study

from support.helpers import run_in_process, write_method
from support.simulated import SPECIAL_CHARACTER_NAMES, simulate_entry
from support.web_page import SavedPage

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture(scope="module", params=[1280, 390])
def browser_page(browser, request):
    return browser.new_page(
        viewport={"width": request.param, "height": 800},
        offline=True,
        permissions=["clipboard-read", "clipboard-write"],
    )


@pytest.fixture
def open_page(browser_page):
    """Yield a function that opens a `SavedPage`, then assert that no error or request occurred."""
    errors = []
    listeners = {
        "pageerror": lambda error: errors.append(error),
        "console": lambda message: message.type == "error" and errors.append(message.text),
        "request": lambda request: request.url.startswith("http") and errors.append(request.url),
    }
    for event, listener in listeners.items():
        browser_page.on(event, listener)

    def open_page(saved_page, fragment="", color_scheme="light"):
        browser_page.emulate_media(color_scheme=color_scheme)
        browser_page.goto("about:blank")
        browser_page.goto(saved_page.path.as_uri() + fragment)
        return browser_page

    yield open_page
    for event, listener in listeners.items():
        browser_page.remove_listener(event, listener)
    assert not errors


@pytest.fixture(scope="session")
def shipped_page(tmp_path_factory):
    """All shipped suites, opening on one without entries. The workers of xdist share one copy."""
    directory = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        directory = directory.parent
    path = directory / "shipped.html"
    with FileLock(directory / "shipped.lock"):
        if not path.exists():
            board = leaderboard("demo", all_suites=True, workspace=directory / "empty")
            path.write_text(render(board, "html"), "utf-8")
    return SavedPage(path, None)


@pytest.fixture(scope="session")
def demo_page(tmp_path_factory):
    """Entries with and without probabilities, names with special characters, and a study."""
    directory = tmp_path_factory.mktemp("demo")
    run_in_process("demo", ["no-adaptation", "ila"], seeds=1, workspace=directory)
    for name in SPECIAL_CHARACTER_NAMES:
        simulate_entry(name, parameters={"note": name}, workspace=directory)
    simulate_entry("sweep@oracle", unranked="oracle", uses_target=True, workspace=directory)
    simulate_entry("cnn", pretrained=Pretrained("org/vectors", "1"), workspace=directory)
    plugin = write_method(directory / "custom.py", extra="note: str = ''")
    study(
        "few-shot",
        "demo",
        [f"custom:note={directory}/<img src>", "ila"],
        sizes=[10, 20, 40],
        tasks="books:dvd",
        seeds=1,
        plugins=[plugin],
        debug=True,
        mlflow=False,
        workspace=directory,
    )
    board = leaderboard("demo", workspace=directory)
    return SavedPage.from_html(render(board, "html"), board, directory)


@pytest.fixture(scope="session")
def long_page(tmp_path_factory):
    """A suite with 103 published results."""
    directory = tmp_path_factory.mktemp("long")
    lines = ['dataset = "demo"', 'tasks = ["books:dvd"]']
    for index in range(103):
        lines += ["[[published]]", f'name = "s{index}"', 'citation = "c"', "accuracy = 50"]
    (directory / "long.toml").write_text("\n".join(lines))
    board = leaderboard(directory / "long.toml", workspace=directory)
    return SavedPage.from_html(render(board, "html"), board, directory)
