"""Options that several commands share."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial, wraps
from typing import Any

import click

import cdsc_bench
from cdsc_bench.analysis.choices import ENTRY_SOURCES, FORMATS, TEXT_FORMATS
from cdsc_bench.cli import completion

Command = Callable[..., None]
Decorator = Callable[[Command], Command]
POSITIVE_INT = click.IntRange(min=1)

plugin_option = click.option(
    "--plugin",
    "plugins",
    multiple=True,
    type=click.Path(dir_okay=False),
    metavar="FILE.py",
    help="Load a plugin file. Repeatable.",
)
workspace_option = click.option(
    "--workspace",
    type=click.Path(file_okay=False),
    help="The results directory.  [default: $CDSC_BENCH_HOME, or the user data directory]",
)
backend_option = click.option(
    "--backend",
    default="auto",
    show_default=True,
    shell_complete=completion.make_completer("backends"),
    help="The compute backend: auto, or a name from `list backends`.",
)
_COLUMN_ROLES = ("text", "label", "domain")
_FILE_OPTIONS = [
    *(
        click.option(
            f"--{role}-column",
            metavar="NAME",
            help=f"The {role} column: its name, or with --no-header its position.  "
            f"[default: {role}]",
        )
        for role in _COLUMN_ROLES
    ),
    click.option("--encoding", metavar="NAME", help="The data file's encoding.  [default: UTF-8]"),
    click.option("--sheet", metavar="NAME", help="Read only this worksheet."),
    click.option(
        "--quotes/--no-quotes", default=None, help="Whether double quotes enclose CSV fields."
    ),
    click.option(
        "--header/--no-header",
        default=None,
        help="Whether the data has a header. Without one, the default order of the columns is "
        "text, label, domain.",
    ),
    click.option(
        "--missing-label", metavar="VALUE", help="A label that means no label, such as -1."
    ),
]


def make_data_option(help: str, *, required: bool = False) -> Decorator:
    """Build `--data`, whose value is the `path` of a `DataFile`."""
    return click.option(
        "--data", multiple=True, required=required, type=click.Path(), help=f"{help} Repeatable."
    )


_BENCHMARK_OPTIONS = [
    make_data_option("A file or a directory of texts, labels and domains, instead of --suite."),
    click.option(
        "--source-size",
        type=POSITIVE_INT,
        metavar="N",
        help="Use N labelled source documents per task.",
    ),
    click.option(
        "--source-draw",
        type=click.Choice(["distinct", "replacement"]),
        help="Sample --source-size documents without or with replacement.  [default: distinct]",
    ),
    click.option(
        "--target-size", type=POSITIVE_INT, metavar="N", help="Use N target documents per task."
    ),
    click.option(
        "--target-split",
        type=click.Choice(["all", "holdout", "pool"]),
        help="The target texts to adapt to: the test texts (all, transductive), the half that is "
        "not scored (holdout), or the dataset's unlabelled pool (pool).  [default: the suite's]",
    ),
    plugin_option,
]
experiment_option = click.option(
    "--experiment",
    metavar="NAME",
    help="The MLflow experiment.  [default: $MLFLOW_EXPERIMENT_NAME, or the suite's name]",
)
_TASK_OPTIONS = [
    click.option(
        "--task",
        "tasks",
        multiple=True,
        metavar="SOURCE:TARGET",
        help="A task of the suite, or any domains of its dataset, as in a+b:c. Repeatable.  "
        "[default: the suite's tasks]",
    ),
    click.option(
        "--leave-one-out",
        is_flag=True,
        help="Hold out each domain in turn as the target, with all others as the source.",
    ),
]
_SCOPE_OPTIONS = [
    *_TASK_OPTIONS,
    click.option(
        "--seeds",
        type=POSITIVE_INT,
        metavar="N",
        help="Run seeds 0 to N-1. The papers use 10.  [default: the suite's, usually 3]",
    ),
]
_EXECUTOR_OPTIONS = [
    backend_option,
    click.option(
        "--jobs",
        type=POSITIVE_INT,
        metavar="N",
        help="The number of worker processes.  [default: based on CPU cores and memory]",
    ),
    click.option(
        "--timeout",
        type=click.FloatRange(min=0, min_open=True),
        metavar="SECONDS",
        help="The time limit per job.  [default: no limit, but idle jobs are stopped]",
    ),
    click.option(
        "--ray", metavar="ADDRESS", help="Run the jobs on this Ray cluster, as HOST:PORT."
    ),
    click.option(
        "--debug", is_flag=True, help="Run jobs in this process, and stop at the first error."
    ),
    click.option("--mlflow/--no-mlflow", default=True, help="Log to MLflow.  [default: on]"),
    experiment_option,
    workspace_option,
]


def make_method_option(help: str, default: str = "the suite's methods") -> Decorator:
    return click.option(
        "--method",
        "methods",
        multiple=True,
        metavar="NAME[:KEY=VALUE,...]",
        shell_complete=completion.make_completer("methods"),
        help=f"{help} Repeatable.  [default: {default}]",
    )


def pop_options(
    arguments: dict[str, Any], names: Iterable[str], prefix: str = ""
) -> dict[str, Any]:
    """Remove `prefix + name` from `arguments` for each name, and return the non-`None` values."""
    return {name: value for name in names if (value := arguments.pop(prefix + name)) is not None}


def add_file_options(command: Command) -> Command:
    """Add the options of a `DataFile`. `command` receives them as the dictionary `file_options`."""

    @wraps(command)
    def collect_file_options(**arguments: Any) -> None:
        names = [f"{role}_column" for role in _COLUMN_ROLES]
        names += ["encoding", "sheet", "quotes", "header", "missing_label"]
        file_options = pop_options(arguments, names)
        command(file_options=file_options, **arguments)

    return _apply_options(_FILE_OPTIONS, collect_file_options)


def add_benchmark_options(
    command: Command, *, repeatable: bool = False, required: bool = True
) -> Command:
    """Add the options of a benchmark. `command` receives `--suite` or `--data` as `suite`.

    If `--suite` is `repeatable`, it receives a list, as `suites`. The list can be empty unless
    one of the two options is `required`.
    """

    @wraps(command)
    def resolve_suite(
        suite: Any, data: Sequence[str], file_options: dict[str, Any], **arguments: Any
    ) -> None:
        if (suite and data) or (required and not suite and not data):
            raise click.UsageError("Pass either --suite NAME or --data FILE.")
        if data:
            suite = cdsc_bench.DataFile(data, **file_options)
        elif file_options:
            option = min(file_options).replace("_", "-")
            raise click.UsageError(f"--{option} requires --data. A suite sets it under [data].")
        if repeatable:
            suites = [suite] if data else list(dict.fromkeys(suite))
            command(suites=suites, **arguments)
        else:
            command(suite=suite, **arguments)

    suite_option = click.option(
        "--suite",
        multiple=repeatable,
        metavar="NAME|FILE.toml",
        shell_complete=completion.make_completer("suites", allow_files=True),
        help="A name from `list suites`, or a suite file." + (" Repeatable." if repeatable else ""),
    )
    return _apply_options([suite_option, *_BENCHMARK_OPTIONS], add_file_options(resolve_suite))


add_repeatable_benchmark_options = partial(add_benchmark_options, repeatable=True)


def add_task_options(command: Command) -> Command:
    """Add the options that select tasks."""
    return _apply_options(_TASK_OPTIONS, command)


def add_execution_options(command: Command) -> Command:
    """Add the options that select tasks and seeds, and configure the executor and MLflow."""
    return _apply_options(_SCOPE_OPTIONS, add_executor_options(command))


def add_executor_options(command: Command) -> Command:
    """Add the options that configure the executor and MLflow."""
    return _apply_options(_EXECUTOR_OPTIONS, command)


def _apply_options(options: Sequence[Decorator], command: Command) -> Command:
    for option in reversed(options):
        command = option(command)
    return command


def _make_format_option(formats: Sequence[str]) -> Decorator:
    return click.option(
        "--format",
        type=click.Choice(formats),
        default="table",
        show_default=True,
        help="The output format.",
    )


format_option = _make_format_option(FORMATS)
text_format_option = _make_format_option(TEXT_FORMATS)
from_option = click.option(
    "--from",
    "places",
    multiple=True,
    type=click.Choice(ENTRY_SOURCES),
    help="Load entries only from this source. Repeatable.  [default: all]",
)
