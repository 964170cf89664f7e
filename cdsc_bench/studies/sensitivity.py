"""Hyperparameter sensitivity and label-free model selection (Xu et al. 2018, Figures 3 and 4)."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from cdsc_bench.analysis.leaderboard_row import PublishedComparison
from cdsc_bench.analysis.ranking import rank_entries
from cdsc_bench.errors import InputError, make_unknown_name_error
from cdsc_bench.evaluation.entry_spec import EntrySpec
from cdsc_bench.evaluation.rules import SELECTION_RULES
from cdsc_bench.registry.method_spec import MethodLike, configure_method, entry_name, format_value
from cdsc_bench.rendering.panels import Panel, Series
from cdsc_bench.rendering.text_table import Column, TextTable
from cdsc_bench.studies.base import Measurements, StudyContext, StudyDefinition, SweepPoint
from cdsc_bench.studies.measurement import (
    Measurement,
    build_horizontal_line,
    build_series,
    format_interval,
)
from cdsc_bench.studies.parameter_axis import ParameterAxis
from cdsc_bench.studies.result import Record, StudyOutput

DEFAULT_RULE = "default"
"""The pseudo-rule that always selects the parameter's default value."""
ORACLE_RULE = "oracle"
RULE_LABELS = {DEFAULT_RULE: "the default", ORACLE_RULE: "oracle (used target labels)"}


@dataclass(frozen=True)
class _Plan:
    axis: ParameterAxis
    value_points: list[SweepPoint]
    """One point per setting of `axis`."""
    rule_points: dict[str, SweepPoint]

    @property
    def points(self) -> list[SweepPoint]:
        return [*self.value_points, *self.rule_points.values()]


@dataclass(frozen=True)
class _SweepResult:
    axis: ParameterAxis
    value_measurements: list[Measurement]
    rule_measurements: dict[str, Measurement]
    selection_counts: dict[str, list[int]]
    """For each selection rule, the number of results in which it selected each setting."""
    published: PublishedComparison | None

    @property
    def baseline(self) -> Measurement | None:
        return self.rule_measurements[ORACLE_RULE].baseline


class Sensitivity(StudyDefinition, frozen=True):
    """Scores each value of a parameter, and compares selection rules with the oracle."""

    select: tuple[str, ...] = ("reverse",)
    """The selection rules to evaluate. The oracle is always added."""

    def run_study(self, context: StudyContext) -> StudyOutput:
        if unknown_rules := set(self.select) - set(SELECTION_RULES):
            raise make_unknown_name_error("selection rule", min(unknown_rules), SELECTION_RULES)
        plans = [self._create_plan(context, request) for request in context.requests]
        points = [point for plan in plans for point in plan.points]
        measurements = context.measure_points(points, with_baselines=True)
        results = [_collect_result(context, plan, measurements) for plan in plans]
        return StudyOutput(
            [table for result in results for table in _build_tables(context, result)],
            [_build_panel(context, result) for result in results],
            [record for result in results for record in _build_records(result)],
        )

    def _create_plan(self, context: StudyContext, request: MethodLike) -> _Plan:
        axis = ParameterAxis.from_request(request, context.method_registry)
        if axis is None:
            name = configure_method(request, context.method_registry).name
            raise InputError(
                f"The sensitivity study needs a sweep, as in --method '{name}:KEY=1|2|3'."
            )
        rule_points = {}
        if axis.default_setting:
            rule_points[DEFAULT_RULE] = SweepPoint.from_method(axis.default_setting)
        for rule in (*self.select, ORACLE_RULE):
            rule_points[rule] = SweepPoint(EntrySpec(tuple(axis.settings), rule))
        value_points = [SweepPoint.from_method(setting) for setting in axis.settings]
        return _Plan(axis, value_points, rule_points)


def _collect_result(context: StudyContext, plan: _Plan, measurements: Measurements) -> _SweepResult:
    rule_measurements = {rule: measurements[point] for rule, point in plan.rule_points.items()}
    selection_counts = {
        rule: _count_selections(plan.axis, measurement)
        for rule, measurement in rule_measurements.items()
        if rule != DEFAULT_RULE
    }
    default_measurement = rule_measurements.get(DEFAULT_RULE)
    return _SweepResult(
        plan.axis,
        [measurements[point] for point in plan.value_points],
        rule_measurements,
        selection_counts,
        _find_published_gain(context, default_measurement)
        if default_measurement and context.has_published_metric
        else None,
    )


def _count_selections(axis: ParameterAxis, measurement: Measurement) -> list[int]:
    counts = Counter(result.chosen for result in measurement.summary.entry.cells().values())
    return [counts[entry_name(setting)] for setting in axis.settings]


def _find_published_gain(
    context: StudyContext, measurement: Measurement
) -> PublishedComparison | None:
    """Return the published result that the entry reproduces, if it reports a positive gain."""
    entries = [measurement.summary.entry]
    (row,) = rank_entries(
        context.benchmark, context.runner.registry, entries, [], context.corpus.label_index
    ).entries
    return row.paper if row.paper and (row.paper.gain or 0) > 0 else None


def _get_rule_label(rule: str) -> str:
    return RULE_LABELS.get(rule, f"{rule} rule")


def _build_tables(context: StudyContext, result: _SweepResult) -> list[TextTable]:
    return [_build_value_table(context, result), _build_rule_table(context, result)]


def _build_score_columns(context: StudyContext, measurements: list[Measurement]) -> list[Column]:
    scores = [
        format_interval(context.metric, measurement.estimate_score())
        for measurement in measurements
    ]
    gains = [
        format_interval(context.metric, measurement.estimate_gain(), "+")
        for measurement in measurements
    ]
    return [Column(context.metric.title, scores), Column("Gain", gains)]


def _build_value_table(context: StudyContext, result: _SweepResult) -> TextTable:
    axis = result.axis
    columns = [
        Column(axis.parameter, axis.formatted_values),
        *_build_score_columns(context, result.value_measurements),
    ]
    for rule, counts in result.selection_counts.items():
        columns.append(Column(f"By {rule}", [str(count) for count in counts]))
    title = f"{context.metric.title} against {axis.parameter}: {axis.label}"
    notes = [context.interval_note, "By RULE: the number of fits in which it selected the value."]
    return TextTable(title, columns, notes)


def _build_rule_table(context: StudyContext, result: _SweepResult) -> TextTable:
    axis = result.axis
    measurements = list(result.rule_measurements.values())
    columns = [
        Column("Selected by", [_get_rule_label(rule) for rule in result.rule_measurements], "left"),
        *_build_score_columns(context, measurements),
    ]
    notes = [
        "A rule selects a value per task and seed. The oracle is an upper bound.",
        "In the figure, a star marks a rule's score at its most frequently selected value.",
    ]
    if default := axis.default_setting:
        notes.append(f"The default is {format_value(getattr(default, axis.parameter))}.")
    if baseline := result.baseline:
        score = context.metric.format_value(baseline.estimate_score().value)
        notes.append(f"Gain: over {baseline.label}, which scores {score}.")
    if (published := result.published) and published.gain:
        gains = [measurement.estimate_gain() for measurement in measurements]
        fractions = [f"{gain.value / published.gain:z.0%}" if gain else "" for gain in gains]
        columns.append(Column("Of published gain", fractions))
        published_gain = context.metric.format_value(published.gain, "+")
        notes.append(f"{published.name} gains {published_gain} in {published.citation}.")
        if published.protocol:
            notes.append(f"The protocols differ. {published.protocol}")
    return TextTable(f"Selection of {axis.parameter}: {axis.label}", columns, notes)


def _build_panel(context: StudyContext, result: _SweepResult) -> Panel:
    x = result.axis.x_coordinates
    scores = [measurement.estimate_score() for measurement in result.value_measurements]
    series = [build_series(context.metric, "each value", x, scores)]
    for rule, measurement in result.rule_measurements.items():
        line = build_horizontal_line(_get_rule_label(rule), measurement)
        series.append(line)
        if counts := result.selection_counts.get(rule):
            series.append(Series(line.label, "star", [x[counts.index(max(counts))]], line.y))
    if result.baseline:
        series.append(build_horizontal_line(result.baseline.label, result.baseline))
    return result.axis.build_panel(context.metric.axis_label, series)


def _build_records(result: _SweepResult) -> list[Record]:
    axis = result.axis
    records = []
    for index, measurement in enumerate(result.value_measurements):
        record = {"parameter": axis.parameter, "value": axis.values[index]}
        record |= measurement.build_record()
        for rule, counts in result.selection_counts.items():
            record[f"chosen_by_{rule}"] = counts[index]
        records.append(record)
    for rule, measurement in result.rule_measurements.items():
        record = {"parameter": axis.parameter, "rule": rule, **measurement.build_record()}
        if result.published:
            record["published_gain"] = result.published.gain
        records.append(record)
    return records
