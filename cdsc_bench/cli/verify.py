"""`cdsc-bench verify`."""

from __future__ import annotations

from typing import Any

import click

import cdsc_bench
from cdsc_bench.cli import options


@click.command()
@click.argument("path", type=click.Path())
@click.option("--suite", metavar="FILE.toml", help="The entries' suite, if it is not registered.")
@options.make_data_option("The entries' file or directory, if they were run with --data.")
@options.add_file_options
@click.option("--rerun", is_flag=True, help="Also repeat one job of each entry.")
@click.option(
    "--tolerance",
    type=click.FloatRange(min=0),
    default=0.5,
    show_default=True,
    metavar="POINTS",
    help="The maximum difference between stored and rerun accuracy, in percentage points.",
)
@options.plugin_option
def verify(data: tuple[str, ...], file_options: dict[str, Any], **arguments: Any) -> None:
    """Recompute the scores of an entry, or of a directory of entries.

    Exit status: 0 all passed, 1 some failed, 2 invalid input.
    """
    if data:
        arguments["suite"] = cdsc_bench.DataFile(data, **file_options)
    results = cdsc_bench.verify(**arguments)
    for result in results:
        click.echo(result)
    passed_count = sum(result.passed for result in results)
    click.echo(f"{passed_count} of {len(results)} entries verified.")
    if passed_count < len(results):
        raise SystemExit(1)
