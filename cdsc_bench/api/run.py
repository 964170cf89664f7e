"""Run methods on a suite, and rank the results."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Unpack

from cdsc_bench.analysis.ranking import Leaderboard, rank_entries
from cdsc_bench.analysis.source_ranking import SourceScore, rank_sources
from cdsc_bench.api.entry_loading import select_tasks
from cdsc_bench.data.benchmark import Benchmark, ProtocolOverrides, SuiteLike
from cdsc_bench.data.suite import Suite
from cdsc_bench.evaluation.default_methods import get_default_methods
from cdsc_bench.evaluation.entry_spec import resolve_entry_specs
from cdsc_bench.execution.job import Job, JobFailure
from cdsc_bench.execution.run_options import RunOptions
from cdsc_bench.execution.runner import Runner, RunSummary, load_registry, resolve_seed_count
from cdsc_bench.registry.method_spec import MethodLike
from cdsc_bench.results.entry import Entry
from cdsc_bench.results.workspace import Workspace
from cdsc_bench.system.arguments import ensure_list
from cdsc_bench.system.formatting import format_count
from cdsc_bench.system.paths import StrPath
from cdsc_bench.tracking.tracked_run import run_and_upload

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False)
class Outcome:
    """The result of `run`.

    Attributes:
        leaderboard: The ranking of the requested entries, on the requested tasks and seeds.
        entries: The same entries, with their predictions and provenance.
        jobs: The jobs that the workspace lacked.
        failures: The jobs that failed, each with its `job` and `reason`.
        suite: The suite, with the tasks that were run.
        reused_count: The number of (entry, task, seed) results that were already stored.
    """

    leaderboard: Leaderboard
    entries: list[Entry]
    jobs: list[Job]
    failures: list[JobFailure]
    suite: Suite
    reused_count: int

    @property
    def sources(self) -> dict[str, list[SourceScore]]:
        """The sources of each target, from best to worst."""
        return rank_sources(self.leaderboard.entry_set)

    def to_pandas(self, per: Literal["entry", "task", "seed"] = "entry") -> pd.DataFrame:
        """Return the scores as `Leaderboard.to_pandas` does.

        Args:
            per: Whether there is one row per "entry", per "task", or per task and "seed".
        """
        return self.leaderboard.to_pandas(per)

    def get_predictions(self, entries: str | Iterable[str] = ()) -> pd.DataFrame:
        """Return the per-document predictions as `Leaderboard.get_predictions` does.

        Args:
            entries: Names or titles. By default, all entries of the run.
        """
        return self.leaderboard.get_predictions(entries)

    def __repr__(self) -> str:
        entries = format_count(len(self.entries), "entry")
        jobs = format_count(len(self.jobs), "job")
        return f"<Outcome on {self.suite.name}: {entries}, {jobs}, {len(self.failures)} failed>"

    def _repr_html_(self) -> str:
        fragment = self.leaderboard._repr_html_()
        if self.failures:
            failed_jobs = format_count(len(self.failures), "job")
            fragment += f"\n<p><b>{failed_jobs} failed.</b> See <code>failures</code>.</p>"
        return fragment


def run(
    suite: SuiteLike,
    methods: MethodLike | Iterable[MethodLike] = (),
    *,
    tasks: Iterable[str] = (),
    leave_one_out: bool = False,
    metrics: Iterable[str] = (),
    seeds: int | None = None,
    select: str | None = None,
    in_domain: bool = False,
    backend: str = "auto",
    jobs: int | None = None,
    timeout: float | None = None,
    ray: str | None = None,
    debug: bool = False,
    dry_run: bool = False,
    force: bool = False,
    mlflow: bool = True,
    experiment: str | None = None,
    plugins: Iterable[StrPath] = (),
    workspace: StrPath | None = None,
    progress: bool = False,
    **overrides: Unpack[ProtocolOverrides],
) -> Outcome:
    """Run methods on a suite, computing only the results that the workspace lacks.

    Args:
        suite: A suite's name, the path of a suite's TOML file, or a `DataFile`.
        methods: One method or several. Each is a name such as `"mla:clusters=3"`, a sweep such as
            `"mla:clusters=2|3"`, a `Method` subclass or an instance. By default, the suite's
            methods and those of `plugins`.
        tasks: Tasks of the suite, or any others on its dataset, such as `"a+b:c"`. By default,
            those of the suite.
        leave_one_out: Whether to hold out each domain in turn, with all others as the source.
        metrics: The names of the metrics to show. Entries are ranked by the first, and an oracle
            selects by it. By default, that is the suite's `rank_by`.
        seeds: The number of seeds. By default, the suite's.
        select: The model-selection rule that turns each sweep into one entry: `"source"`,
            `"weighted"`, `"reverse"` or `"oracle"`. By default, each setting is a separate entry.
        in_domain: Whether to add an unranked upper bound that is cross-validated on target labels.
        backend: A backend's name, or `"auto"` for the best available one that each method supports.
        jobs: The number of concurrent jobs. By default, as many as the devices, cores and memory
            allow.
        timeout: The time limit of each job in seconds. By default, only idle jobs are stopped.
        ray: The `HOST:PORT` address of a Ray cluster to run the jobs on.
        debug: Whether to run the jobs in this process, and let their exceptions propagate.
        dry_run: Whether to only list the missing jobs, in `Outcome.jobs`.
        force: Whether to recompute results that are already stored.
        mlflow: Whether to upload the entries to MLflow.
        experiment: The MLflow experiment. By default, `MLFLOW_EXPERIMENT_NAME` or one that is
            named after the suite.
        plugins: The paths of plugin files to load.
        workspace: The results directory. By default, `CDSC_BENCH_HOME` or the user's workspace.
        progress: Whether to show progress bars on stderr.
        **overrides: Changes to the suite's protocol: `source_size`, `source_draw`, `target_size`
            and `target_split`. Each combination has a separate leaderboard.

    Returns:
        The leaderboard, the entries and the failed jobs. A failed job does not stop the others.

    Raises:
        InputError: An argument is invalid. No job has started.
    """
    options = RunOptions(
        backend=backend,
        jobs=jobs,
        timeout=timeout,
        ray=ray,
        debug=debug,
        dry_run=dry_run,
        force=force,
        mlflow=mlflow,
        experiment=experiment,
        progress=progress,
    )
    registry = load_registry(plugins)
    runner = Runner(registry, Workspace(workspace), options)
    benchmark = Benchmark.open(suite, registry, **overrides).select_metrics(metrics, registry)
    benchmark = select_tasks(benchmark, registry, tasks, leave_one_out)
    seed_count = resolve_seed_count(benchmark.suite, seeds)
    requests = ensure_list(methods) or get_default_methods(benchmark.suite, registry)
    specs = resolve_entry_specs(requests, registry.methods, select, in_domain)
    summary = run_and_upload(runner, [(benchmark, specs)], benchmark.suite.tasks, seed_count)
    return _build_outcome(runner, benchmark, summary)


def _build_outcome(runner: Runner, benchmark: Benchmark, summary: RunSummary) -> Outcome:
    benchmark = benchmark.with_protocol(digest=summary.label_index.digest)
    stored_entries = runner.workspace.read_entries(benchmark.suite.name)
    leaderboard = rank_entries(
        benchmark, runner.registry, summary.entries, stored_entries, summary.label_index
    )
    return Outcome(
        leaderboard=leaderboard,
        entries=summary.entries,
        jobs=summary.jobs,
        failures=summary.failures,
        suite=benchmark.suite,
        reused_count=summary.reused_count,
    )
