"""Render a text table as Markdown."""

from __future__ import annotations

import re

from cdsc_bench.rendering.text_table import (
    Bold,
    TextTable,
    escape_control_characters,
    tabulate_columns,
)

SPECIAL_CHARACTER_PATTERN = re.compile(r"[\\`*_\[\]<|&~$]")


def render_markdown(table: TextTable) -> str:
    """Return `table` as a bold title, a pipe table and a list of notes."""
    title = _escape_cell(Bold(table.title))
    body = tabulate_columns(table, _escape_cell, "pipe")
    notes = "\n".join(f"- {_escape_cell(note)}" for note in table.notes)
    return "\n\n".join(filter(None, [title, body, notes])) + "\n"


def _escape_cell(cell: str) -> str:
    text = SPECIAL_CHARACTER_PATTERN.sub(r"\\\g<0>", escape_control_characters(cell))
    return f"**{text.strip()}**" if isinstance(cell, Bold) else text
