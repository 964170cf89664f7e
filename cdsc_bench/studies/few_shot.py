"""Accuracy against the number of source labels (Myagmar et al. 2019, Table 2 and Figure 2)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from statistics import fmean

from msgspec import Struct

from cdsc_bench.data.protocol import SourceDraw
from cdsc_bench.data.suite import PositiveInt, PublishedResult, Task
from cdsc_bench.errors import InputError, make_unknown_name_error
from cdsc_bench.rendering.panels import Panel, Series
from cdsc_bench.rendering.text_table import Column, TextTable
from cdsc_bench.results.metric_info import MetricInfo
from cdsc_bench.studies.base import Measurements, StudyContext, StudyDefinition, SweepPoint
from cdsc_bench.studies.measurement import build_horizontal_line, build_series
from cdsc_bench.studies.result import Record, StudyOutput

DEFAULT_SIZES = (10, 30, 100, 300, 1000, 3000)
MAX_TICK_COUNT = 12


class PublishedCurve(Struct, frozen=True, forbid_unknown_fields=True):
    """A published learning curve in percent: per source and size, the mean over all targets."""

    name: str
    citation: str
    sizes: tuple[PositiveInt, ...]
    accuracy: dict[str, tuple[float, ...]]
    margin: dict[str, tuple[float, ...]] = {}

    def __post_init__(self) -> None:
        for values in [*self.accuracy.values(), *self.margin.values()]:
            if len(values) != len(self.sizes):
                raise ValueError(
                    f"{self.name} has {len(self.sizes)} sizes, but a row of {len(values)} values"
                )

    def covers_tasks(self, tasks: Sequence[Task]) -> bool:
        return all("+".join(task.source) in self.accuracy for task in tasks)

    def to_series(self, tasks: Sequence[Task]) -> Series:
        """Average over the sources of `tasks`. Margins are valid only for a single source."""
        sources = ["+".join(task.source) for task in tasks]
        rows = [self.accuracy[source] for source in sources]
        means = [fmean(column) for column in zip(*rows, strict=True)]
        margins = self.margin.get(sources[0], ()) if len(set(sources)) == 1 else ()
        return Series(f"{self.name} (published)", "dashed", self.sizes, means, margins)


@dataclass(frozen=True)
class _Plan:
    sizes: list[int]
    source_draw: SourceDraw
    curve_points: list[list[SweepPoint]]
    """For each method, one point per size."""
    reference_points: list[SweepPoint]
    published_curves: list[PublishedCurve]
    published_references: list[PublishedResult]

    @property
    def points(self) -> list[SweepPoint]:
        return [*chain.from_iterable(self.curve_points), *self.reference_points]


class FewShot(StudyDefinition, frozen=True):
    """Measures learning curves, and the source size at which each exceeds a reference score."""

    varied_field = "source_size"
    sizes: tuple[PositiveInt, ...] = ()
    source_draw: SourceDraw = "replacement"
    references: tuple[str, ...] = ()
    """Names of published results, or methods to train on all source labels."""
    published: tuple[PublishedCurve, ...] = ()

    def run_study(self, context: StudyContext) -> StudyOutput:
        plan = self._create_plan(context)
        # This can raise `InputError`, so it precedes the jobs.
        references = [_build_published_line(context, row) for row in plan.published_references]
        measurements = context.measure_points(plan.points)
        references += _build_measured_lines(plan, measurements)
        curves = _build_curves(context, plan, measurements)
        crossovers = [
            _find_crossover(context.metric, curve, line) for line in references for curve in curves
        ]
        return StudyOutput(
            _build_tables(context, plan, curves, crossovers),
            [_build_panel(context, curves, references)],
            [*_build_curve_records(context, plan, measurements), *crossovers],
        )

    def _create_plan(self, context: StudyContext) -> _Plan:
        class_count = len(context.corpus.label_index.classes)
        default_sizes = [size for size in DEFAULT_SIZES if size >= class_count]
        sizes = context.resolve_sizes("source", self.sizes, default_sizes)
        overrides = [{"source_size": size, "source_draw": self.source_draw} for size in sizes]
        curve_points = [
            [SweepPoint(spec, size_overrides) for size_overrides in overrides]
            for spec in context.resolve_specs()
        ]
        published_results = {row.name: row for row in context.benchmark.suite.published}
        published_references = []
        reference_points = []
        for name in self.references:
            if name not in published_results:
                reference_points += _plan_reference_points(context, name)
            elif context.has_published_metric:
                published_references.append(published_results[name])
        published_curves = [
            curve
            for curve in self.published
            if context.has_published_metric and curve.covers_tasks(context.tasks)
        ]
        return _Plan(
            sizes,
            self.source_draw,
            curve_points,
            reference_points,
            published_curves,
            published_references,
        )


def _plan_reference_points(context: StudyContext, request: str) -> list[SweepPoint]:
    method_names = context.method_registry.get_names()
    if request.partition(":")[0].partition("@")[0] not in method_names:
        published_names = [row.name for row in context.benchmark.suite.published]
        raise make_unknown_name_error("reference", request, [*published_names, *method_names])
    return [SweepPoint(spec, {"source_size": None}) for spec in context.resolve_specs(request)]


def _build_published_line(context: StudyContext, row: PublishedResult) -> Series:
    if set(context.tasks) == set(context.benchmark.suite.tasks):
        accuracy = row.accuracy
    elif missing_tasks := [task.name for task in context.tasks if task.name not in row.tasks]:
        raise InputError(f"The reference {row.name} has no published score for {missing_tasks[0]}.")
    else:
        accuracy = fmean(row.tasks[task.name] for task in context.tasks)
    return Series(f"{row.name} (published)", "level", [], [accuracy])


def _build_measured_lines(plan: _Plan, measurements: Measurements) -> list[Series]:
    return [
        build_horizontal_line(f"{measurements[point].label}, all labels", measurements[point])
        for point in plan.reference_points
    ]


def _build_curves(context: StudyContext, plan: _Plan, measurements: Measurements) -> list[Series]:
    curves = []
    for points in plan.curve_points:
        scores = [measurements[point].estimate_score() for point in points]
        curves.append(
            build_series(context.metric, measurements[points[0]].label, plan.sizes, scores)
        )
    return curves + [curve.to_series(context.tasks) for curve in plan.published_curves]


def _find_crossover(metric: MetricInfo, curve: Series, reference: Series) -> Record:
    """Find the smallest sizes from which `curve`, and its interval, keep beating `reference`."""
    threshold = reference.y[0]

    def find_size(scores: Sequence[float]) -> float | None:
        gains = [metric.sign * (score - threshold) for score in scores]
        sizes = (size for index, size in enumerate(curve.x) if min(gains[index:]) > 0)
        return next(sizes, None)

    record: Record = {
        "entry": curve.label,
        "reference": reference.label,
        "reference_score": threshold / metric.scale,
        "passes_at": find_size(curve.y),
    }
    if curve.margins:
        points = zip(curve.y, curve.margins, strict=True)
        record["clearly_at"] = find_size([y - metric.sign * margin for y, margin in points])
    return record


def _build_tables(
    context: StudyContext, plan: _Plan, curves: Sequence[Series], crossovers: Sequence[Record]
) -> list[TextTable]:
    columns = [Column("Labels", [f"{size:,}" for size in plan.sizes])]
    for curve in curves:
        columns.append(
            Column(curve.label, [_format_score(context.metric, curve, size) for size in plan.sizes])
        )
    title = f"{context.metric.title} against source size"
    tables = [TextTable(title, columns, _build_notes(context, plan))]
    if crossovers:
        tables.append(_build_crossover_table(context.metric, crossovers))
    return tables


def _format_score(metric: MetricInfo, curve: Series, size: int) -> str:
    if size not in curve.x:
        return ""
    index = curve.x.index(size)
    values = [curve.y[index], *curve.margins[index : index + 1]]
    return " ±".join(metric.format_value(value / metric.scale) for value in values)


def _build_notes(context: StudyContext, plan: _Plan) -> list[str]:
    sampling = "with replacement" if plan.source_draw == "replacement" else "without replacement"
    notes = [context.interval_note, f"Each seed draws a stratified sample {sampling}."]
    notes += [f"{curve.name}: {curve.citation}." for curve in plan.published_curves]
    notes += [f"{row.name}: {row.citation}." for row in plan.published_references]
    notes += [f"{row.name}: {row.protocol}" for row in plan.published_references if row.protocol]
    sources = {task.source for task in context.tasks}
    covered_tasks = [task for task in context.benchmark.suite.tasks if task.source in sources]
    if plan.published_curves and len(covered_tasks) > len(context.tasks):
        notes.append("A published curve covers every target of its source; this study has fewer.")
    if (plan.published_curves or plan.published_references) and not context.benchmark.is_standard:
        notes.append("Published scores use the suite's default protocol; this study overrides it.")
    return notes


def _build_crossover_table(metric: MetricInfo, crossovers: Sequence[Record]) -> TextTable:
    def format_size(record: Record, key: str) -> str:
        if key not in record:
            return ""
        return f"{record[key]:,}" if record[key] else "no"

    direction = "above" if metric.higher_is_better else "below"
    columns = [
        Column("Entry", [record["entry"] for record in crossovers], "left"),
        Column("Reference", [record["reference"] for record in crossovers], "left"),
        Column("Score", [metric.format_value(record["reference_score"]) for record in crossovers]),
        Column(f"Mean {direction}", [format_size(record, "passes_at") for record in crossovers]),
        Column(
            f"Interval {direction}", [format_size(record, "clearly_at") for record in crossovers]
        ),
    ]
    note = (
        "The smallest measured size from which the entry's mean, or its whole interval, stays "
        f"{direction} the reference's score."
    )
    return TextTable("Labels needed to exceed a reference", columns, [note], key_column_count=2)


def _build_panel(
    context: StudyContext, curves: Sequence[Series], references: Sequence[Series]
) -> Panel:
    ticks = _select_ticks([size for curve in curves for size in curve.x])
    y_label = context.metric.axis_label
    return Panel("", "Source labels", y_label, [*curves, *references], log_ticks=ticks)


def _select_ticks(sizes: Sequence[float]) -> list[float]:
    """Greedily select, in order, the `sizes` whose labels don't overlap on a logarithmic axis."""
    min_ratio = (max(sizes) / min(sizes)) ** (1 / MAX_TICK_COUNT)
    ticks: list[float] = []
    for size in sizes:
        if all(max(size / tick, tick / size) > min_ratio for tick in ticks):
            ticks.append(size)
    return sorted(ticks)


def _build_curve_records(
    context: StudyContext, plan: _Plan, measurements: Measurements
) -> list[Record]:
    records = [
        {"origin": "measured", "source_size": size, **measurements[point].build_record()}
        for points in plan.curve_points
        for size, point in zip(plan.sizes, points, strict=True)
    ]
    records += [
        {"origin": "published", "source_size": size, "entry": curve.name, "score": percent / 100}
        for curve in plan.published_curves
        for size, percent in zip(curve.sizes, curve.to_series(context.tasks).y, strict=True)
    ]
    return records
