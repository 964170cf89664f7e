"""Run a study, store its result and save its figures."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import msgspec

from cdsc_bench.api.entry_loading import select_tasks
from cdsc_bench.api.figure import save_figure
from cdsc_bench.data.benchmark import Benchmark, ProtocolOverrides, SuiteLike, get_overrides
from cdsc_bench.data.suite import Suite, Task
from cdsc_bench.errors import InputError, make_unknown_name_error
from cdsc_bench.evaluation.default_methods import get_default_methods
from cdsc_bench.execution.run_options import RunOptions
from cdsc_bench.execution.runner import Runner, load_registry, resolve_seed_count
from cdsc_bench.registry.method_spec import MethodLike
from cdsc_bench.rendering.figures import validate_figure_path, validate_figure_size
from cdsc_bench.results.path_redaction import get_user_settings
from cdsc_bench.results.workspace import Workspace
from cdsc_bench.studies.base import StudyContext, StudyDefinition
from cdsc_bench.studies.divergence import Divergence
from cdsc_bench.studies.few_shot import FewShot
from cdsc_bench.studies.result import Study
from cdsc_bench.studies.runtime import Runtime
from cdsc_bench.studies.sensitivity import Sensitivity
from cdsc_bench.studies.steps import Steps
from cdsc_bench.studies.storage import save_study
from cdsc_bench.studies.transferability import Transferability
from cdsc_bench.system.arguments import ensure_list
from cdsc_bench.system.formatting import format_count
from cdsc_bench.system.paths import StrPath

STUDY_CLASSES: dict[str, type[StudyDefinition]] = {
    "few-shot": FewShot,
    "steps": Steps,
    "sensitivity": Sensitivity,
    "runtime": Runtime,
    "transferability": Transferability,
    "divergence": Divergence,
}


def study(
    name: str,
    suite: SuiteLike,
    methods: MethodLike | Iterable[MethodLike] = (),
    *,
    figures: StrPath | Iterable[StrPath] = (),
    figure_title: str | None = None,
    figure_size: tuple[float, float] | None = None,
    tasks: Iterable[str] = (),
    leave_one_out: bool = False,
    metric: str | None = None,
    seeds: int | None = None,
    backend: str = "auto",
    jobs: int | None = None,
    timeout: float | None = None,
    ray: str | None = None,
    debug: bool = False,
    mlflow: bool = True,
    experiment: str | None = None,
    plugins: Iterable[StrPath] = (),
    workspace: StrPath | None = None,
    progress: bool = False,
    **options: Any,
) -> Study:
    """Run a study, as `cdsc-bench study NAME` does. Stored results are reused.

    Args:
        name: `"few-shot"`, `"steps"`, `"sensitivity"`, `"runtime"`, `"transferability"` or
            `"divergence"`.
        suite: A suite name, the path of a suite file, or a `DataFile`.
        methods: The methods to study, as for `run`. By default, the suite's methods for this
            study, or else its default methods.
        figures: PNG, SVG or PDF files to save the figure to.
        figure_title: The figure's title, or `""` for none. By default it describes the study.
        figure_size: The figure's width and height in inches.
        tasks: Tasks of the suite, or any others on its dataset, such as `"a+b:c"`. By default,
            those of the suite.
        leave_one_out: Whether to hold out each domain in turn, with all others as the source.
        metric: The name of the metric to report. By default, the suite's `rank_by`.
        seeds: The number of seeds. By default, the suite's.
        backend: A backend name, or `"auto"` for the available backend of highest priority.
        jobs: The number of worker processes. By default it depends on the CPU cores and memory,
            and is 1 for `"runtime"`.
        timeout: The time limit per job in seconds. By default, only idle jobs are stopped.
        ray: The address of a Ray cluster to run the jobs on.
        debug: Whether to run jobs in this process and raise the first error.
        mlflow: Whether to upload the entries to MLflow.
        experiment: The MLflow experiment. By default, `MLFLOW_EXPERIMENT_NAME` or the suite's name.
        plugins: Plugin files to load in addition to the installed plugins.
        workspace: The results directory. By default, `CDSC_BENCH_HOME` or the user data directory.
        progress: Whether to show progress on standard error.
        **options: The study's options (`sizes`, `steps`, `references`, `select`) and protocol
            overrides (`source_size`, `source_draw`, `target_size`, `target_split`).

    Returns:
        The study's tables, panels and records. They are also stored for the HTML leaderboard.

    Raises:
        InputError: An argument is invalid. No job has been started.
        JobsFailed: A job failed. The other jobs have finished, and their results are stored.
    """
    if name not in STUDY_CLASSES:
        raise make_unknown_name_error("study", name, STUDY_CLASSES)
    figure_paths = [Path(figure) for figure in ensure_list(figures)]
    for path in figure_paths:
        validate_figure_path(path)
    validate_figure_size(figure_size)
    study_options, protocol_overrides = _split_options(name, options)
    run_options = RunOptions(
        backend=backend,
        jobs=jobs,
        timeout=timeout,
        ray=ray,
        debug=debug,
        mlflow=mlflow,
        experiment=experiment,
        progress=progress,
    )
    runner = Runner(load_registry(plugins), Workspace(workspace), run_options)
    benchmark = Benchmark.open(suite, runner.registry, **protocol_overrides)
    benchmark = benchmark.select_metrics([metric] if metric else [], runner.registry)
    definition = _create_definition(name, benchmark.suite, study_options)
    requests = ensure_list(methods) or definition.methods
    selected_tasks = select_tasks(benchmark, runner.registry, tasks, leave_one_out).suite.tasks
    context = _create_context(runner, benchmark, requests, selected_tasks, seeds)

    result = _run_definition(name, definition, context)
    user_settings = [get_user_settings(entry.configuration) for entry in context.entries]
    save_study(result, runner.workspace, user_settings, benchmark.default_metric)
    for path in figure_paths:
        save_figure(result, path, title=figure_title, size=figure_size)
    return result


def _split_options(name: str, options: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the study's options and the protocol overrides, without those that are unset."""
    study_class = STUDY_CLASSES[name]
    overrides = {key: value for key, value in options.items() if not _is_unset(value)}
    if study_class.varied_field in overrides:
        raise InputError(
            f"The {name} study varies {study_class.varied_field}: pass --sizes instead."
        )
    option_names = study_class.__struct_fields__
    study_options = {key: overrides.pop(key) for key in option_names if key in overrides}
    if unknown_keys := overrides.keys() - ProtocolOverrides.__annotations__.keys():
        known_keys = [*option_names, *ProtocolOverrides.__annotations__]
        raise make_unknown_name_error(f"{name} option", min(unknown_keys), known_keys)
    return study_options, overrides


def _is_unset(value: object) -> bool:
    """Click passes `None` for an omitted option, and `()` if the option is repeatable."""
    return value is None or (isinstance(value, tuple) and not value)


def _create_definition(name: str, suite: Suite, options: dict[str, Any]) -> StudyDefinition:
    """Validate `options`, with the suite's `[studies.NAME]` section as their defaults."""
    if unknown_names := suite.studies.keys() - STUDY_CLASSES.keys():
        cause = make_unknown_name_error("study", min(unknown_names), STUDY_CLASSES)
        raise InputError(f"In the suite {suite.name}: {cause}")
    try:
        return msgspec.convert(suite.studies.get(name, {}) | options, STUDY_CLASSES[name])
    except msgspec.ValidationError as error:
        raise InputError(f"Invalid option of the {name} study on {suite.name}: {error}.") from None


def _create_context(
    runner: Runner,
    benchmark: Benchmark,
    requests: Iterable[MethodLike],
    tasks: Sequence[Task],
    seed_count: int | None,
) -> StudyContext:
    suite = benchmark.suite
    resolved_requests = list(requests or get_default_methods(suite, runner.registry))
    if not resolved_requests:
        raise InputError(f"The suite {suite.name} has no default methods. Pass --method.")
    seed_count = resolve_seed_count(suite, seed_count)
    return StudyContext(runner, benchmark.load(tasks), resolved_requests, tasks, seed_count)


def _run_definition(name: str, definition: StudyDefinition, context: StudyContext) -> Study:
    output = definition.run_study(context)
    return Study(
        **msgspec.structs.asdict(output),
        name=name,
        subtitle=_format_subtitle(context, definition),
        protocol=context.benchmark.protocol,
        score=context.benchmark.suite.rank_by,
        tasks=[task.name for task in context.tasks],
        seeds=context.seed_count,
    )


def _format_subtitle(context: StudyContext, definition: StudyDefinition) -> str:
    benchmark = context.benchmark
    parts = [benchmark.suite.name]
    if len(context.tasks) < 3:
        parts += [task.name for task in context.tasks]
    else:
        parts.append(format_count(len(context.tasks), "task"))
    if any(fit.seed is not None for entry in context.entries for fit in entry.fits):
        parts.append(format_count(context.seed_count, "seed"))
    for key, value in get_overrides(benchmark.protocol).items():
        if key != definition.varied_field:
            parts.append(f"{key.replace('_', ' ')} {value}")
    if benchmark.dataset.synthetic:
        parts.append("synthetic data")
    return ", ".join(parts)
