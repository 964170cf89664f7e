"""Format the best sources of each target as a text table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from cdsc_bench.analysis.source_ranking import SourceScore
from cdsc_bench.rendering.terminal import render_terminal
from cdsc_bench.rendering.text_table import Column, TextTable
from cdsc_bench.results.metric_info import MetricInfo


def render_sources(sources: Mapping[str, Sequence[SourceScore]], metric: MetricInfo) -> str:
    """Render the best two of each target's ranked `sources` for the terminal."""
    best_sources = [ranking[0] for ranking in sources.values()]
    second_best_sources = [ranking[1] if len(ranking) > 1 else None for ranking in sources.values()]
    columns = [
        Column("Target", list(sources), "left"),
        Column("Best source", [source.name for source in best_sources], "left"),
        Column("Score", [metric.format_value(source.score) for source in best_sources]),
        Column("Entry", [source.entry for source in best_sources], "left"),
        Column(
            "Next best", [source.name if source else "" for source in second_best_sources], "left"
        ),
        Column(
            "Score",
            [
                metric.format_value(source.score if source else None)
                for source in second_best_sources
            ],
        ),
    ]
    note = "Selected with the target's labels, so these scores are biased upwards."
    return render_terminal(TextTable("Sources", columns, [note]))
