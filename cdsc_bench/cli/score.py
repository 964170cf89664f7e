"""`cdsc-bench score`."""

from typing import Any

import click

import cdsc_bench
from cdsc_bench.cli import options
from cdsc_bench.cli.metric_options import metrics_option


@click.command()
@click.argument("predictions", metavar="FILE", type=click.Path(dir_okay=False))
@click.option("--name", required=True, metavar="NAME", help="The name of the entry.")
@options.add_benchmark_options
@options.add_task_options
@metrics_option
@click.option(
    "--uses-target",
    type=click.BOOL,
    metavar="yes|no",
    help="Declare whether the model used unlabelled target texts.  [default: undeclared]",
)
@click.option(
    "--pretrained", metavar="MODEL[@REVISION]", help="Declare the pretrained model that it used."
)
@click.option(
    "--mlflow/--no-mlflow",
    default=None,
    help="Log to MLflow.  [default: at once if $MLFLOW_TRACKING_URI is set, otherwise with the "
    "next `run` or `ui`]",
)
@options.experiment_option
@options.workspace_option
@options.format_option
def score(format: str, **arguments: Any) -> None:
    """Score predictions that were made elsewhere, as an entry.

    FILE has the columns task, id (from `data export`), optionally seed, and either label or one
    probability_CLASS per class. The entry is marked as external.
    """
    click.echo(cdsc_bench.render(cdsc_bench.score(**arguments).leaderboard, format), nl=False)
