"""Run jobs, and upload their entries to MLflow."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing

from cdsc_bench.data.suite import Task
from cdsc_bench.execution.planner import EntryRequests
from cdsc_bench.execution.runner import Runner, RunSummary
from cdsc_bench.tracking.upload_queue import UploadQueue


def run_and_upload(
    runner: Runner, requests: EntryRequests, tasks: Sequence[Task], seed_count: int
) -> RunSummary:
    """Compute the results that the workspace lacks, and upload them if `options.mlflow` is set.

    MLflow starts in another process while the jobs run.

    Args:
        runner: The registry, workspace and options of the run.
        requests: The entries to compute under each protocol. They share one job queue.
        tasks: The tasks to evaluate.
        seed_count: The number of seeds.

    Raises:
        InputError: A request is invalid. No job has started.
    """
    options, workspace = runner.options, runner.workspace
    with runner.open_executor(requests) as executor:
        plan = runner.build_plan(executor, requests, tasks, seed_count)
        if options.dry_run or not options.mlflow:
            return runner.execute_plan(executor, plan)
        suite_tasks = plan.benchmark.full_suite.tasks
        pending_paths = {
            workspace.get_entry_path(planned_entry.entry)
            for planned_entry in plan.all_entries
            if planned_entry.missing_cells
        }
        with closing(UploadQueue(workspace, options.experiment, runner.registry)) as upload_queue:
            upload_queue.mark_pending(pending_paths, suite_tasks)
            summary = runner.execute_plan(executor, plan)
            upload_queue.upload_entries(summary.stored_entries, suite_tasks)
        return summary
