"""Choose a method for an unlabelled target, estimate its accuracy, and save it as a model."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from cdsc_bench.data.tabular.data_file import DataLike, to_data_file
from cdsc_bench.errors import logger
from cdsc_bench.execution.configured_entry import configure_entries
from cdsc_bench.execution.executors.in_process import InProcessExecutor
from cdsc_bench.execution.run_options import RunOptions
from cdsc_bench.execution.runner import Runner, load_registry
from cdsc_bench.models.manifest import check_model_directory
from cdsc_bench.registry.method_spec import MethodLike
from cdsc_bench.results.workspace import Workspace
from cdsc_bench.system.arguments import ensure_list
from cdsc_bench.system.paths import StrPath
from cdsc_bench.system.progress import show_info_logs
from cdsc_bench.tracking.tracked_run import run_and_upload
from cdsc_bench.training.accuracy_estimate import estimate_target_accuracy
from cdsc_bench.training.candidates import (
    predict_new_texts,
    rank_candidates,
    read_held_out_folds,
    resolve_candidates,
)
from cdsc_bench.training.final_fit import fit_final_method
from cdsc_bench.training.folds import plan_validation
from cdsc_bench.training.model_export import export_model
from cdsc_bench.training.result import TrainingResult
from cdsc_bench.training.training_data import read_training_data


def train(
    data: DataLike,
    output: StrPath,
    *,
    methods: MethodLike | Iterable[MethodLike] = (),
    target_domain: str | None = None,
    target: DataLike | None = None,
    backend: str = "auto",
    jobs: int | None = None,
    timeout: float | None = None,
    ray: str | None = None,
    debug: bool = False,
    force: bool = False,
    mlflow: bool = True,
    experiment: str | None = None,
    plugins: Iterable[StrPath] = (),
    workspace: StrPath | None = None,
    progress: bool = False,
) -> TrainingResult:
    """Compare methods on held-out domains, then fit, adapt, calibrate and save the best.

    The comparison is an ordinary run, so its results are stored in the workspace and reused.

    Args:
        data: The labelled data: a path, a `DataFile`, a DataFrame or a Hugging Face dataset.
        output: The model's directory. It must be new or empty, or hold a model to replace.
        methods: The candidates, as for `run`. Each setting of a sweep is one. By default, the
            methods that declare `default_candidate`, and those of `plugins`.
        target_domain: The domain of `data` to adapt to. Its labels, if any, are not read. By
            default, the only unlabelled domain.
        target: Separate data or a list of texts to adapt to, instead of `target_domain`.
        backend: A backend's name, or `"auto"` for the best available one that each method supports.
        jobs: The number of concurrent jobs. By default, as many as the machine allows.
        timeout: The time limit of each validation job in seconds.
        ray: The `HOST:PORT` address of a Ray cluster for the validation jobs. The final fit runs
            in this process.
        debug: Whether to run the validation jobs in this process, and let exceptions propagate.
        force: Whether to recompute validation results that are already stored.
        mlflow: Whether to upload the validation entries to MLflow.
        experiment: The MLflow experiment. By default, as for `run`.
        plugins: The paths of plugin files to load.
        workspace: The results directory. By default, `CDSC_BENCH_HOME` or the user's workspace.
        progress: Whether to show progress on stderr.

    Returns:
        The chosen method, its estimated accuracy on the target, and the comparison.

    Raises:
        InputError: An argument or a file is invalid. No job has started.
        TrainingError: Every candidate failed, or the best one can't be fitted or saved.
    """
    options = RunOptions(
        backend=backend,
        jobs=jobs,
        timeout=timeout,
        ray=ray,
        debug=debug,
        force=force,
        mlflow=mlflow,
        experiment=experiment,
        progress=progress,
    )
    directory = Path(output).expanduser()
    check_model_directory(directory)
    registry = load_registry(plugins)
    specs = resolve_candidates(ensure_list(methods), registry)
    data_file = to_data_file(data)
    training_data = read_training_data(data_file, target_domain, target)
    plan = plan_validation(data_file, training_data.source_rows)

    runner = Runner(registry, Workspace(workspace), options)
    summary = run_and_upload(runner, [(plan.benchmark, specs)], plan.benchmark.suite.tasks, 1)
    candidates = rank_candidates(summary)
    best_spec = next(spec for spec in specs if spec.name == candidates[0].name)
    entry = next(entry for entry in summary.entries if entry.name == best_spec.name)
    folds = read_held_out_folds(plan.benchmark, entry)

    [configured_entry] = configure_entries(
        [best_spec], backend, registry.backends, InProcessExecutor()
    )
    with show_info_logs(progress):
        calibration_folds = predict_new_texts(runner, plan.benchmark, best_spec) or folds
        logger.info(f"Fitting {best_spec.name} on all labelled rows.")
        fit = fit_final_method(
            configured_entry, training_data.source_rows, training_data.target_texts, 0
        )
    estimate = estimate_target_accuracy(fit, folds)
    manifest = export_model(
        directory, fit, estimate, calibration_folds, training_data, configured_entry, registry
    )
    return TrainingResult(
        method=manifest.name,
        estimated_accuracy=manifest.estimated_accuracy,
        estimated_accuracy_interval=manifest.estimated_accuracy_interval,
        output=directory,
        target=training_data.target_name,
        target_size=len(fit.target),
        validation=plan.scheme,
        candidates=candidates,
        jobs=summary.jobs,
        failures=summary.failures,
    )
