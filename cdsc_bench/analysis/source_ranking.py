"""Rank the source domains of each target."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from cdsc_bench.analysis.entry_set import EntrySet


class SourceScore(NamedTuple):
    """A source, its best entry, and that entry's score in the suite's ranking metric."""

    name: str
    entry: str
    score: float


def rank_sources(entry_set: EntrySet) -> dict[str, list[SourceScore]]:
    """Rank the sources of each target by the best score that an entry reaches from them.

    Args:
        entry_set: The candidates. Entries that used target labels are ignored.

    Returns:
        For each target, its sources from best to worst.
    """
    metric = entry_set.ranking_metric
    scores_by_entry = [
        (summary.entry.name, entry_set.scorers[metric.name].score_entry(summary))
        for summary in entry_set.summaries.values()
        if not summary.entry.configuration.unranked
    ]

    def get_sort_key(source: SourceScore) -> float:
        return -metric.sign * source.score

    sources: dict[str, list[SourceScore]] = defaultdict(list)
    for task in entry_set.benchmark.suite.tasks:
        candidates = [
            SourceScore("+".join(task.source), name, score)
            for name, scores in scores_by_entry
            if (score := scores.get_task_score(task)) is not None
        ]
        if candidates:
            sources["+".join(task.target)].append(min(candidates, key=get_sort_key))
    return {target: sorted(sources[target], key=get_sort_key) for target in sorted(sources)}
