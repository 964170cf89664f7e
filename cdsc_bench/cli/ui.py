"""`cdsc-bench ui`."""

from contextlib import suppress
from typing import Any

import click

import cdsc_bench
from cdsc_bench.cli import options


@click.command()
@click.option(
    "--port", type=click.IntRange(1, 65535), help="Listen on this port.  [default: a free port]"
)
@click.option("--browser/--no-browser", default=True, help="Open the interface in a web browser.")
@options.workspace_option
def ui(**arguments: Any) -> None:
    """Compare runs in MLflow's web interface, served on loopback."""
    with suppress(KeyboardInterrupt):
        cdsc_bench.serve_ui(**arguments)
