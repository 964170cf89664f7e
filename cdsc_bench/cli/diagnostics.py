"""`cdsc-bench reliability` and `cdsc-bench confusion`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import click

import cdsc_bench
from cdsc_bench.cli import options
from cdsc_bench.cli.figure_options import add_figure_options


def _add_shared_options(command: options.Command) -> options.Command:
    decorators: list[Callable[[options.Command], options.Command]] = [
        options.add_benchmark_options,
        options.add_task_options,
        options.from_option,
        options.experiment_option,
        add_figure_options,
        options.workspace_option,
        options.text_format_option,
    ]
    for decorator in reversed(decorators):
        command = decorator(command)
    return command


def _print_report(
    compute_report: Callable[[cdsc_bench.Leaderboard], Any],
    format: str,
    figures: tuple[str, ...],
    figure_title: str | None,
    figure_size: tuple[float, float] | None,
    **arguments: Any,
) -> None:
    report = compute_report(cdsc_bench.leaderboard(**arguments))
    for path in figures:
        cdsc_bench.save_figure(report, path, title=figure_title, size=figure_size)
    click.echo(cdsc_bench.render(report, format), nl=False)


@click.command()
@click.option(
    "--entry", "entries", multiple=True, metavar="NAME", help="Show only this entry. Repeatable."
)
@click.option(
    "--per",
    type=click.Choice(["entry", "task"]),
    default="entry",
    show_default=True,
    help="Whether an entry has one diagram over all tasks, or one for each.",
)
@_add_shared_options
def reliability(per: Any, **arguments: Any) -> None:
    """Compare each entry's confidence with its accuracy, in a reliability diagram."""
    _print_report(partial(cdsc_bench.compute_reliability, per=per), **arguments)


@click.command()
@click.option(
    "--entry", "entries", multiple=True, required=True, metavar="NAME", help="An entry. Repeatable."
)
@_add_shared_options
def confusion(**arguments: Any) -> None:
    """Print an entry's confusion matrix on each task."""
    _print_report(cdsc_bench.compute_confusion, **arguments)
