"""The properties of a leaderboard's rows that do not depend on the metric."""

from __future__ import annotations

import shlex
from collections.abc import Mapping

from cdsc_bench.analysis.leaderboard_row import LeaderboardRow
from cdsc_bench.analysis.ranking import Leaderboard
from cdsc_bench.registry.method_spec import format_value
from cdsc_bench.rendering.leaderboard_columns import format_row_time, format_row_title
from cdsc_bench.rendering.resource_use import list_uses_notes
from cdsc_bench.system.formatting import format_count, format_percent


def get_row_id(row: LeaderboardRow) -> str:
    """Return the name of `row` in a URL, which is unique in its leaderboard."""
    return row.label if row.origin == "measured" else f"published:{row.title}"


def build_row(leaderboard: Leaderboard, row: LeaderboardRow) -> dict[str, object]:
    """Return what the page filters `row` by, and what it shows when the row is open."""
    summary = leaderboard.entry_set.summaries[row.label] if row.origin == "measured" else None
    status = format_row_title(row, len(leaderboard.tasks)).removeprefix(row.title)
    return {
        "id": get_row_id(row),
        "title": row.title,
        "status": status.removeprefix(" (").removesuffix(")"),
        "origin": row.origin,
        "method": summary.entry.configuration.method if summary else None,
        "stale": row.stale,
        "usesTarget": row.uses_target,
        "pretrained": row.pretrained,
        "pretrainedTitle": row.pretrained_title,
        "citation": row.citation,
        "protocolDiffers": bool(row.protocol),
        "argument": shlex.quote(row.label),
        "isComplete": row.complete,
        "isCostComparable": row.complete and row.seconds_per_seed is not None,
        "seconds": row.seconds_per_seed,
        "time": format_row_time(row),
        "hardware": _format_hardware(row),
        "command": row.command,
        "parameters": {name: format_value(value) for name, value in (row.parameters or {}).items()},
        "facts": {term: text for term, text in _list_facts(leaderboard, row).items() if text},
    }


def describe_record(leaderboard: Leaderboard) -> dict[str, object] | None:
    """Return the best published result, and a sentence on the leader's distance from it."""
    if not (published_rows := leaderboard.get_rows("published")):
        return None
    record = max(published_rows, key=lambda row: row.accuracy)
    description = f"{format_percent(record.accuracy)} ({record.name}; {record.citation})"
    sentence = f"The published record is {description}."
    if leader := next((row for row in leaderboard.entries if row.rank == 1), None):
        distance = leader.accuracy - record.accuracy
        sentence = (
            f"The leader, {leader.title}, has an accuracy of {format_percent(leader.accuracy)}: "
            f"{format_percent(abs(distance))} points {'below' if distance < 0 else 'above'} "
            f"the published record of {description}."
        )
    if record.protocol:
        sentence += " The record's protocol differs."
    return {"id": get_row_id(record), "accuracy": record.accuracy, "sentence": sentence}


def _format_hardware(row: LeaderboardRow) -> str:
    cores = f" ({format_count(row.cores, 'core')})" if row.cores else ""
    return f"{row.device}{cores}" if row.device else ""


def _list_facts(leaderboard: Leaderboard, row: LeaderboardRow) -> Mapping[str, str | None]:
    is_measured = row.origin == "measured"
    memory = f"{row.peak_memory_mb:,.0f} MB at peak" if row.peak_memory_mb else None
    spread = f"{format_percent(row.spread)} points of accuracy over {row.seeds} seeds"
    return {
        "Name": row.label if is_measured else None,
        "Source": row.citation,
        "Uses": " ".join(list_uses_notes([row])),
        "Baseline": row.baseline and leaderboard.get_title(row.baseline),
        "Pretrained model": " @ ".join(filter(None, [row.pretrained, row.revision])),
        "Pretraining data": row.training_data,
        "Source labels": f"up to {row.source_labels:,}" if row.source_labels else None,
        "Standard deviation": None if row.spread is None else spread,
        "Paper": _describe_paper(row),
        "† Protocol": row.paper.protocol if row.paper else row.protocol,
        "Hardware": ", ".join(filter(None, [_format_hardware(row), row.precision, memory])),
        "Predictions" if row.external else "Code": row.code,
        "Libraries": ", ".join(f"{name} {value}" for name, value in (row.versions or {}).items()),
        "Found in": ", ".join(row.places),
    }


def _describe_paper(row: LeaderboardRow) -> str | None:
    if not (paper := row.paper):
        return None
    gain = "" if paper.gain is None else f" and a gain of {format_percent(paper.gain, '+')}"
    return (
        f"{paper.name} has an accuracy of {format_percent(paper.accuracy)}{gain} in "
        f"{paper.citation}. This entry differs by {format_percent(paper.difference, '+')}."
    )
