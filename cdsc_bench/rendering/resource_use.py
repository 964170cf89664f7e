"""Abbreviate and explain what an entry used besides the labelled source."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from cdsc_bench.analysis.leaderboard_row import LeaderboardRow
from cdsc_bench.registry.model_cards import Contamination
from cdsc_bench.system.formatting import format_count

USE_DESCRIPTIONS = {
    "T": "unlabelled target texts",
    "L": "the target's labels",
    "M": "a pretrained model",
    "E": "only a model's word embeddings",
}
CONTAMINATION_MARKS = {"seen": "!", "unknown": "?"}
CONTAMINATION_NOTES = {
    "seen": "!: the model was trained on this dataset's texts or labels.",
    "unknown": "?: it is unknown whether the model was trained on this dataset.",
}


def format_uses(row: LeaderboardRow) -> str:
    """Return the keys of `USE_DESCRIPTIONS` that apply to `row`, with its contamination mark."""
    return "+".join(_list_uses(row)) + format_contamination_mark(row.contamination)


def format_contamination_mark(contamination: Contamination | None) -> str:
    """Return "!" if a model was trained on the dataset, "?" if that is unknown, else ""."""
    return CONTAMINATION_MARKS.get(contamination or "", "")


def list_uses_notes(rows: Sequence[LeaderboardRow]) -> list[str]:
    """Return the explanation of each abbreviation and mark in `rows`, and their token usage."""
    notes = []
    for use, description in USE_DESCRIPTIONS.items():
        if not (matching_rows := [row for row in rows if use in _list_uses(row)]):
            continue
        if use in ("M", "E"):
            models = dict.fromkeys(row.pretrained_title or "" for row in matching_rows)
            description += f" ({', '.join(models)})"
        notes.append(f"{use}: {description}.")
    notes += list_contamination_notes(row.contamination for row in rows)
    return notes + [f"{row.title}: {usage}." for row in rows if (usage := _format_usage(row.usage))]


def list_contamination_notes(contaminations: Iterable[Contamination | None]) -> list[str]:
    """Return the explanation of the mark of each of `contaminations`."""
    values = set(contaminations)
    return [note for value, note in CONTAMINATION_NOTES.items() if value in values]


def _format_usage(usage: Mapping[str, int]) -> str:
    parts = []
    if token_count := usage.get("prompt_tokens", 0) + usage.get("completion_tokens", 0):
        parts.append(format_count(token_count, "token"))
    if unparsed_count := usage.get("unparsed_replies"):
        replies = f" of {usage['replies']:,}" if "replies" in usage else ""
        parts.append(f"replies without a class, scored as guesses: {unparsed_count:,}{replies}")
    return "; ".join(parts)


def _list_uses(row: LeaderboardRow) -> list[str]:
    uses = []
    if row.unranked:
        uses.append("L")
    elif row.uses_target:
        uses.append("T")
    if row.pretrained:
        uses.append("E" if row.uses_only_word_embeddings else "M")
    return uses
