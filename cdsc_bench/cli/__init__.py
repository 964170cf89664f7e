"""The command-line interface. Each command parses its options, calls the API and prints."""

import signal
from collections import Counter
from typing import Any

import click

from cdsc_bench.cli import (
    cache,
    check,
    compare,
    data,
    diagnostics,
    leaderboard,
    listing,
    new,
    predict,
    run,
    score,
    study,
    submit,
    train,
    ui,
    verify,
)
from cdsc_bench.errors import InputError
from cdsc_bench.system.progress import show_info_logs


class InputErrorExit(click.ClickException):
    """Prints its message and exits with the status for invalid input."""

    exit_code = 2


def _reject_repeated_options(command: click.Command, args: list[str], ctx: click.Context) -> None:
    """Raise a usage error if `args` repeat an option of which Click keeps only the last value."""
    _, remaining_args, parameters = command.make_parser(ctx).parse_args(list(args))
    for option, count in Counter(parameters).items():
        if count == 1 or not isinstance(option, click.Option) or option.multiple:
            continue
        if option.secondary_opts or not option.is_flag:
            name = "/".join([*option.opts, *option.secondary_opts])
            raise click.UsageError(f"{name} was given {count} times, but takes one value.", ctx)
    if isinstance(command, click.Group) and remaining_args:
        name, *subcommand_args = remaining_args
        if subcommand := command.get_command(ctx, name):
            # Resilient parsing leaves all other errors for the real parse to report.
            child_context = click.Context(subcommand, ctx, name, resilient_parsing=True)
            _reject_repeated_options(subcommand, subcommand_args, child_context)


class ErrorHandlingGroup(click.Group):
    """Converts input errors, file errors and interrupts to a message and an exit status."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if not ctx.resilient_parsing:  # Shell completion must not fail.
            _reject_repeated_options(self, args, ctx)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            with show_info_logs():
                return super().invoke(ctx)
        except InputError as error:
            raise InputErrorExit(str(error)) from None
        except OSError as error:
            if not error.filename:
                raise
            raise InputErrorExit(
                f"Can't use {error.filename}: {error.strerror}. Fix the path, or set "
                "CDSC_BENCH_HOME and CDSC_BENCH_DATA to other directories. Stored results are "
                "unchanged."
            ) from None
        except KeyboardInterrupt:
            click.echo(
                "\nStopped. Finished jobs are stored: repeat the command to resume.", err=True
            )
            ctx.exit(130)


@click.group(
    cls=ErrorHandlingGroup,
    commands=[
        new.new,
        check.check,
        predict.predict,
        train.train,
        compare.compare,
        diagnostics.reliability,
        diagnostics.confusion,
        submit.submit,
        verify.verify,
        run.run,
        score.score,
        study.study,
        leaderboard.leaderboard,
        listing.listing,
        data.data,
        cache.cache,
        ui.ui,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="cdsc-bench")
def main() -> None:
    """Benchmark cross-domain text classification.

    Start with: cdsc-bench run --suite demo
    """
