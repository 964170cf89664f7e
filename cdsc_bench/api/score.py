"""Score predictions that were made outside the harness, and store them as an entry."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import closing
from typing import Unpack

from cdsc_bench.analysis.ranking import rank_entries
from cdsc_bench.api.entry_loading import suspend_garbage_collection
from cdsc_bench.api.run import Outcome
from cdsc_bench.contracts.method import Pretrained
from cdsc_bench.data.benchmark import Benchmark, ProtocolOverrides, SuiteLike
from cdsc_bench.data.suite import Task
from cdsc_bench.data.tabular.data_file import DataLike, to_data_file
from cdsc_bench.data.tabular.readers import load_table
from cdsc_bench.errors import InputError
from cdsc_bench.registry.discovery import Registry
from cdsc_bench.results.external_entry import build_external_entry, save_external_entry
from cdsc_bench.results.metrics import get_stored_metrics
from cdsc_bench.results.prediction_table import REQUIRED_COLUMNS, PredictionTable
from cdsc_bench.results.validation import validate_external_name
from cdsc_bench.results.workspace import Workspace
from cdsc_bench.system.paths import StrPath
from cdsc_bench.tracking.store_location import StoreLocation
from cdsc_bench.tracking.upload_queue import UploadQueue


@suspend_garbage_collection()
def score(
    predictions: DataLike,
    suite: SuiteLike,
    name: str,
    *,
    tasks: Iterable[str] = (),
    leave_one_out: bool = False,
    metrics: Iterable[str] = (),
    uses_target: bool | None = None,
    pretrained: str | None = None,
    mlflow: bool | None = None,
    experiment: str | None = None,
    plugins: Iterable[StrPath] = (),
    workspace: StrPath | None = None,
    **overrides: Unpack[ProtocolOverrides],
) -> Outcome:
    """Score a table of predictions, and store it as an entry that is marked as external.

    Further tasks or seeds under the same `name` extend the entry. Different predictions for a
    stored task and seed supersede it.

    Args:
        predictions: A file or a DataFrame with the columns `task`, `id` (from `export_data`),
            optionally `seed`, and either `label` or one `probability_CLASS` per class. Each task
            and seed has one row per test document, in any order.
        suite: A suite's name, the path of a suite's TOML file, or a `DataFile`.
        name: The name of the entry.
        tasks: The tasks to rank the entry on. By default, those of the suite, or those of
            `predictions` if it has any other.
        leave_one_out: Whether to rank it on the tasks that hold out each domain in turn.
        metrics: The names of the metrics to show. By default, the suite's.
        uses_target: Whether the model used unlabelled target texts. None if that is undeclared.
        pretrained: The pretrained model that it used, as `MODEL` or `MODEL@REVISION`.
        mlflow: Whether to upload the entry to MLflow. By default it is uploaded if
            `MLFLOW_TRACKING_URI` is set, and otherwise queued for the next `run` or `serve_ui`.
        experiment: The MLflow experiment. By default, `MLFLOW_EXPERIMENT_NAME` or the suite's name.
        plugins: Plugin files to load, in addition to the installed plugins.
        workspace: The results directory. By default, `CDSC_BENCH_HOME` or the user's workspace.
        **overrides: Changes to the suite's protocol: `source_size`, `source_draw`, `target_size`
            and `target_split`.

    Returns:
        The entry and its leaderboard, as `run` returns them.

    Raises:
        InputError: An argument is invalid, or `predictions` has a missing, repeated or unknown
            ID, an unknown class or an invalid probability. Nothing is stored.
    """
    registry, resolved_workspace = Registry(plugins), Workspace(workspace)
    benchmark = Benchmark.open(suite, registry, **overrides).select_metrics(metrics, registry)
    validate_external_name(name, benchmark, registry)
    pretrained_model = _parse_pretrained(pretrained)
    table = load_table(to_data_file(predictions), REQUIRED_COLUMNS)
    table.log_warnings()
    benchmark = benchmark.load().select_tasks(tasks, leave_one_out=leave_one_out)
    predictions_by_cell = PredictionTable(table, benchmark).read_predictions()
    benchmark = _select_ranked_tasks(benchmark, [task for task, _ in predictions_by_cell])
    stored_metrics, label_index = get_stored_metrics(registry), benchmark.corpus.label_index
    entry = build_external_entry(
        name, benchmark, predictions_by_cell, stored_metrics, uses_target, pretrained_model
    )
    resolved_workspace.save_label_index(label_index)
    entry = save_external_entry(entry, resolved_workspace)
    if mlflow is not False:
        with closing(UploadQueue(resolved_workspace, experiment, registry)) as upload_queue:
            entries_by_path = {resolved_workspace.get_entry_path(entry): entry}
            upload_queue.enqueue_entries(entries_by_path, benchmark.full_suite.tasks)
            # Starting MLflow takes longer than scoring, so local uploads are deferred.
            if mlflow or StoreLocation.from_workspace(resolved_workspace).uri:
                upload_queue.flush(entries_by_path)
    entries = [entry.filter_results(benchmark.suite.tasks)]
    leaderboard = rank_entries(benchmark, registry, entries, [], label_index)
    return Outcome(leaderboard, entries, [], [], benchmark.suite, reused_count=0)


def _parse_pretrained(value: str | None) -> Pretrained | None:
    if value is None:
        return None
    model, _, revision = value.strip().partition("@")
    if not (model and value.isprintable()):
        raise InputError(f"pretrained must be MODEL or MODEL@REVISION, not {value!r}.")
    return None if model == "none" else Pretrained(model, revision)


def _select_ranked_tasks(benchmark: Benchmark, predicted_tasks: Sequence[Task]) -> Benchmark:
    """Return `benchmark` on its tasks, or on `predicted_tasks` if they include any other."""
    tasks = benchmark.suite.tasks
    if benchmark.selection:
        if missing_names := [task.name for task in tasks if task not in predicted_tasks]:
            raise InputError(f"The predictions have no row of {', '.join(missing_names)}.")
    elif not set(predicted_tasks) <= set(tasks):
        return benchmark.select_tasks(dict.fromkeys(task.name for task in predicted_tasks))
    return benchmark
