"""The columns of a leaderboard, each defined once for all output formats."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Literal

from cdsc_bench.analysis.leaderboard_row import LeaderboardRow
from cdsc_bench.analysis.ranking import Leaderboard
from cdsc_bench.errors import make_unknown_name_error
from cdsc_bench.rendering.resource_use import format_uses, list_uses_notes
from cdsc_bench.rendering.text_table import Bold, Column
from cdsc_bench.results.metric_info import MetricInfo
from cdsc_bench.system.formatting import duration, format_count

METRIC_HEADINGS = {"accuracy": "Accuracy", "clean_accuracy": "Clean", "macro_f1": "F1"}
"""The metrics that are shown by default, and their short headings."""
METRIC_DESCRIPTIONS = {
    "accuracy": "the percentage of target documents that are classified correctly",
    "clean_accuracy": "accuracy without duplicate texts or texts in the source",
    "macro_f1": "macro-F1",
}
SINGLE_SEED_NOTE = "With one seed, the variation between seeds is unknown and is not included."


@dataclass(frozen=True, kw_only=True)
class ColumnDefinition:
    """How one column gets its heading, its values and its explanation."""

    key: str
    """The value of `--column` that selects it."""
    heading: str
    description: str
    """What the values mean, as a phrase without a full stop."""
    get_value: Callable[[LeaderboardRow], float | str | None]
    """Returns the unformatted value, by which rows can be sorted."""
    format_cell: Callable[[LeaderboardRow], str]
    align: Literal["left", "right"] = "right"
    is_self_explanatory: bool = False
    """Whether a text table omits the description from its notes."""
    legend: Sequence[str] = ()
    """Sentences that explain the marks in the cells."""
    is_default: bool = True
    """Whether the column is shown when none is requested."""
    omission_priority: int = 0
    """As in `Column`."""

    @property
    def notes(self) -> list[str]:
        """The notes that a text table prints for this column."""
        if self.is_self_explanatory:
            return list(self.legend)
        return [f"{self.heading}: {self.description}.", *self.legend]

    def build_column(self, rows: Sequence[LeaderboardRow]) -> Column:
        """Return the formatted cells of `rows`."""
        cells = list(map(self.format_cell, rows))
        return Column(self.heading, cells, self.align, self.omission_priority)


def define_columns(leaderboard: Leaderboard) -> list[ColumnDefinition]:
    """Return every column that `leaderboard` can show, in the default order."""
    rows = leaderboard.get_rows("measured")
    return [
        _define_rank_column(leaderboard, rows),
        _define_entry_column(len(leaderboard.tasks), rows),
        _define_text_column("name", "Name", "the entry's full name", attrgetter("label")),
        *_define_metric_columns(leaderboard, rows),
        _define_gain_column(leaderboard, rows),
        _define_seeds_column(),
        _define_time_column(rows),
        _define_memory_column(),
        define_uses_column(rows),
        _define_text_column("model", "Model", "the pretrained model", attrgetter("pretrained")),
    ]


def select_columns(
    definitions: Sequence[ColumnDefinition], keys: Sequence[str]
) -> list[ColumnDefinition]:
    """Return the columns `keys` in that order, with a column that names the entry.

    Args:
        definitions: The result of `define_columns`.
        keys: The requested columns. If empty, the default columns are returned.

    Raises:
        InputError: One of `keys` is unknown.
    """
    if not keys:
        return [definition for definition in definitions if definition.is_default]
    definitions_by_key = {definition.key: definition for definition in definitions}
    selected_keys = list(dict.fromkeys(keys))
    for key in selected_keys:
        if key not in definitions_by_key:
            raise make_unknown_name_error("column", key, definitions_by_key)
    if "entry" not in selected_keys and "name" not in selected_keys:
        selected_keys.insert(1 if selected_keys[0] == "rank" else 0, "entry")
    return [definitions_by_key[key] for key in selected_keys]


def format_row_title(row: LeaderboardRow, task_count: int) -> str:
    """Return the title of `row` with its status, in a suite of `task_count` tasks."""
    statuses = []
    if row.unranked:
        statuses.append("not ranked")
    if not row.complete:
        statuses.append(f"incomplete: {len(row.tasks)} of {task_count} tasks")
    if row.stale:
        statuses.append("stale")
    if row.external:
        statuses.append("external")
    if row.origin == "published":
        statuses.append("published")
    return f"{row.title} ({', '.join(statuses)})" if statuses else row.title


def format_row_time(row: LeaderboardRow) -> str:
    """Return the time of `row` for one seed, prefixed with ≥ if it is a lower bound."""
    if row.seconds_per_seed is None:
        return ""
    text = duration(row.seconds_per_seed)
    return f"≥{text}" if row.seconds_is_lower_bound else text


def has_single_seed_row(rows: Sequence[LeaderboardRow]) -> bool:
    """Return whether one of `rows` depends on the seed, but ran with only one."""
    return any(row.seeded and row.seeds == 1 for row in rows)


def list_missing_value_notes(leaderboard: Leaderboard, names: Collection[str]) -> list[str]:
    """Explain the empty values of those of the metrics `names` that need probabilities."""
    phrases = [
        leaderboard.entry_set.describe_metric(name).phrase
        for name, scorer in leaderboard.entry_set.scorers.items()
        if name in names and scorer.metric.uses_probabilities
        if any(row.metrics[name] is None for row in leaderboard.get_rows("measured"))
    ]
    if not phrases:
        return []
    return [
        f"An entry without stored probabilities has no {' or '.join(phrases)}. "
        "To store them, run it with --force."
    ]


def define_uses_column(rows: Sequence[LeaderboardRow]) -> ColumnDefinition:
    """Return the column of what each row used besides the source, with the legend of `rows`."""
    return ColumnDefinition(
        key="uses",
        heading="Uses",
        description="what the entry used besides the labelled source",
        get_value=format_uses,
        format_cell=format_uses,
        align="left",
        is_self_explanatory=True,
        legend=list_uses_notes(rows),
    )


def _define_rank_column(
    leaderboard: Leaderboard, rows: Sequence[LeaderboardRow]
) -> ColumnDefinition:
    metric = leaderboard.entry_set.ranking_metric
    legend = [f"Ranked by {metric.phrase}{metric.direction_note}."]
    if any(row.tied for row in rows):
        legend.append("=: not significantly different from the leader (paired test, Holm, 5%).")
    return ColumnDefinition(
        key="rank",
        heading="#",
        description=f"the rank by {metric.phrase}",
        get_value=attrgetter("rank"),
        format_cell=lambda row: f"{row.rank}=" if row.tied else str(row.rank or ""),
        align="left",
        is_self_explanatory=True,
        legend=legend,
    )


def _define_entry_column(task_count: int, rows: Sequence[LeaderboardRow]) -> ColumnDefinition:
    legend = []
    if any(row.stale for row in rows):
        legend.append("stale: its code, a library or an input file has changed since it ran.")
    if any(row.external for row in rows):
        legend.append("external: scored from predictions that were made outside cdsc-bench.")
    return ColumnDefinition(
        key="entry",
        heading="Entry",
        description="the entry's title",
        get_value=attrgetter("title"),
        format_cell=lambda row: format_row_title(row, task_count),
        align="left",
        is_self_explanatory=True,
        legend=legend,
    )


def _define_text_column(
    key: str, heading: str, description: str, get_text: Callable[[LeaderboardRow], str | None]
) -> ColumnDefinition:
    return ColumnDefinition(
        key=key,
        heading=heading,
        description=description,
        get_value=get_text,
        format_cell=lambda row: get_text(row) or "",
        align="left",
        is_self_explanatory=True,
        is_default=False,
    )


def _define_metric_columns(
    leaderboard: Leaderboard, rows: Sequence[LeaderboardRow]
) -> list[ColumnDefinition]:
    """Return the requested metrics, or else the default ones, followed by the hidden ones."""
    entry_set, ranking_name = leaderboard.entry_set, leaderboard.entry_set.ranking_metric.name
    default_names = (
        [*METRIC_HEADINGS] if ranking_name in METRIC_HEADINGS else [ranking_name, "accuracy"]
    )
    shown_names = leaderboard.benchmark.metric_names or default_names
    return [
        _define_metric_column(
            leaderboard, rows, entry_set.describe_metric(name), name in shown_names
        )
        for name in dict.fromkeys([*shown_names, *entry_set.scorers])
    ]


def _define_metric_column(
    leaderboard: Leaderboard, rows: Sequence[LeaderboardRow], metric: MetricInfo, is_default: bool
) -> ColumnDefinition:
    name = metric.name
    is_ranking_metric = name == leaderboard.benchmark.suite.rank_by
    has_intervals = is_ranking_metric and any(row.margin is not None for row in rows)

    def format_score(row: LeaderboardRow) -> str:
        text = metric.format_value(row.metrics[name])
        if text and has_intervals:
            margin = f" ±{metric.format_value(row.margin or 0)}"
            text += " " * len(margin) if row.margin is None else margin
        return Bold(text) if is_ranking_metric and row.rank == 1 else text

    legend = []
    if has_intervals:
        legend.append("± is the 95% interval over documents and seeds.")
        if has_single_seed_row(rows):
            legend.append(SINGLE_SEED_NOTE)
    is_optional = not (is_ranking_metric or leaderboard.benchmark.metric_names)
    direction = "higher is better" if metric.higher_is_better else "lower is better"
    has_note = name in METRIC_DESCRIPTIONS or not (metric.higher_is_better or is_ranking_metric)
    return ColumnDefinition(
        key=name,
        heading=METRIC_HEADINGS.get(name, metric.title),
        description=METRIC_DESCRIPTIONS.get(name, direction),
        get_value=lambda row: row.metrics[name],
        format_cell=format_score,
        is_self_explanatory=name == "accuracy" or not has_note,
        legend=legend,
        is_default=is_default,
        omission_priority=1 if name == "macro_f1" and is_optional else 0,
    )


def _define_gain_column(
    leaderboard: Leaderboard, rows: Sequence[LeaderboardRow]
) -> ColumnDefinition:
    metric = leaderboard.entry_set.ranking_metric
    names = {row.baseline or "" for row in rows if row.gain is not None}
    baseline = leaderboard.get_title(*names) if len(names) == 1 else "each entry's baseline"
    return ColumnDefinition(
        key="gain",
        heading="Gain",
        description=f"over {baseline}"
        if metric.higher_is_better
        else f"the decrease from {baseline}",
        get_value=attrgetter("gain"),
        format_cell=lambda row: metric.format_value(row.gain, "+"),
    )


def _define_seeds_column() -> ColumnDefinition:
    def format_seeds(row: LeaderboardRow) -> str:
        if row.seeds is None:
            return ""
        return str(row.seeds) if row.seeded or row.external else "any"

    return ColumnDefinition(
        key="seeds",
        heading="Seeds",
        description='the number of seeds, or "any" if all give the same result',
        get_value=attrgetter("seeds"),
        format_cell=format_seeds,
        is_self_explanatory=True,
        omission_priority=2,
    )


def _define_time_column(rows: Sequence[LeaderboardRow]) -> ColumnDefinition:
    devices_by_backend = defaultdict(set)
    for row in rows:
        if row.device:
            cores = "" if row.cores is None else f" ({format_count(row.cores, 'core')})"
            devices_by_backend[row.backend].add(f"{row.device}{cores}")
    hardware = [
        f"{backend} is {' or '.join(sorted(devices))}"
        for backend, devices in devices_by_backend.items()
    ]

    def format_time(row: LeaderboardRow) -> str:
        text = format_row_time(row)
        return f"{text} {row.backend}" if text and len(devices_by_backend) > 1 else text

    legend = []
    if any(row.seconds_is_lower_bound for row in rows):
        legend.append("≥: a lower bound, since the cost of cached features was not recorded.")
    return ColumnDefinition(
        key="time",
        heading="Time",
        description="; ".join(["all tasks, for one seed", *hardware]),
        get_value=attrgetter("seconds_per_seed"),
        format_cell=format_time,
        legend=legend,
    )


def _define_memory_column() -> ColumnDefinition:
    return ColumnDefinition(
        key="memory",
        heading="Memory",
        description="the highest peak of any fit",
        get_value=attrgetter("peak_memory_mb"),
        format_cell=lambda row: f"{row.peak_memory_mb:,.0f} MB" if row.peak_memory_mb else "",
        is_default=False,
    )
