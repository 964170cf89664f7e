"""Read the web page in a browser."""

from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode

from playwright.sync_api import expect


@dataclass(frozen=True)
class SavedPage:
    """A page on disk, and the report that it shows."""

    path: Path
    report: object

    @classmethod
    def from_html(cls, html, report, directory):
        (directory / "page.html").write_text(html, "utf-8")
        return cls(directory / "page.html", report)


def format_fragment(suite, **parameters):
    return f"#{suite}?{urlencode(parameters)}"


def read_table(locator):
    """Return the text of each cell in the body of the table that `locator` is or contains."""
    return locator.evaluate(
        """element => [...element.querySelector("tbody").rows].map(
            row => [...row.cells].map(cell => cell.textContent.trim()))"""
    )


def read_boxes(locator):
    return locator.evaluate_all("items => items.map(item => item.getBoundingClientRect().toJSON())")


def copy_with_button(page, name):
    """Click the visible button `name`, and return the clipboard's text."""
    page.evaluate("() => document.getElementById('toast').replaceChildren()")
    page.get_by_role("button", name=name).click()
    expect(page.locator("#toast")).to_contain_text("Copied")
    return page.evaluate("() => navigator.clipboard.readText()")


def is_uncovered(locator):
    """Return whether both ends of the element are in the viewport, with nothing on top of them."""
    return locator.evaluate(
        """element => {
            const { left, right, top, bottom } = element.getBoundingClientRect();
            return [left + 3, right - 3].every(
                x => element.contains(document.elementFromPoint(x, (top + bottom) / 2)));
        }"""
    )
