"""`cdsc-bench new`."""

from typing import Any

import click

import cdsc_bench


@click.command()
@click.argument("name")
@click.option(
    "--kind",
    type=click.Choice(["method", "dataset", "backend", "metric"]),
    default="method",
    show_default=True,
    help="The type of component that the plugin registers.",
)
@click.option("--package", is_flag=True, help="Write an installable package with a test.")
def new(**arguments: Any) -> None:
    """Generate a working plugin, NAME.py, from a template."""
    plugin = cdsc_bench.scaffold(**arguments)
    for file in plugin.files:
        click.echo(f"Wrote {file}")
    click.echo("\n  ".join(["\nNext:", *plugin.commands]))
