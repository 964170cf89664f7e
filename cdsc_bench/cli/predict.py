"""`cdsc-bench predict`."""

from collections import Counter
from collections.abc import Collection
from typing import Any

import click
from click.core import ParameterSource

import cdsc_bench
from cdsc_bench.cli import options
from cdsc_bench.cli.target_options import add_target_options, pop_target_options
from cdsc_bench.evaluation.rules import LABEL_FREE_RULES

FILE_PATH = click.Path(dir_okay=False)
MODEL_PARAMETERS = ("model", "all_probabilities", "allow_code")
FIT_PARAMETERS = ("method", "source", "domains", "select", "seed")
LABEL_PARAMETERS = ("label_column", "domain_column", "missing_label")


@click.command()
@click.option(
    "--model",
    type=click.Path(file_okay=False),
    help="A model that `train` saved, instead of --method and --source.",
)
@click.option(
    "--probabilities",
    "all_probabilities",
    is_flag=True,
    help="With --model, add a column probability_CLASS for every class.",
)
@click.option(
    "--allow-code",
    is_flag=True,
    help="Load a --model that holds code. Pass it only if you trust the model's author.",
)
@click.option("--method", metavar="NAME[:KEY=VALUE,...]", help="The method to fit.")
@click.option(
    "--source",
    multiple=True,
    type=click.Path(),
    help="A file or a directory of texts and labels. Repeatable.",
)
@click.option("--target", required=True, type=click.Path(), help="A file or a directory of texts.")
@click.option(
    "--output", required=True, type=FILE_PATH, help="A .csv, .tsv, .jsonl, .parquet or .xlsx file."
)
@click.option(
    "--domain",
    "domains",
    multiple=True,
    metavar="NAME",
    help="Train on this source domain. Repeatable.  [default: all]",
)
@click.option(
    "--select",
    type=click.Choice(LABEL_FREE_RULES),
    help="The model selection rule for a sweep such as 'mla:clusters=2|3'.",
)
@click.option(
    "--seed",
    type=click.IntRange(0, 2**32 - 1),
    default=0,
    metavar="N",
    show_default=True,
    help="The random seed.",
)
@options.backend_option
@options.add_file_options
@add_target_options
@options.plugin_option
def predict(target: str, output: str, file_options: dict[str, Any], **arguments: Any) -> None:
    """Predict labels for target text, with a saved model or by fitting a method on a source.

    The output has the target's rows and columns in order, then predicted_label and
    predicted_probability. With --model, the target may have any size, and options such as
    --encoding apply to it.
    """
    target_options = pop_target_options(arguments)
    model_arguments = {name: arguments.pop(name) for name in MODEL_PARAMETERS}
    fit_arguments = {name: arguments.pop(name) for name in FIT_PARAMETERS}
    if model_arguments["model"] is not None:
        _reject_options([*FIT_PARAMETERS, *LABEL_PARAMETERS], "can't be combined with --model")
        label_counts = _apply_model(
            target, output, file_options | target_options, **model_arguments, **arguments
        )
    elif fit_arguments["method"] and fit_arguments["source"]:
        _reject_options(MODEL_PARAMETERS, "requires --model")
        source_file = cdsc_bench.DataFile(fit_arguments.pop("source"), **file_options)
        target_file = cdsc_bench.DataFile(
            target, **source_file.get_target_options() | target_options
        )
        predictions = cdsc_bench.predict(
            source=source_file, target=target_file, output=output, **fit_arguments, **arguments
        )
        label_counts = Counter(label for label, _ in predictions)
    else:
        raise click.UsageError("Pass either --model DIRECTORY, or --method NAME and --source FILE.")
    row_count = label_counts.total()
    del label_counts[None]
    count_summary = ", ".join(
        f"{count:,} {label!r}" for label, count in label_counts.most_common(10)
    )
    click.echo(f"Wrote {row_count:,} rows to {output}: {count_summary}.", err=True)


def _apply_model(
    target: str,
    output: str,
    file_options: dict[str, Any],
    model: str,
    all_probabilities: bool,
    **load_arguments: Any,
) -> Counter[str | None]:
    saved_model = cdsc_bench.load_model(model, **load_arguments)
    if file_options.get("header", True):
        file_options = {"text_column": saved_model.text_column} | file_options
    target_file = cdsc_bench.DataFile(target, **file_options)
    return saved_model.predict_file(target_file, output, all_probabilities=all_probabilities)


def _reject_options(names: Collection[str], cause: str) -> None:
    """Raise a usage error if the command line sets one of the parameters `names`."""
    context = click.get_current_context()
    for parameter in context.command.params:
        is_default = context.get_parameter_source(str(parameter.name)) is ParameterSource.DEFAULT
        if parameter.name in names and not is_default:
            raise click.UsageError(f"{parameter.opts[0]} {cause}.")
