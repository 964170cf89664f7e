"""Run the harness from a test, and write plugin files for it."""

from __future__ import annotations

import functools
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import hypothesis
import pytest

import cdsc_bench
from cdsc_bench.system.paths import get_data_directory

REPOSITORY_ROOT = Path(__file__).parents[2]
CORPORA_DIRECTORY = get_data_directory() / "corpora"
SAVED_MODEL = REPOSITORY_ROOT / "tests" / "fixtures" / "saved-model-format-1"
"""A model that `train` saved. Never regenerate it: every later release must load it."""
COMMAND = [sys.executable, "-m", "cdsc_bench"]
hypothesis.settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40)
hypothesis.settings.load_profile("quick")
run_in_process = functools.partial(cdsc_bench.run, debug=True, mlflow=False)
"""`cdsc_bench.run` without workers or MLflow, for tests that concern neither."""


def require_datasets(*datasets):
    """Return a marker that skips a test unless all of `datasets` are installed."""
    missing_datasets = [name for name in datasets if not (CORPORA_DIRECTORY / name).exists()]
    return pytest.mark.skipif(
        bool(missing_datasets), reason=f"needs `cdsc-bench data fetch` of {missing_datasets}"
    )


def run_cli(*arguments, status=0):
    """Run the command in a subprocess, and assert that it exits with `status` and no traceback."""
    process = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True)
    assert process.returncode == status, process.stderr
    assert "Traceback" not in process.stderr, process.stderr
    return process


def write_method(path, fit="pass", predict="return np.full((len(documents), 2), 0.5)", extra=""):
    """Write a plugin file with one method, named after `path`, from source code fragments."""
    path.write_text(f"""\
import os, signal, time
from dataclasses import dataclass
import numpy as np
from cdsc_bench import Method, hookimpl

@dataclass
class PluginMethod(Method):
    name = "{path.stem}"
    {extra}

    def fit(self, source, target, context):
{textwrap.indent(fit, " " * 8)}

    def predict_proba(self, documents):
{textwrap.indent(predict, " " * 8)}

@hookimpl
def register_methods(register):
    register(PluginMethod)
""")
    return path


def get_predictions(entries):
    return {
        (entry.name, task.name, seed): result.predictions
        for entry in entries
        for (task, seed), result in entry.cells().items()
    }


def wait_until(condition, timeout=90):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"{condition} was still false after {timeout} s"
        time.sleep(0.05)
