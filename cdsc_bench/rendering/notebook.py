"""Render a text table as an HTML fragment, which a notebook styles itself."""

from __future__ import annotations

from html import escape

from cdsc_bench.rendering.text_table import Bold, TextTable, escape_control_characters


def render_notebook(table: TextTable) -> str:
    """Return `table` as a title, a `<table>` and a paragraph of notes."""
    lines = [f"<p>{_escape_cell(Bold(table.title))}</p>"]
    if columns := table.get_nonempty_columns():
        headings = [_format_element("th", column.heading, column.align) for column in columns]
        cells = [
            [_format_element("td", cell, column.align) for cell in column.cells]
            for column in columns
        ]
        lines += ["<table>", f"<thead><tr>{''.join(headings)}</tr></thead>", "<tbody>"]
        lines += [f"<tr>{''.join(row)}</tr>" for row in zip(*cells, strict=True)]
        lines.append("</tbody></table>")
    if table.notes:
        lines.append(f"<p><small>{'<br>'.join(map(_escape_cell, table.notes))}</small></p>")
    # The classes stop Jupyter from typesetting the text between two dollar signs.
    return "\n".join(['<div class="tex2jax_ignore mathjax_ignore">', *lines, "</div>"])


def _format_element(tag: str, cell: str, align: str) -> str:
    return f'<{tag} style="text-align: {align}">{_escape_cell(cell)}</{tag}>'


def _escape_cell(cell: str) -> str:
    text = escape(escape_control_characters(cell))
    return f"<b>{text}</b>" if isinstance(cell, Bold) else text
