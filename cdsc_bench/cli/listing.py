"""`cdsc-bench list`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

import cdsc_bench
from cdsc_bench.cli import completion, options

if TYPE_CHECKING:
    from cdsc_bench.api.catalogue import Catalogue, Description


@click.command("list")
@click.argument(
    "kind",
    required=False,
    type=click.Choice(["methods", "datasets", "suites", "backends", "metrics"]),
)
@click.argument("name", required=False, shell_complete=completion.make_completer())
@options.plugin_option
def listing(kind: str | None, name: str | None, plugins: tuple[str, ...]) -> None:
    """List registered components, and plugins that fail to load.

    With NAME, describe that component: for a method, its parameters, defaults and citation.
    """
    formatter = click.HelpFormatter(max_width=120)
    if kind and name:
        _write_description(formatter, cdsc_bench.describe(kind, name, plugins=plugins))
    else:
        _write_catalogue(formatter, cdsc_bench.catalogue(plugins=plugins), kind)
    click.echo(formatter.getvalue(), nl=False)


def _write_catalogue(
    formatter: click.HelpFormatter, catalogue: Catalogue, component_type: str | None
) -> None:
    for heading, summaries in catalogue.summaries.items():
        if component_type in (None, heading):
            with formatter.section(heading.capitalize()):
                formatter.write_dl(list(summaries.items()))
    for plugin, reason in catalogue.load_errors.items():
        formatter.write(f"\nPlugin {plugin} failed to load: {reason}\n")


def _write_description(formatter: click.HelpFormatter, description: Description) -> None:
    with formatter.section(description.name):
        if description.docstring:
            formatter.write_text(description.docstring)
            formatter.write_paragraph()
        formatter.write_dl(list(description.facts.items()))
    rows = [
        (
            f"{parameter.name}={parameter.default or '(required)'}",
            f"({parameter.accepted_values}) {parameter.docstring}",
        )
        for parameter in description.parameters
    ]
    if rows:
        with formatter.section("Parameters"):
            formatter.write_dl(rows)
