"""The command-line arguments that select a benchmark, for commands that a report suggests."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from cdsc_bench.data.benchmark import Benchmark, get_protocol_options
from cdsc_bench.data.tabular.data_file import DataFile

IN_MEMORY_PLACEHOLDER = "FILE"
"""Represents an in-memory table, which a command can read only after it is saved."""


def format_benchmark_arguments(
    benchmark: Benchmark, plugin_files: Iterable[Path] = ()
) -> list[str]:
    """Return the arguments that name `benchmark` and load `plugin_files`."""
    reference = benchmark.reference
    if isinstance(reference, DataFile):
        paths = [str(path) for path in reference.paths] or [IN_MEMORY_PLACEHOLDER]
        arguments = [part for path in paths for part in ("--data", path)]
        options = reference.get_options()
    else:
        arguments, options = ["--suite", str(reference)], {}
    for name, value in get_protocol_options(benchmark.protocol).items():
        if value not in (None, getattr(benchmark.standard_protocol, name)):
            options[name] = value
    arguments += [part for option in options.items() for part in _format_option(*option)]
    if selection := benchmark.selection:
        arguments += [part for name in selection.names for part in ("--task", name)]
        if selection.leave_one_out:
            arguments.append("--leave-one-out")
    for path in plugin_files:
        arguments += ["--plugin", os.path.relpath(path)]
    return arguments


def _format_option(name: str, value: object) -> list[str]:
    option = name.replace("_", "-")
    if isinstance(value, bool):
        return [f"--{option}" if value else f"--no-{option}"]
    return [f"--{option}", str(value)]
