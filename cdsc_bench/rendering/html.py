"""Assemble one self-contained HTML page from its data, styles and scripts."""

from __future__ import annotations

import base64
import gzip
from collections.abc import Mapping, Sequence
from importlib.resources import files
from string import Template

import msgspec

from cdsc_bench.rendering.latex import LATEX_ESCAPES
from cdsc_bench.rendering.markdown import SPECIAL_CHARACTER_PATTERN
from cdsc_bench.rendering.page_data.suite import SuiteData
from cdsc_bench.rendering.panels import COLORS
from cdsc_bench.results.path_redaction import redact_paths
from cdsc_bench.system.formatting import FORMULA_PREFIX, duration

STYLE_NAMES = ("layout.css", "tables.css", "charts.css")
SCRIPT_NAMES = (
    "dom.js",
    "data.js",
    "url_state.js",
    "table_export.js",
    "chart_frame.js",
    "label_layout.js",
    "panel_chart.js",
    "cost_chart.js",
    "diagnostics.js",
    "entry_details.js",
    "row_selection.js",
    "ranking_table.js",
    "pair_tests.js",
    "comparison.js",
    "studies.js",
    "overview.js",
    "suite_view.js",
    "app.js",
)
"""They are concatenated into one module, and share its scope."""
TIME_TICK_SECONDS = (0.1, 1, 10, 120, 1200, 10_800, 172_800, 1_728_000, 17_280_000)


def render_html(
    suites: Sequence[SuiteData], values: Mapping[str, object], user_settings: object
) -> str:
    """Render one HTML document, which needs no server and no network.

    Args:
        suites: The suites to show.
        values: The other values that web/data.js reads, such as the methods and the studies.
        user_settings: Plain data. The local paths in it are redacted throughout the page.

    Returns:
        The document.
    """
    data = {**values, "suites": [suite.summary for suite in suites]}
    constants = {
        "colors": COLORS,
        "timeTicks": [(seconds, duration(seconds)) for seconds in TIME_TICK_SECONDS],
        "latexEscapes": LATEX_ESCAPES,
        "markdownPattern": SPECIAL_CHARACTER_PATTERN.pattern,
        "formulaPattern": FORMULA_PREFIX.pattern,
    }
    details = [
        {name: _compress(redact_paths(item, user_settings)) for name, item in suite.details.items()}
        for suite in suites
    ]
    return Template(_read_asset("page.html")).substitute(
        style="\n".join(map(_read_asset, STYLE_NAMES)),
        data=_escape_json(redact_paths(data, user_settings)),
        constants=_escape_json(msgspec.json.encode(constants).decode()),
        details=_escape_json(msgspec.json.encode(details).decode()),
        script="\n".join(map(_read_asset, SCRIPT_NAMES)),
    )


def _read_asset(name: str) -> str:
    return (files(__package__) / "web" / name).read_text("utf-8")


def _compress(text: str) -> str:
    return base64.b64encode(gzip.compress(text.encode(), compresslevel=6, mtime=0)).decode()


def _escape_json(text: str) -> str:
    """Prevent a string in the JSON `text` from closing its <script> element."""
    return text.replace("<", "\\u003c")
