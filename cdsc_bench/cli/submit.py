"""`cdsc-bench submit`."""

from typing import Any

import click

import cdsc_bench
from cdsc_bench.cli import options


@click.command()
@click.argument("entry")
@options.add_benchmark_options
@click.option(
    "--to",
    type=click.Path(file_okay=False),
    default="leaderboard/cdsc_bench_entries",
    show_default=True,
    help="The leaderboard directory.",
)
@options.workspace_option
def submit(**arguments: Any) -> None:
    """Write an entry to a leaderboard directory.

    The file contains no document text and no local path. Check it with `verify`.
    """
    click.echo(cdsc_bench.submit(**arguments))
