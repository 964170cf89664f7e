"""The best and the worst source for each target (Myagmar et al. 2019, Figure 5)."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

from cdsc_bench.data.suite import Task
from cdsc_bench.errors import InputError
from cdsc_bench.rendering.panels import Panel
from cdsc_bench.rendering.text_table import Column, TextTable
from cdsc_bench.studies.base import StudyContext, StudyDefinition, SweepPoint
from cdsc_bench.studies.measurement import (
    Measurement,
    build_series,
    estimate_improvement,
    format_interval,
)
from cdsc_bench.studies.result import Record, StudyOutput

GROUP_WIDTH = 0.5
"""The width of one target's group of points, where targets are 1 apart on the x axis."""

TasksByTarget = Mapping[str, Sequence[Task]]


class Transferability(StudyDefinition, frozen=True):
    """Ranks the sources of each target by each method's score."""

    def run_study(self, context: StudyContext) -> StudyOutput:
        groups = _group_tasks_by_target(context.tasks)
        points = [SweepPoint(spec) for spec in context.resolve_specs()]
        measurements = context.measure_points(points).values()
        return StudyOutput(
            [_build_table(context, groups, measurement) for measurement in measurements],
            [_build_panel(context, groups, measurement) for measurement in measurements],
            [
                record
                for measurement in measurements
                for record in _build_records(groups, measurement)
            ],
        )


def _group_tasks_by_target(tasks: Sequence[Task]) -> TasksByTarget:
    """Return the tasks of each target that has at least two sources."""
    groups = defaultdict(list)
    for task in sorted(tasks, key=lambda task: (task.target, task.source)):
        groups["+".join(task.target)].append(task)
    if comparable_groups := {target: group for target, group in groups.items() if len(group) > 1}:
        return comparable_groups
    raise InputError("No target has two sources to compare. Choose tasks that share a target.")


def _get_source_name(task: Task) -> str:
    return "+".join(task.source)


def _rank_tasks(tasks: Sequence[Task], measurement: Measurement) -> list[Task]:
    return sorted(
        tasks,
        key=lambda task: measurement.estimate_score(task).value,
        reverse=measurement.calculator.metric.higher_is_better,
    )


def _build_table(
    context: StudyContext, groups: TasksByTarget, measurement: Measurement
) -> TextTable:
    def format_score(task: Task) -> str:
        return context.metric.format_value(measurement.estimate_score(task).value)

    def format_gap(best_task: Task, worst_task: Task) -> str:
        metric, scores = context.metric, map(measurement.compute_influence, (best_task, worst_task))
        return format_interval(metric, estimate_improvement(metric.higher_is_better, *scores))

    rankings = [_rank_tasks(tasks, measurement) for tasks in groups.values()]
    columns = [
        Column("Target", list(groups), "left"),
        Column("Best source", [_get_source_name(tasks[0]) for tasks in rankings], "left"),
        Column("Best", [format_score(tasks[0]) for tasks in rankings]),
        Column("Worst source", [_get_source_name(tasks[-1]) for tasks in rankings], "left"),
        Column("Worst", [format_score(tasks[-1]) for tasks in rankings]),
        Column("Gap", [format_gap(tasks[0], tasks[-1]) for tasks in rankings]),
    ]
    notes = [
        context.interval_note,
        "Both sources are selected with target labels, so the gap is biased upwards.",
    ]
    return TextTable(f"Best and worst source: {measurement.label}", columns, notes)


def _build_panel(context: StudyContext, groups: TasksByTarget, measurement: Measurement) -> Panel:
    x_by_source = defaultdict(list)
    scores_by_source = defaultdict(list)
    for target_index, tasks in enumerate(groups.values()):
        for source_index, task in enumerate(tasks):
            source = _get_source_name(task)
            offset = GROUP_WIDTH * ((source_index + 0.5) / len(tasks) - 0.5)
            x_by_source[source].append(target_index + offset)
            scores_by_source[source].append(measurement.estimate_score(task))
    series = [
        build_series(
            context.metric,
            f"from {source}",
            x_by_source[source],
            scores_by_source[source],
            "points",
        )
        for source in sorted(x_by_source)
    ]
    y_label = context.metric.axis_label
    return Panel(measurement.label, "Target", y_label, series, tick_labels=list(groups))


def _build_records(groups: TasksByTarget, measurement: Measurement) -> list[Record]:
    return [
        {"target": target, "source": _get_source_name(task), "place": rank}
        | measurement.build_record(task)
        for target, tasks in groups.items()
        for rank, task in enumerate(_rank_tasks(tasks, measurement), 1)
    ]
