"""`cdsc-bench train`."""

from typing import Any

import click

import cdsc_bench
from cdsc_bench.cli import options
from cdsc_bench.cli.run import print_failures
from cdsc_bench.cli.target_options import add_target_options, pop_target_options


@click.command()
@options.make_data_option("A file or a directory of texts, labels and domains.", required=True)
@click.option(
    "--target-domain",
    metavar="NAME",
    help="The domain of --data to adapt to. Its labels are not read.  "
    "[default: the only unlabelled domain]",
)
@click.option(
    "--target",
    type=click.Path(),
    help="A file or a directory of texts, instead of --target-domain.",
)
@click.option(
    "--output",
    required=True,
    type=click.Path(file_okay=False),
    help="The model's directory. An earlier model in it is replaced.",
)
@options.make_method_option(
    "A candidate, or a sweep such as 'logistic:c=0.1|1'.", default="the fast built-in candidates"
)
@options.add_file_options
@add_target_options
@options.plugin_option
@options.add_executor_options
@click.option("--force", is_flag=True, help="Recompute validation results that could be reused.")
@options.text_format_option
def train(
    data: tuple[str, ...],
    target: str | None,
    file_options: dict[str, Any],
    format: str,
    **arguments: Any,
) -> None:
    """Choose a method for an unlabelled target, estimate its accuracy, and save it.

    The candidates are compared by holding out each labelled domain in turn. The best is fitted on
    all of them, adapted to the target, calibrated, and saved as an MLflow model for `predict
    --model`. Exit status: 0 success, 1 a candidate failed but a model is saved, 2 invalid input.
    """
    data_file = cdsc_bench.DataFile(data, **file_options)
    target_options = pop_target_options(arguments)
    target_file = None
    if target is not None:
        target_file = cdsc_bench.DataFile(target, **data_file.get_target_options() | target_options)
    elif target_options:
        option = min(target_options).replace("_", "-")
        raise click.UsageError(f"--target-{option} requires --target.")
    result = cdsc_bench.train(data_file, target=target_file, progress=True, **arguments)
    click.echo(cdsc_bench.render(result, format), nl=False)
    if result.failures:
        print_failures(result)
        raise SystemExit(1)
