"""Entry titles, and the marks of a model that has seen a dataset."""

import json
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cdsc_bench import InputError, ModelCard, Pretrained, compare, leaderboard, render, submit
from cdsc_bench.analysis.titles import EntryTitles
from cdsc_bench.registry.discovery import Registry
from cdsc_bench.results.entry import Configuration

from support.helpers import run_in_process
from support.simulated import simulate_entry

REGISTRY = Registry()
BERT_BASE = "google-bert/bert-base-cased"
PLUGIN = """
from dataclasses import dataclass
from cdsc_bench import ModelCard, hookimpl
from cdsc_bench_plugins.methods.kliep import KLIEP

@dataclass
class Untitled(KLIEP):
    name = "untitled"
    title: str = "a parameter that happens to have this name"

class Titled(KLIEP):
    name = "titled"

    @classmethod
    def format_entry_title(cls, parameters):
        return f"Mine with {100 // parameters['centres']}"

@hookimpl
def register_methods(register):
    register(Untitled)
    register(Titled)

@hookimpl
def register_model_cards(register):
    register(ModelCard(model="FacebookAI/roberta-base", seen_datasets=["amazon5"]))
"""


def build_configuration(name, **parameters):
    model = parameters.get("model")
    method = name.partition(":")[0].partition("@")[0]
    pretrained = Pretrained(model, "revision") if model else None
    return Configuration(name, method, parameters, "c0de", "cpu", "float32", False, pretrained)


def get_title(name, registry=REGISTRY, **parameters):
    configurations = {name: build_configuration(name, **parameters)}
    return EntryTitles.from_configurations(configurations, registry).by_label[name]


@pytest.fixture
def plugin():
    Path("mine.py").write_text(PLUGIN)
    return "mine.py"


@pytest.mark.parametrize(
    ("name", "parameters", "expected"),
    [
        ("mla", {}, "MLA weighting"),
        ("mla:clusters=3", {"clusters": 3}, "MLA weighting, clusters=3"),
        ("mla:clusters=2|3@oracle", {"clusters": [2, 3]}, "MLA weighting, clusters=2|3@oracle"),
        ("mla:clusters=3,max_steps=100,min_count=2", {}, "MLA weighting, modified"),
        ("no-adaptation@in-domain", {}, "Naive Bayes@in-domain"),
        ("bert:frozen=0.5", {"model": BERT_BASE, "frozen": 0.5}, "BERT-base, top 6 layers"),
        ("transformer:model=/a/b,frozen=0.75", {"model": "/a/b", "frozen": 0.75}, "b, top 25%"),
        ("probe:c=0.1", {"model": BERT_BASE, "c": 0.1}, "BERT-base adaptive probe"),
        ("probe:rounds=0", {"model": BERT_BASE, "rounds": 0}, "BERT-base probe"),
        ("frozen-encoder:c=0.1", {"model": BERT_BASE, "c": 0.1}, "Frozen BERT-base"),
        ("absent:alpha=2", {"alpha": 2}, "absent:alpha=2"),
        (f"absent:model={BERT_BASE},k=1", {"model": BERT_BASE}, "absent, BERT-base, k=1"),
    ],
)
def test_a_title_follows_from_the_stored_configuration(name, parameters, expected):
    assert get_title(name, **parameters) == expected


def test_a_metric_title_keeps_its_inner_capitals_in_a_sentence():
    simulate_entry("plain", suite="demo")
    assert "Ranked by macro-F1." in render(leaderboard("demo", metrics="macro_f1"), "markdown")


def test_every_built_in_method_has_a_title_of_its_own():
    classes = [REGISTRY.methods[name] for name in REGISTRY.methods.get_names()]
    built_in = [cls for cls in classes if cls.__module__.startswith("cdsc_bench_plugins.")]
    assert [cls.name for cls in built_in if "entry_title" not in vars(cls)] == []


def test_a_plugin_has_its_own_title_or_its_name_and_never_that_of_its_parent(plugin, caplog):
    registry = Registry([plugin])
    assert get_title("untitled", registry) == "untitled"
    assert get_title("titled:centres=5", registry, centres=5) == "Mine with 20"
    assert get_title("titled:centres=0", registry, centres=0).endswith("centres=0")
    assert "format_entry_title failed for 'titled:centres=0'" in caplog.text


@given(
    st.sets(
        st.tuples(
            st.sampled_from(["bert", "transformer", "absent"]),
            st.sampled_from([BERT_BASE, "a/tiny", "b/tiny"]),
            st.sampled_from([0.0, 0.5, 0.51]),
            st.integers(1, 3),
            st.sampled_from(["", "@workspace", "@shipped"]),
        ),
        max_size=8,
    )
)
def test_titles_are_distinct_and_identify_their_entries(settings):
    configurations = {}
    for method, model, frozen, steps, suffix in settings:
        name = f"{method}:model={model},steps={steps},frozen={frozen}"
        parameters = {"model": model, "steps": steps, "frozen": frozen}
        configurations[name + suffix] = build_configuration(name, **parameters)
    titles = EntryTitles.from_configurations(configurations, REGISTRY)
    assert all(titles.find_labels(title) == [label] for label, title in titles.by_label.items())


def test_a_shared_title_gets_the_differing_parameter_and_is_ambiguous_without_it():
    configurations = {
        f"bert:steps={steps},frozen=0.5": build_configuration(
            f"bert:steps={steps},frozen=0.5", model=BERT_BASE, steps=steps, frozen=0.5
        )
        for steps in (10, 20)
    }
    titles = EntryTitles.from_configurations(configurations, REGISTRY)
    assert list(titles.by_label.values()) == [
        "BERT-base, top 6 layers, steps=10",
        "BERT-base, top 6 layers, steps=20",
    ]
    assert titles.find_labels("BERT-base, top 6 layers") == list(configurations)


def test_a_title_is_never_the_name_of_a_published_result():
    titles = EntryTitles.from_configurations({"a": build_configuration("A")}, REGISTRY, ["A"])
    assert titles.by_label == {"a": "A (measured)"}


def test_shipped_titles_are_distinct_and_each_row_is_one_line_of_80_columns(monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", None)
    monkeypatch.setenv("COLUMNS", "80")
    report = leaderboard("amazon20", places="shipped")
    titles = [row["title"] for row in json.loads(render(report, "json"))["entries"]]
    assert len(set(titles)) == len(titles)
    rows = report.get_rows("measured")
    lines = render(report).split("\n\n")[1].splitlines()[2:]
    assert len(lines) == len(rows)
    for row, line in zip(rows, lines, strict=True):
        assert len(line) <= 80
        assert row.title in line
        assert f"{100 * row.accuracy:.2f}" in line
    filtered_report = leaderboard("amazon20", places="shipped", entries=titles)
    assert [row.label for row in filtered_report.entries] == [row.label for row in report.entries]


def test_titles_load_no_model_library():
    script = (
        "import sys, cdsc_bench; cdsc_bench.leaderboard('amazon20', tasks='books:dvd');"
        "print({'torch', 'transformers', 'pandas'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_a_title_is_accepted_wherever_an_entry_is_named():
    methods = ["no-adaptation", "no-adaptation:min_count=2"]
    run_in_process("demo", methods)
    titles = ["Naive Bayes", "Naive Bayes, min_count=2"]
    assert compare(*titles, "demo") == compare(*methods, "demo")
    report = leaderboard("demo", display_names={titles[1]: "Ours"})
    tables = {render(report, "csv", against=name) for name in (methods[1], titles[1], "Ours")}
    assert len(tables) == 1
    assert submit(titles[1], "demo", to="entries") == submit(methods[1], "demo", to="entries")
    with pytest.raises(InputError, match="Did you mean 'Naive Bayes'"):
        leaderboard("demo", entries="Naive Bays")


def test_display_names_must_be_distinct_and_not_blank():
    simulate_entry("first")
    simulate_entry("second")
    with pytest.raises(InputError, match="display name 'second'"):
        leaderboard("demo", display_names={"first": "second"})
    with pytest.raises(InputError, match="blank"):
        leaderboard("demo", display_names={"first": " "})


def test_a_model_trained_on_the_dataset_is_marked_and_no_entry_becomes_stale(plugin):
    original_report, updated_report = (
        leaderboard("amazon20", tasks="books:dvd", plugins=plugins) for plugins in ([], [plugin])
    )
    assert [row.stale for row in original_report.entries] == [
        row.stale for row in updated_report.entries
    ]
    contaminations = {row.pretrained: row.contamination for row in updated_report.entries}
    assert contaminations["FacebookAI/roberta-base"] == "seen"
    assert contaminations["FacebookAI/roberta-large"] == "unknown"
    assert contaminations[BERT_BASE] == "unseen"
    assert contaminations[None] is None
    lines = render(updated_report, "markdown", columns=["name", "uses"]).splitlines()
    uses_cells = {cells[1]: cells[3] for cells in map(str.split, lines) if len(cells) == 5}
    assert {uses_cells[name] for name in uses_cells if "roberta-base" in name} == {"M!"}
    assert (uses_cells["han"], uses_cells["hatn"], uses_cells["mla"]) == ("E", "T+E", "T")
    assert "M?" in uses_cells.values()


def test_a_model_card_rejects_a_string_for_its_datasets():
    with pytest.raises(TypeError, match="seen_datasets='amazon5' must be a list"):
        ModelCard(model="model", seen_datasets="amazon5")
