"""The scores at one point of a study, and their conversion to cells, series and records."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from cdsc_bench.analysis.inference import Estimate, ScoreSample
from cdsc_bench.analysis.significance import InfluenceCalculator
from cdsc_bench.data.suite import Task
from cdsc_bench.rendering.panels import Series, SeriesStyle
from cdsc_bench.results.metric_info import MetricInfo
from cdsc_bench.results.summary import Summary
from cdsc_bench.studies.result import Record


@dataclass(frozen=True)
class Measurement:
    """An entry's results at one point. Methods that take `tasks` use all tasks if given none."""

    summary: Summary
    calculator: InfluenceCalculator
    baseline: Measurement | None = None

    @property
    def label(self) -> str:
        entry = self.summary.entry
        return f"{entry.name} (used target labels)" if entry.configuration.unranked else entry.name

    def compute_influence(self, *tasks: Task) -> ScoreSample:
        return self.calculator.compute_influence(self.summary, tasks or list(self.summary.results))

    def estimate_score(self, *tasks: Task) -> Estimate:
        return self.compute_influence(*tasks).compute_estimate()

    def estimate_gain(self, *tasks: Task) -> Estimate | None:
        """Return the paired improvement over the baseline, or `None` if there is no baseline."""
        if self.baseline is None:
            return None
        score, baseline = self.compute_influence(*tasks), self.baseline.compute_influence(*tasks)
        return estimate_improvement(self.calculator.metric.higher_is_better, score, baseline)

    def build_record(self, *tasks: Task) -> Record:
        entry = self.summary.entry
        score = self.estimate_score(*tasks)
        record: Record = {
            "entry": entry.name,
            "unranked": entry.configuration.unranked,
            "score": score.value,
            "margin": score.margin,
        }
        if gain := self.estimate_gain(*tasks):
            record |= {"gain": gain.value, "gain_margin": gain.margin, "gain_p": gain.p}
        return record


def estimate_improvement(
    higher_is_better: bool, score: ScoreSample, other: ScoreSample
) -> Estimate:
    """Return the paired difference, which is positive if `score` is better than `other`."""
    return (score - other if higher_is_better else other - score).compute_estimate()


def format_interval(metric: MetricInfo, estimate: Estimate | None, sign: str = "") -> str:
    """Format `estimate` as `VALUE ±MARGIN`, or `None` as an empty string."""
    if estimate is None:
        return ""
    return f"{metric.format_value(estimate.value, sign)} ±{metric.format_value(estimate.margin)}"


def build_series(
    metric: MetricInfo,
    label: str,
    x: Sequence[float],
    scores: Sequence[Estimate],
    style: SeriesStyle = "line",
) -> Series:
    """Return `scores` in the metric's unit, with their confidence intervals as error bars."""
    return Series(
        label,
        style,
        x,
        y=[metric.scale * score.value for score in scores],
        margins=[metric.scale * score.margin for score in scores],
        lower_errors=[metric.scale * (score.value - score.low) for score in scores],
        upper_errors=[metric.scale * (score.high - score.value) for score in scores],
    )


def build_horizontal_line(label: str, measurement: Measurement) -> Series:
    """Return a horizontal line at the mean score of `measurement`, in the metric's unit."""
    metric = MetricInfo.from_metric(measurement.calculator.metric)
    return Series(label, "level", [], [metric.scale * measurement.estimate_score().value])
