"""`cdsc-bench study`."""

from typing import Any

import click

import cdsc_bench
from cdsc_bench.cli import options
from cdsc_bench.cli.figure_options import add_figure_options
from cdsc_bench.cli.metric_options import metric_option
from cdsc_bench.cli.run import print_failures
from cdsc_bench.evaluation.rules import SELECTION_RULES


@click.group()
def study() -> None:
    """Analyse methods over many runs.

    A study produces tables, a figure and a section of the HTML leaderboard. Like `run`, it reuses
    stored results. A suite can set the defaults of a study's options.
    """


def _parse_integer_list(
    _: click.Context, parameter: click.Parameter, text: str | None
) -> list[int] | None:
    if text is None:
        return None
    return [options.POSITIVE_INT(part, parameter) for part in text.split(",")]


def _make_integer_list_option(flag: str, help: str) -> click.Option:
    return click.Option([flag], callback=_parse_integer_list, metavar="N,N,...", help=help)


def _add_study_command(name: str, help: str, *study_options: click.Option) -> None:
    @study.command(name, help=help, params=list(study_options))
    @options.add_benchmark_options
    @options.make_method_option("A method to study.")
    @metric_option
    @options.add_execution_options
    @options.text_format_option
    @add_figure_options
    def run_study(format: str, **arguments: Any) -> None:
        try:
            result = cdsc_bench.study(name, **arguments, progress=True)
        except cdsc_bench.JobsFailed as error:
            print_failures(error)
            raise SystemExit(1) from None
        click.echo(cdsc_bench.render(result, format), nl=False)


_SOURCE_SIZES_OPTION = _make_integer_list_option("--sizes", "The numbers of source labels.")
_STEPS_OPTION = _make_integer_list_option(
    "--steps", "The values of `steps`, for a method that is not given as a sweep."
)

_add_study_command(
    "few-shot",
    """Accuracy against the number of source labels.

    For this study, --source-draw defaults to replacement.
    """,
    _SOURCE_SIZES_OPTION,
    click.Option(
        ["--reference", "references"],
        multiple=True,
        metavar="NAME",
        help="A published result, or a method trained on all source labels, to compare the "
        "learning curves with. Repeatable.",
    ),
)
_add_study_command(
    "steps", "Accuracy against training steps, by source size.", _SOURCE_SIZES_OPTION, _STEPS_OPTION
)
_add_study_command(
    "sensitivity",
    """Accuracy against a hyperparameter, and label-free model selection.

    Pass the values as a sweep: --method 'NAME:KEY=1|2|3'.
    """,
    click.Option(
        ["--select"],
        multiple=True,
        type=click.Choice(SELECTION_RULES),
        help="A model selection rule to compare with the oracle. Repeatable.  [default: reverse]",
    ),
)
_add_study_command(
    "runtime",
    """Training time against steps, scoring time against size.

    For this study, --jobs defaults to 1. Stored timings are reused: to measure again, use a new
    workspace.
    """,
    _make_integer_list_option("--sizes", "The numbers of target documents to score."),
    _STEPS_OPTION,
)
_add_study_command("transferability", "The best and the worst source for each target.")
_add_study_command("divergence", "Domain divergence against the gain from adaptation.")
