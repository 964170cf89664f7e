"""The options of the commands that can save a figure."""

import click

from cdsc_bench.cli.options import Command


def _parse_size(
    _context: click.Context, _parameter: click.Parameter, text: str | None
) -> tuple[float, float] | None:
    if text is None:
        return None
    try:
        width, height = map(float, text.lower().split("x"))
    except ValueError:
        raise click.BadParameter(f"{text!r} is not WIDTHxHEIGHT, such as 6.5x3.") from None
    return width, height


_figure_option = click.option(
    "--figure",
    "figures",
    multiple=True,
    type=click.Path(dir_okay=False),
    help="Save the figure to this .png, .svg or .pdf file. Repeatable.",
)
_title_option = click.option(
    "--figure-title", metavar="TEXT", help="The figure's title, or '' for none."
)
_size_option = click.option(
    "--figure-size",
    callback=_parse_size,
    metavar="WIDTHxHEIGHT",
    help="The figure's size in inches, such as 6.5x3.",
)


def add_figure_options(command: Command) -> Command:
    """Add the options that `command` receives as `figures`, `figure_title` and `figure_size`."""
    return _figure_option(_title_option(_size_option(command)))
