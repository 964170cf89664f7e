"""`cdsc-bench run`."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from typing import Any

import click

import cdsc_bench
from cdsc_bench.cli import options
from cdsc_bench.cli.metric_options import metrics_option
from cdsc_bench.evaluation.rules import SELECTION_RULES


@click.command()
@options.add_repeatable_benchmark_options
@options.make_method_option("A method to run, or a sweep such as 'mla:clusters=2|3'.")
@click.option(
    "--select",
    type=click.Choice(SELECTION_RULES),
    help="The model selection rule, which reduces a sweep to one entry by selecting a setting per "
    "task. Only oracle uses target labels, and its entry is not ranked.",
)
@click.option("--in-domain", is_flag=True, help="Add the in-domain upper bound as an unranked row.")
@metrics_option
@options.add_execution_options
@click.option(
    "--dry-run", is_flag=True, help="List the stored results, and why each job would run."
)
@click.option("--force", is_flag=True, help="Recompute results that could be reused.")
@options.format_option
def run(suites: list[Any], format: str, **arguments: Any) -> None:
    """Run methods on each suite in turn, or on a data file, and rank them.

    Only missing or stale results are computed. Exit status: 0 success, 1 some jobs failed,
    2 invalid input.
    """
    if arguments["dry_run"] and format != "table":
        raise click.UsageError("--dry-run prints a list of jobs, so it does not accept --format.")
    if len(suites) > 1 and format in ("csv", "html"):
        raise click.UsageError(
            f"--format {format} accepts one --suite. Run the suites, then pass it to `leaderboard`."
        )
    dry_run_arguments: dict[str, Any] = arguments | {"dry_run": True}
    for suite in suites[1:]:  # Reports invalid input before the first suite's jobs start.
        cdsc_bench.run(suite, **dry_run_arguments)
    is_json_array = len(suites) > 1 and format == "json"
    reports, has_failures = [], False
    for index, suite in enumerate(suites):
        outcome = cdsc_bench.run(suite, **arguments, progress=True)
        if index and not is_json_array:
            click.echo()
        if arguments["dry_run"]:
            _print_plan(outcome, prefix=f"{outcome.suite.name}: " if len(suites) > 1 else "")
            continue
        reports.append(cdsc_bench.render(outcome.leaderboard, format))
        if not is_json_array:
            click.echo(reports[-1], nl=False)
        _print_details(outcome, format)
        has_failures = has_failures or bool(outcome.failures)
    if is_json_array:
        click.echo(json.dumps(list(map(json.loads, reports)), indent=2, ensure_ascii=False))
    if has_failures:
        raise SystemExit(1)


def _print_details(outcome: cdsc_bench.Outcome, format: str) -> None:
    _print_selection_summary(outcome, to_stderr=format != "table")
    if outcome.reused_count:
        total_count = sum(len(entry.cells()) for entry in outcome.entries)
        message = f"Reused {outcome.reused_count:,} of {total_count:,} results."
        click.echo(f"{message} --force recomputes them.", err=True)
    if outcome.failures:
        print_failures(outcome)


def _print_selection_summary(outcome: cdsc_bench.Outcome, to_stderr: bool) -> None:
    from cdsc_bench.rendering.source_tables import render_sources

    for entry in outcome.entries:
        counts = Counter(result.chosen for result in entry.cells().values() if result.chosen)
        if counts:
            summary = "; ".join(f"{name} in {count}" for name, count in counts.most_common())
            click.echo(f"{entry.name} chose {summary} of {counts.total()} fits.", err=to_stderr)
    if outcome.suite.data and (sources := outcome.sources):
        table = render_sources(sources, outcome.leaderboard.entry_set.ranking_metric)
        click.echo(f"\n{table}", nl=False, err=to_stderr)


def _print_plan(outcome: cdsc_bench.Outcome, prefix: str) -> None:
    for entry in outcome.entries:
        click.echo(f"cached     {entry.name}: {len(entry.fits)} jobs")
    for job in outcome.jobs:
        click.echo(f"would run  {job}: {job.reason}")
    cached_count = sum(len(entry.fits) for entry in outcome.entries)
    click.echo(f"{prefix}{len(outcome.jobs)} jobs to run, {cached_count} cached.")


def print_failures(
    outcome: cdsc_bench.Outcome | cdsc_bench.JobsFailed | cdsc_bench.TrainingResult,
) -> None:
    """Print each distinct error once, with the jobs that raised it."""
    jobs_by_reason = defaultdict(list)
    for failure in outcome.failures:
        jobs_by_reason[failure.reason].append(failure.job)
    for reason, (job, *other_jobs) in jobs_by_reason.items():
        suffix = f" and {len(other_jobs)} more with the same error" if other_jobs else ""
        if names := sorted({other_job.entry.name for other_job in other_jobs} - {job.entry.name}):
            suffix += f", including jobs of {', '.join(names)}"
        click.echo(f"\nFailed: {job}{suffix}\n{reason}", err=True)
    click.echo(
        f"\n{len(outcome.failures)} of {len(outcome.jobs)} jobs failed. The other results are "
        "stored, and the next run retries the failed jobs.",
        err=True,
    )
