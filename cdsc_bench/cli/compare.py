"""`cdsc-bench compare`."""

from typing import Any

import click

import cdsc_bench
from cdsc_bench.cli import options
from cdsc_bench.cli.metric_options import metric_option


@click.command()
@click.argument("a")
@click.argument("b")
@options.add_benchmark_options
@options.add_task_options
@metric_option
@click.option(
    "--examples",
    type=click.IntRange(min=0),
    default=0,
    metavar="N",
    help="Print N documents on which the predictions differ. Requires the corpus.",
)
@options.from_option
@options.experiment_option
@options.workspace_option
@options.text_format_option
def compare(format: str, **arguments: Any) -> None:
    """Test entries A and B for a significant difference, per task and overall."""
    click.echo(cdsc_bench.render(cdsc_bench.compare(**arguments), format), nl=False)
