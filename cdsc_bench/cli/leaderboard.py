"""`cdsc-bench leaderboard`."""

from functools import partial
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

import cdsc_bench
from cdsc_bench.analysis.choices import VIEWS
from cdsc_bench.cli import options
from cdsc_bench.cli.figure_options import add_figure_options
from cdsc_bench.cli.metric_options import metrics_option

FORMAT_BY_SUFFIX = {
    ".md": "markdown",
    ".tex": "latex",
    ".csv": "csv",
    ".json": "json",
    ".html": "html",
}


@click.command()
@partial(options.add_benchmark_options, repeatable=True, required=False)
@options.add_task_options
@metrics_option
@click.option(
    "--entry",
    "entries",
    multiple=True,
    metavar="NAME",
    help="Show only the entry with this name or title. Repeatable.",
)
@click.option(
    "--uses-target",
    type=click.BOOL,
    metavar="yes|no",
    help="Show only entries that did, or did not, use unlabelled target texts.",
)
@click.option(
    "--pretrained", metavar="none|any|MODEL", help="Show only entries with this pretrained model."
)
@options.from_option
@options.experiment_option
@click.option(
    "--per",
    type=click.Choice(VIEWS),
    default="entry",
    show_default=True,
    help="The level of aggregation. `task` shows per-task scores; `seed` is for CSV and JSON.",
)
@click.option(
    "--against",
    metavar="NAME",
    help="With --per task, mark significant differences from this entry.",
)
@click.option(
    "--display-name",
    "display_names",
    type=(str, str),
    multiple=True,
    metavar="ENTRY TEXT",
    help="Show TEXT instead of the entry's title. Repeatable.",
)
@click.option(
    "--column",
    "columns",
    multiple=True,
    metavar="NAME",
    help="Show only these columns, in this order: rank, entry, name, a metric, gain, seeds, time, "
    "memory, uses or model. Repeatable.",
)
@click.option("--caption", metavar="TEXT", help="The title of the first table.")
@click.option("--label", metavar="KEY", help="The LaTeX label of the first table.")
@add_figure_options
@options.workspace_option
@options.format_option
@click.option(
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write to a file, by default in the format of its suffix.",
)
def leaderboard(
    suites: list[Any],
    display_names: tuple[tuple[str, str], ...],
    format: str,
    output: Path | None,
    figures: tuple[str, ...],
    figure_title: str | None,
    figure_size: tuple[float, float] | None,
    **arguments: Any,
) -> None:
    """Rank a suite's entries, together with published results.

    With several suites, rank across them by mean rank. With none, rank across all but the tuning
    and synthetic suites. The figure compares one suite's entries by task.

    Merges the entries of the workspace, the MLflow store at $MLFLOW_TRACKING_URI and the installed
    packages. The HTML page contains every suite, and opens on the one named, or on an overview.
    """
    if not figures and (figure_title is not None or figure_size):
        raise click.UsageError("--figure-title and --figure-size need --figure.")
    format_source = click.get_current_context().get_parameter_source("format")
    if output and format_source is ParameterSource.DEFAULT:
        format = FORMAT_BY_SUFFIX.get(output.suffix.lower(), format)
    layout = options.pop_options(arguments, ["per", "against", "columns", "caption", "label"])
    ranking = cdsc_bench.leaderboard(
        suites[0] if len(suites) == 1 else suites,
        **arguments,
        display_names=dict(display_names),
        all_suites=format == "html",
    )
    text = cdsc_bench.render(ranking, format, **layout)
    for path in figures:
        cdsc_bench.save_figure(ranking, path, title=figure_title, size=figure_size)
    if output is None:
        click.echo(text, nl=False)
    else:
        _write_output(text, output, ranking.input_paths)


def _write_output(text: str, output: Path, input_paths: list[Path]) -> None:
    from cdsc_bench.system.file_io import reject_input_as_output

    try:
        reject_input_as_output(output, input_paths)
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_text(click.unstyle(text), "utf-8")
    except OSError as error:
        raise click.BadParameter(f"{output}: {error.strerror}.", param_hint="--output") from None
