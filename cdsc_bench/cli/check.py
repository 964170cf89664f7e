"""`cdsc-bench check`."""

from __future__ import annotations

from typing import Any

import click

import cdsc_bench
from cdsc_bench.cli import completion, options


@click.command()
@click.argument("method", shell_complete=completion.make_completer("methods"))
@options.plugin_option
@options.backend_option
def check(**arguments: Any) -> None:
    """Run the offline conformance checks on a method.

    METHOD is NAME or NAME:KEY=VALUE,... Exit status: 0 passed, 1 failed, 2 invalid input.
    """
    try:
        click.echo(cdsc_bench.check(**arguments))
    except AssertionError as report:
        click.echo(report)
        raise SystemExit(1) from None
