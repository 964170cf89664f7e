"""The manual's links, generated pages, commands and scores agree with the code."""

import re
import runpy
import shlex
import typing

import click
import msgspec
import pytest

import cdsc_bench
from cdsc_bench.analysis.leaderboard_row import LeaderboardRow
from cdsc_bench.cli import main
from cdsc_bench.data.suite import PublishedResult
from cdsc_bench.results.entry import Entry

from support.helpers import REPOSITORY_ROOT

DOCS_DIRECTORY = REPOSITORY_ROOT / "docs"
PAGES = sorted(
    [
        *REPOSITORY_ROOT.glob("*.md"),
        *DOCS_DIRECTORY.rglob("*.md"),
        REPOSITORY_ROOT / "leaderboard" / "README.md",
    ]
)


def read_prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.DOTALL | re.MULTILINE)


def find_links(page):
    """Return the target file and the anchor of each relative link."""
    links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", read_prose(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in links]


def find_anchors(page):
    headings = re.findall(r"^#+ (.*)", read_prose(page).lower(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings}


def collect_json_keys(annotation):
    """Return the keys of every `Struct` that `annotation` contains."""
    if isinstance(annotation, type) and issubclass(annotation, msgspec.Struct):
        fields = msgspec.structs.fields(annotation)
        nested_keys = [collect_json_keys(field.type) for field in fields]
        return {field.encode_name for field in fields}.union(*nested_keys)
    return set().union(*map(collect_json_keys, typing.get_args(annotation)))


@pytest.mark.parametrize("file_name", ["commands.md", "python-api.md"])
def test_generated_page_is_current(file_name):
    render_page = runpy.run_path(DOCS_DIRECTORY / "generate.py")["PAGE_RENDERERS"][file_name]
    is_current = (DOCS_DIRECTORY / "reference" / file_name).read_text("utf-8") == render_page()
    assert is_current, "run `make docs`"


def test_api_reference_covers_every_exported_name():
    anchors = find_anchors(DOCS_DIRECTORY / "reference" / "python-api.md")
    assert {name.lower() for name in cdsc_bench.__all__} <= anchors


def test_format_reference_covers_every_key():
    page = (DOCS_DIRECTORY / "reference" / "file-formats.md").read_text("utf-8")
    keys = collect_json_keys(tuple[Entry, LeaderboardRow, PublishedResult])
    assert {"bits", "stale", "citation"} <= keys
    assert [key for key in keys if f"`{key}`" not in page] == []


def test_links_and_anchors_resolve():
    broken_links = [
        (page.name, target, anchor)
        for page in PAGES
        for target, anchor in find_links(page)
        if not target.exists() or (anchor and anchor not in find_anchors(target))
    ]
    assert broken_links == []


def test_readme_links_to_every_page():
    targets = {target for target, _ in find_links(REPOSITORY_ROOT / "README.md")}
    assert set(DOCS_DIRECTORY.rglob("*.md")) - targets == set()


def test_commands_that_need_corpora_or_hardware_have_valid_options():
    text = "\n".join(page.read_text("utf-8") for page in PAGES).replace("\\\n", "")
    blocks = re.findall(r"^```bash\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    lines = re.findall(r"^cdsc-bench (.*)", "".join(blocks), re.MULTILINE)
    assert lines
    for line in lines:
        command, arguments = main, shlex.split(line, comments=True)
        while isinstance(command, click.Group):
            command = command.commands[arguments.pop(0)]
        known_options = {name for parameter in command.params for name in parameter.opts}
        known_options.update(*(parameter.secondary_opts for parameter in command.params))
        assert {word for word in arguments if word.startswith("--")} <= known_options, line


def test_readme_scores_match_the_shipped_entries():
    readme = (REPOSITORY_ROOT / "README.md").read_text("utf-8")
    rows = cdsc_bench.leaderboard("amazon20", places=["shipped"]).entries
    scores = re.findall(r"^\| `([^`]+)`.*?\| (\d\d\.\d\d) ±(\d\.\d\d) \|", readme, re.MULTILINE)
    assert len(scores) > 2
    for method, accuracy, margin in scores:
        row = next(row for row in rows if row.name.partition(":")[0] == method)
        assert (accuracy, margin) == (f"{100 * row.accuracy:.2f}", f"{100 * row.margin:.2f}")


def test_every_shipped_method_has_its_tuning_data_listed():
    results = (DOCS_DIRECTORY / "results.md").read_text("utf-8")
    section = results.partition("## How settings were chosen")[2].partition("\n## ")[0]
    entry_files = REPOSITORY_ROOT.glob("leaderboard/cdsc_bench_entries/results/*/*.json")
    methods = {
        msgspec.json.decode(path.read_bytes())["content"]["configuration"]["method"]
        for path in entry_files
    }
    assert methods
    assert [method for method in methods if f"`{method}`" not in section] == []
