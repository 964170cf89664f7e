"""Domain divergence against the gain from adaptation (Xu et al. 2018, Table 3)."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations
from statistics import fmean

from cdsc_bench.analysis.inference import Estimate
from cdsc_bench.contracts.documents import Documents
from cdsc_bench.data.suite import Task
from cdsc_bench.errors import InputError
from cdsc_bench.numerics import scipy
from cdsc_bench.rendering.panels import Panel
from cdsc_bench.rendering.text_table import Column, TextTable
from cdsc_bench.studies.base import StudyContext, StudyDefinition, SweepPoint
from cdsc_bench.studies.domain_distances import compute_kl_divergence, compute_proxy_a_distance
from cdsc_bench.studies.measurement import Measurement, build_series, format_interval
from cdsc_bench.studies.result import Record, StudyOutput

MIN_DISTINCT_TEXTS = 10
COLUMN_HEADINGS = {
    "kl": "KL",
    "kl_nearest": "Nearest",
    "kl_farthest": "Farthest",
    "kl_between_sources": "Between",
    "a_distance": "A-distance",
}
AXIS_LABELS = {
    "kl": "KL(target || source)",
    "kl_between_sources": "KL between the source's domains",
    "a_distance": "Proxy A-distance",
}

Distances = dict[str, float]
"""The distances of one task, by the keys of `COLUMN_HEADINGS`."""
Gains = Mapping[str, Sequence[Estimate]]
"""The gain on each task, by entry label."""


@dataclass(frozen=True)
class _TaskDocuments:
    source: Documents
    target: Documents
    """The unlabelled texts that a method adapts to."""
    source_domains: list[Documents]


class Divergence(StudyDefinition, frozen=True):
    """Relates each task's source-target distance to each method's gain over its baseline."""

    def run_study(self, context: StudyContext) -> StudyOutput:
        points = _plan_points(context)
        task_documents = [_load_task_documents(context, task) for task in context.tasks]
        measurements = list(context.measure_points(points, with_baselines=True).values())
        distances = [_compute_distances(documents) for documents in task_documents]
        gains = _estimate_gains(context, measurements)
        return StudyOutput(
            _build_tables(context, distances, gains),
            _build_panels(context, distances, gains),
            _build_records(context, distances, measurements),
        )


def _plan_points(context: StudyContext) -> list[SweepPoint]:
    specs = context.resolve_specs()
    if points := [SweepPoint(spec) for spec in specs if spec.baseline]:
        return points
    raise InputError(
        "The divergence study needs a --method that declares a source-only baseline, but none of "
        f"these does: {', '.join(spec.name for spec in specs)}."
    )


def _load_task_documents(context: StudyContext, task: Task) -> _TaskDocuments:
    corpus = context.corpus

    def load_domains(*domains: str) -> Documents:
        return corpus.get_documents(corpus.label_index.get_row_indices(domains))

    source = load_domains(*task.source)
    target = context.benchmark.protocol.get_adaptation_documents(corpus, task)
    text_count = min(len(set(source.texts)), len(set(target.texts)))
    if text_count < MIN_DISTINCT_TEXTS:
        raise InputError(
            f"{task.name} is too small: its source or target has {text_count} distinct texts, "
            f"and a distance needs at least {MIN_DISTINCT_TEXTS}."
        )
    return _TaskDocuments(source, target, [load_domains(domain) for domain in task.source])


def _compute_distances(documents: _TaskDocuments) -> Distances:
    distances = {
        "kl": compute_kl_divergence(documents.target, documents.source),
        "a_distance": compute_proxy_a_distance(documents.source, documents.target),
    }
    domains = documents.source_domains
    if len(domains) > 1:
        divergences = [compute_kl_divergence(documents.target, domain) for domain in domains]
        distances["kl_nearest"] = min(divergences)
        distances["kl_farthest"] = max(divergences)
        distances["kl_between_sources"] = fmean(
            compute_kl_divergence(p, q) for p, q in permutations(domains, 2)
        )
    return distances


def _estimate_gains(context: StudyContext, measurements: Sequence[Measurement]) -> Gains:
    return {
        measurement.label: [
            gain for task in context.tasks if (gain := measurement.estimate_gain(task))
        ]
        for measurement in measurements
    }


def _select_plotted_distances(distances: Sequence[Distances]) -> dict[str, list[float]]:
    """Return the per-task values of each distance in `AXIS_LABELS` that every task has."""
    return {
        key: [task_distances[key] for task_distances in distances]
        for key in AXIS_LABELS
        if all(key in task_distances for task_distances in distances)
    }


def _build_tables(
    context: StudyContext, distances: Sequence[Distances], gains: Gains
) -> list[TextTable]:
    task_column = Column("Task", [task.name for task in context.tasks], "left")
    gain_columns = [
        Column(label, [format_interval(context.metric, gain, "+") for gain in task_gains])
        for label, task_gains in gains.items()
    ]
    gain_note = f"Each gain is over the entry's source-only baseline. {context.interval_note}"
    tables = [
        _build_distance_table(task_column, distances),
        TextTable("Gain from adaptation", [task_column, *gain_columns], [gain_note]),
    ]
    if correlation_table := _build_correlation_table(distances, gains):
        tables.append(correlation_table)
    return tables


def _build_distance_table(task_column: Column, distances: Sequence[Distances]) -> TextTable:
    columns = [
        Column(heading, [f"{row[key]:.3f}" if key in row else "" for row in distances])
        for key, heading in COLUMN_HEADINGS.items()
    ]
    notes = [
        "KL: KL(target || source) between unigram distributions, in nats.",
        "A-distance: from 0, if a linear domain classifier is at chance level, to 2.",
    ]
    if any("kl_between_sources" in row for row in distances):
        notes.append(
            "Nearest, Farthest: the minimum and maximum KL from a single source domain. "
            "Between: the mean KL between source domains."
        )
    return TextTable("Distance between domains", [task_column, *columns], notes)


def _build_correlation_table(distances: Sequence[Distances], gains: Gains) -> TextTable | None:
    """Return `None` if no correlation is defined."""
    columns = [
        Column(COLUMN_HEADINGS[key], [_format_correlation(values, gains[label]) for label in gains])
        for key, values in _select_plotted_distances(distances).items()
    ]
    if not any(cell for column in columns for cell in column.cells):
        return None
    return TextTable(
        "Rank correlation of distance and gain",
        [Column("Entry", list(gains), "left"), *columns],
        ["Spearman's coefficient over tasks. Tasks share domains, so they are not independent."],
    )


def _format_correlation(distances: Sequence[float], gains: Sequence[Estimate]) -> str:
    gain_points = [100 * gain.value for gain in gains]
    if len(distances) < 3 or len(set(distances)) == 1 or len(set(gain_points)) == 1:
        return ""
    return f"{scipy.stats.spearmanr(distances, gain_points).statistic:+z.2f}"


def _build_panels(
    context: StudyContext, distances: Sequence[Distances], gains: Gains
) -> list[Panel]:
    panels, y_label = [], "Gain (points)" if context.metric.is_percentage else "Gain"
    for key, values in _select_plotted_distances(distances).items():
        series = [
            build_series(context.metric, label, values, gains[label], "points") for label in gains
        ]
        panels.append(Panel("", AXIS_LABELS[key], y_label, series))
    return panels


def _build_records(
    context: StudyContext, distances: Sequence[Distances], measurements: Sequence[Measurement]
) -> list[Record]:
    return [
        {"task": task.name, **task_distances, **measurement.build_record(task)}
        for measurement in measurements
        for task, task_distances in zip(context.tasks, distances, strict=True)
    ]
