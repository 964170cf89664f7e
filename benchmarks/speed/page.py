"""Time the web page: rendering it with an empty and a full cache, and showing its table.

The browser is the `chromium` on the PATH.
"""

import argparse
import os
import shutil
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

import cdsc_bench
from cdsc_bench.results.workspace import Workspace
from leaderboard import SUITE, fill_workspace


def time_rendering(suite: str | None, directory: Path) -> float:
    """Write the page to `directory`, and return the CPU seconds of loading and rendering."""
    start_time = time.process_time()
    report = cdsc_bench.leaderboard(suite, all_suites=True, workspace=directory)
    (directory / "page.html").write_text(cdsc_bench.render(report, "html"), "utf-8")
    return time.process_time() - start_time


def time_display(path: Path) -> float:
    """Return the seconds from navigation to the first painted frame with the table of `SUITE`."""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(f"{path.as_uri()}#{SUITE}")
        page.locator(".entry").first.wait_for()
        milliseconds = page.evaluate("() => new Promise(requestAnimationFrame)")
    return float(milliseconds) / 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", help="By default, the page of all suites.")
    parser.add_argument("--entries", type=int, default=0, help=f"Entries to add to {SUITE}.")
    arguments = parser.parse_args()
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        os.environ["CDSC_BENCH_DATA"] = str(directory / "data")
        fill_workspace(Workspace(directory), arguments.entries, seeds=3)
        for case in "empty", "full":
            seconds = time_rendering(arguments.suite, directory)
            print(f"Rendering, {case} cache: {seconds:.1f} s of CPU", flush=True)
        path = directory / "page.html"
        print(f"Size: {path.stat().st_size / 1e6:.2f} MB", flush=True)
        print(f"Until the table is visible: {time_display(path):.2f} s")


if __name__ == "__main__":
    main()
