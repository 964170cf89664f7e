"""Accuracy against training steps, by source size (Myagmar et al. 2019, Figures 3 and 4)."""

from __future__ import annotations

from dataclasses import dataclass

from cdsc_bench.analysis.inference import Estimate
from cdsc_bench.data.protocol import SourceDraw
from cdsc_bench.data.suite import PositiveInt
from cdsc_bench.errors import InputError
from cdsc_bench.registry.method_spec import MethodLike, configure_method
from cdsc_bench.rendering.panels import Panel
from cdsc_bench.rendering.text_table import Column, TextTable
from cdsc_bench.studies.base import Measurements, StudyContext, StudyDefinition, SweepPoint
from cdsc_bench.studies.measurement import build_series, format_interval
from cdsc_bench.studies.parameter_axis import ParameterAxis
from cdsc_bench.studies.result import Record, StudyOutput

DEFAULT_SIZES = (60, 600)


@dataclass(frozen=True)
class _Plan:
    axis: ParameterAxis
    points_by_size: dict[int, list[SweepPoint]]
    """For each source size, one point per setting of `axis`."""

    @property
    def points(self) -> list[SweepPoint]:
        return [point for points in self.points_by_size.values() for point in points]


class Steps(StudyDefinition, frozen=True):
    """Trains each method once for every combination of source size and step count."""

    varied_field = "source_size"
    sizes: tuple[PositiveInt, ...] = ()
    source_draw: SourceDraw = "distinct"
    steps: tuple[PositiveInt, ...] = (100, 300, 1000, 3000)

    def run_study(self, context: StudyContext) -> StudyOutput:
        plans = [self._create_plan(context, request) for request in context.requests]
        measurements = context.measure_points(point for plan in plans for point in plan.points)
        return StudyOutput(
            [_build_table(context, plan, measurements) for plan in plans],
            [_build_panel(context, plan, measurements) for plan in plans],
            [record for plan in plans for record in _build_records(plan, measurements)],
        )

    def _create_plan(self, context: StudyContext, request: MethodLike) -> _Plan:
        sizes = context.resolve_sizes("source", self.sizes, DEFAULT_SIZES)
        axis = ParameterAxis.from_request(request, context.method_registry, self.steps)
        if axis is None:
            name = configure_method(request, context.method_registry).name
            raise InputError(
                f"{name} has no parameter named steps. Pass another --method, or sweep the "
                f"parameter for its training length, as in --method '{name}:KEY=10|30|100'."
            )
        points_by_size = {
            size: [
                SweepPoint.from_method(setting, source_size=size, source_draw=self.source_draw)
                for setting in axis.settings
            ]
            for size in sizes
        }
        return _Plan(axis, points_by_size)


def _estimate_curves(plan: _Plan, measurements: Measurements) -> dict[str, list[Estimate]]:
    return {
        f"{size:,} labels": [measurements[point].estimate_score() for point in points]
        for size, points in plan.points_by_size.items()
    }


def _build_table(context: StudyContext, plan: _Plan, measurements: Measurements) -> TextTable:
    axis = plan.axis
    columns = [Column(axis.parameter, axis.formatted_values)]
    for label, scores in _estimate_curves(plan, measurements).items():
        columns.append(Column(label, [format_interval(context.metric, score) for score in scores]))
    title = f"{context.metric.title} against {axis.parameter}: {axis.label}"
    notes = [context.interval_note, "Each cell is a separate training run, not a checkpoint."]
    return TextTable(title, columns, notes)


def _build_panel(context: StudyContext, plan: _Plan, measurements: Measurements) -> Panel:
    series = [
        build_series(context.metric, label, plan.axis.x_coordinates, scores)
        for label, scores in _estimate_curves(plan, measurements).items()
    ]
    return plan.axis.build_panel(context.metric.axis_label, series)


def _build_records(plan: _Plan, measurements: Measurements) -> list[Record]:
    return [
        {"source_size": size, "parameter": plan.axis.parameter, "value": value}
        | measurements[point].build_record()
        for size, points in plan.points_by_size.items()
        for value, point in zip(plan.axis.values, points, strict=True)
    ]
