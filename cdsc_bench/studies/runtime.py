"""Training and inference time (Myagmar et al. 2019, Tables 3 and 4)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean, linear_regression, median

from cdsc_bench.data.suite import PositiveInt
from cdsc_bench.errors import InputError
from cdsc_bench.registry.method_spec import MethodLike, configure_method
from cdsc_bench.rendering.panels import Panel, Series
from cdsc_bench.rendering.text_table import Column, TextTable
from cdsc_bench.studies.base import Measurements, StudyContext, StudyDefinition, SweepPoint
from cdsc_bench.studies.parameter_axis import ParameterAxis
from cdsc_bench.studies.result import Record, StudyOutput

DEFAULT_SIZES = (100, 300, 1000, 3000)


@dataclass(frozen=True)
class _Plan:
    axis: ParameterAxis | None
    """`None` for a method without a training length, which has one training point."""
    training_points: list[SweepPoint]
    scoring_points: list[SweepPoint]

    @property
    def points(self) -> list[SweepPoint]:
        return [*self.training_points, *self.scoring_points]

    @property
    def label(self) -> str:
        return self.axis.label if self.axis else self.training_points[0].spec.name


@dataclass(frozen=True)
class _TimingCurve:
    """The durations of one phase of one method, at each value of `parameter`."""

    phase: str
    label: str
    parameter: str | None
    values: list[float]
    """Empty if `parameter` is `None`."""
    durations: list[list[float]]
    """For each point, the seconds of every fit or scored task."""

    @property
    def min_durations(self) -> list[float]:
        return [min(seconds) for seconds in self.durations]


class Runtime(StudyDefinition, frozen=True):
    """Measures training time against steps, and scoring time against the target size."""

    varied_field = "target_size"
    sizes: tuple[PositiveInt, ...] = ()
    steps: tuple[PositiveInt, ...] = (100, 300, 1000)

    def run_study(self, context: StudyContext) -> StudyOutput:
        context = _default_to_one_worker(context)
        plans = [self._create_plan(context, request) for request in context.requests]
        measurements = context.measure_points(point for plan in plans for point in plan.points)
        training_curves = [_collect_training_times(plan, measurements) for plan in plans]
        scoring_curves = [_collect_scoring_times(plan, measurements) for plan in plans]
        curves = [*training_curves, *scoring_curves]
        devices = sorted({item.summary.device or "" for item in measurements.values()})
        return StudyOutput(
            [_build_table(curve, devices) for curve in curves],
            [_build_panel("Training", training_curves), _build_panel("Scoring", scoring_curves)],
            [record for curve in curves for record in _build_records(curve)],
        )

    def _create_plan(self, context: StudyContext, request: MethodLike) -> _Plan:
        sizes = context.resolve_sizes("target", self.sizes, DEFAULT_SIZES)
        axis = ParameterAxis.from_request(request, context.method_registry, self.steps)
        if axis and not axis.is_numeric:
            raise InputError(
                f"The runtime study can't sweep {axis.parameter}, which is not numeric. "
                "Pass a separate --method for each value."
            )
        settings = axis.settings if axis else [configure_method(request, context.method_registry)]
        # Each phase is timed with the other phase at its smallest size.
        return _Plan(
            axis,
            [SweepPoint.from_method(setting, target_size=sizes[0]) for setting in settings],
            [SweepPoint.from_method(settings[0], target_size=size) for size in sizes],
        )


def _default_to_one_worker(context: StudyContext) -> StudyContext:
    """Set `jobs=1` by default, since concurrent jobs inflate each other's wall-clock time."""
    options = context.runner.options
    if options.jobs or options.debug:
        return context
    return replace(context, runner=replace(context.runner, options=replace(options, jobs=1)))


def _collect_training_times(plan: _Plan, measurements: Measurements) -> _TimingCurve:
    durations = []
    for point in plan.training_points:
        fits = measurements[point].summary.entry.fits
        durations.append([fit.training_seconds for fit in fits])
    if plan.axis is None:
        return _TimingCurve("training", plan.label, None, [], durations)
    return _TimingCurve("training", plan.label, plan.axis.parameter, plan.axis.values, durations)


def _collect_scoring_times(plan: _Plan, measurements: Measurements) -> _TimingCurve:
    document_counts: list[float] = []
    durations = []
    for point in plan.scoring_points:
        fits = measurements[point].summary.entry.fits
        results = [(fit, result) for fit in fits for result in fit.results]
        document_counts.append(round(fmean(result.predictions.count for _, result in results)))
        durations.append([fit.scoring_seconds[result.task.name] for fit, result in results])
    return _TimingCurve("scoring", plan.label, "documents", document_counts, durations)


def _build_table(curve: _TimingCurve, devices: Sequence[str]) -> TextTable:
    columns = [
        Column(curve.parameter or "", [f"{value:,}" for value in curve.values] or [""]),
        Column("Min", [f"{min(seconds):.3f}" for seconds in curve.durations]),
        Column("Median", [f"{median(seconds):.3f}" for seconds in curve.durations]),
        Column("Max", [f"{max(seconds):.3f}" for seconds in curve.durations]),
        Column("Samples", [str(len(seconds)) for seconds in curve.durations]),
    ]
    notes = []
    if len(set(curve.values)) > 1:
        slope, intercept = linear_regression(curve.values, curve.min_durations)
        notes.append(
            f"Linear fit of the minimum: {intercept:z.2f} s, plus {1000 * slope:.3f} s per "
            f"1,000 {curve.parameter}."
        )
    notes.append(
        f"Wall-clock time on {', '.join(devices)}. The minimum is least affected by other "
        "processes, and by the imports and cold caches of a worker's first fit."
    )
    return TextTable(f"Seconds of {curve.phase}: {curve.label}", columns, notes)


def _build_panel(title: str, curves: Sequence[_TimingCurve]) -> Panel:
    series = [
        Series(curve.label, "line" if curve.values else "level", curve.values, curve.min_durations)
        for curve in curves
    ]
    parameters = dict.fromkeys(curve.parameter for curve in curves if curve.parameter)
    return Panel(title, " or ".join(parameters), "Minimum time (s)", series)


def _build_records(curve: _TimingCurve) -> list[Record]:
    return [
        {
            "part": curve.phase,
            "entry": curve.label,
            "parameter": curve.parameter,
            "value": curve.values[index] if curve.values else None,
            "least": min(seconds),
            "median": median(seconds),
            "most": max(seconds),
            "timings": len(seconds),
        }
        for index, seconds in enumerate(curve.durations)
    ]
