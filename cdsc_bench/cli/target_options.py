"""The options that `predict` and `train` read a separate target with."""

from typing import Any

import click

from cdsc_bench.cli import options

_TARGET_OPTIONS = [
    click.option(
        "--target-text-column",
        metavar="NAME",
        help="The target's text column.  [default: --text-column]",
    ),
    click.option(
        "--target-encoding", metavar="NAME", help="The target's encoding.  [default: --encoding]"
    ),
    click.option(
        "--target-sheet",
        metavar="NAME",
        help="The target's worksheet. --sheet applies to the source only.",
    ),
    click.option(
        "--target-quotes/--no-target-quotes",
        default=None,
        help="Whether double quotes enclose the target's CSV fields.  [default: as for the source]",
    ),
    click.option(
        "--target-header/--no-target-header",
        default=None,
        help="Whether the target has a header. --no-header applies to the source only.",
    ),
]


def add_target_options(command: options.Command) -> options.Command:
    """Add the reading options of the target. `pop_target_options` collects their values."""
    for option in reversed(_TARGET_OPTIONS):
        command = option(command)
    return command


def pop_target_options(arguments: dict[str, Any]) -> dict[str, Any]:
    """Remove the target's options from `arguments`, and return the `DataFile` fields they set."""
    names = ["text_column", "encoding", "sheet", "quotes", "header"]
    return options.pop_options(arguments, names, prefix="target_")
