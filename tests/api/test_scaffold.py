"""The plugins that `new` generates work without edits."""

import subprocess
import sys
from pathlib import Path

import pytest

from cdsc_bench import InputError, catalogue, check, scaffold

from support.helpers import REPOSITORY_ROOT, run_in_process

COMPONENT_TYPES = ["method", "dataset", "backend", "metric"]
EDGE_CASE_NAMES = [
    "my-method",
    "2fast",
    "json",
    "numpy",
    "none",
    "path",
    "class",
    "cdsc_bench",
    "x" * 32,
]


def run_python_module(*arguments):
    process = subprocess.run([sys.executable, "-m", *arguments], capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr


@pytest.mark.parametrize("kind", COMPONENT_TYPES)
def test_edge_case_names_register_and_shadow_no_module(kind):
    files = [scaffold(name, kind=kind).files[0] for name in EDGE_CASE_NAMES]
    listing = catalogue(plugins=files)
    assert not listing.load_errors
    assert set(EDGE_CASE_NAMES) <= set(listing.summaries[f"{kind}s"])
    assert [file.stem for file in files[:4]] == [
        *EDGE_CASE_NAMES[:2],
        f"json_{kind}",
        f"numpy_{kind}",
    ]


def test_generated_files_pass_ruff_with_default_and_project_settings():
    for kind in COMPONENT_TYPES:
        for name in EDGE_CASE_NAMES:
            scaffold(name, kind=kind, folder=f"{kind}-files")
            scaffold(name, kind=kind, folder=f"{kind}-packages", package=True)
    for config_option in ["--isolated", f"--config={REPOSITORY_ROOT / 'pyproject.toml'}"]:
        run_python_module("ruff", "check", "--no-cache", config_option, ".")
        run_python_module("ruff", "format", "--no-cache", "--diff", config_option, ".")


def test_the_generated_method_passes_every_check_and_learns():
    files = scaffold("generated").files
    assert {result.status for result in check("generated", plugins=files).results} == {"ok"}
    outcome = run_in_process("demo", ["generated"], tasks=["books:dvd"], plugins=files)
    assert outcome.leaderboard.entries[0].accuracy > 0.7


def test_each_generated_package_installs_registers_and_passes_its_test(monkeypatch):
    pytest.importorskip("hatchling")
    directories = [f"./2-{kind}" for kind in COMPONENT_TYPES]
    for kind in COMPONENT_TYPES:
        scaffold(f"2-{kind}", kind=kind, package=True)
    run_python_module(
        "pip", "install", "--no-index", "--no-build-isolation", "--target=site", *directories
    )
    monkeypatch.setenv("PYTHONPATH", str(Path("site").resolve()))
    run_python_module("pytest", *directories)


@pytest.mark.parametrize(
    ("existing_path", "options"),
    [("custom.py", {}), ("custom.toml", {"kind": "dataset"}), ("custom", {"package": True})],
)
def test_an_existing_path_prevents_any_write(existing_path, options):
    Path(existing_path).write_text("original")
    with pytest.raises(InputError, match=f"{existing_path} exists already"):
        scaffold("custom", **options)
    assert [(file.name, file.read_text()) for file in Path().iterdir()] == [
        (existing_path, "original")
    ]


@pytest.mark.parametrize(
    ("name", "kind", "message"),
    [
        ("mla", "method", "is already registered"),
        ("amazon20", "dataset", "is already registered"),
        ("auto", "backend", "is already registered"),
        ("custom", "methods", "Did you mean 'method'"),
        *((name, "method", "Invalid name") for name in ["", "a b", "../a", "a.py", "a:b", "é"]),
    ],
)
def test_an_invalid_or_registered_name_is_rejected(name, kind, message):
    with pytest.raises(InputError, match=message):
        scaffold(name, kind=kind)
    assert not list(Path().iterdir())
