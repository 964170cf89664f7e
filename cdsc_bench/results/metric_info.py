"""How the values of a metric are ordered and displayed."""

from __future__ import annotations

from msgspec import Struct

from cdsc_bench.contracts.metric import Metric
from cdsc_bench.results.metric_scores import is_mean_over_tasks
from cdsc_bench.system.formatting import format_percent


class MetricInfo(Struct, frozen=True):
    """The attributes of a `Metric` that reports need, as a plain value."""

    name: str
    title: str
    higher_is_better: bool
    is_percentage: bool
    is_mean_over_tasks: bool

    @classmethod
    def from_metric(cls, metric: Metric) -> MetricInfo:
        """Copy the attributes of `metric`."""
        return cls(
            name=metric.name,
            title=metric.title or metric.name,
            higher_is_better=metric.higher_is_better,
            is_percentage=metric.is_percentage,
            is_mean_over_tasks=is_mean_over_tasks(metric),
        )

    @property
    def sign(self) -> int:
        """1 or -1: the factor that makes a better value a larger one."""
        return 1 if self.higher_is_better else -1

    @property
    def scale(self) -> int:
        """The factor by which tables and figures multiply a value."""
        return 100 if self.is_percentage else 1

    @property
    def phrase(self) -> str:
        """The title as it is written inside a sentence."""
        return self.title if self.title.isupper() else self.title[0].lower() + self.title[1:]

    @property
    def aggregate_heading(self) -> str:
        """The heading of the row that follows the tasks in a table."""
        return "Mean" if self.is_mean_over_tasks else "Overall"

    @property
    def axis_label(self) -> str:
        """The title with the unit, if there is one."""
        return f"{self.title} (%)" if self.is_percentage else self.title

    @property
    def caption(self) -> str:
        """The title with the unit, and with the direction if lower is better."""
        unit = " in percent" if self.is_percentage else ""
        return f"{self.title}{unit}{self.direction_note}"

    @property
    def direction_note(self) -> str:
        """A suffix that indicates that lower is better, or an empty string if higher is."""
        return "" if self.higher_is_better else " (lower is better)"

    def format_value(self, value: float | None, sign: str = "") -> str:
        """Format `value`, or None as an empty string. `sign="+"` marks positive values."""
        if self.is_percentage or value is None:
            return format_percent(value, sign)
        return f"{value:{sign}z.4f}"
