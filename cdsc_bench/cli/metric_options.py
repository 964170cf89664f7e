"""The `--metric` options."""

import click

from cdsc_bench.cli import completion

metric_option = click.option(
    "--metric",
    metavar="NAME",
    shell_complete=completion.make_completer("metrics"),
    help="A metric of `list metrics`. By default, the one that the suite ranks by.",
)
metrics_option = click.option(
    "--metric",
    "metrics",
    metavar="NAME",
    multiple=True,
    shell_complete=completion.make_completer("metrics"),
    help="A metric of `list metrics` to show. Repeatable. Entries are ranked by the first.",
)
