"""The result of a study, as plain values that every output format can render."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from cdsc_bench.analysis.report import Report
from cdsc_bench.data.protocol import Protocol
from cdsc_bench.rendering.panels import Panel, assign_colors
from cdsc_bench.rendering.text_table import TextTable

Record = dict[str, Any]


class StudyOutput(Struct, frozen=True):
    """The tables, figure panels and records that a study produces."""

    tables: Sequence[TextTable]
    panels: Sequence[Panel]
    records: Sequence[Record]


class Study(StudyOutput, Report, frozen=True):
    """The result of `study`. Pass it to `render` for text output.

    Attributes:
        tables: The formatted tables.
        panels: The subplots of the figure.
        records: The values in the tables, as one dictionary per point. Scores are fractions.
        name: The study's name, such as `"few-shot"`.
        subtitle: A one-line summary of the suite, tasks, seeds and protocol overrides.
        protocol: The base protocol, of which each point may override fields.
        score: The name of the metric, such as `"accuracy"`.
        tasks: The names of the tasks.
        seeds: The number of seeds.
    """

    name: str
    subtitle: str
    protocol: Protocol
    score: str
    tasks: Sequence[str]
    seeds: int

    def __repr__(self) -> str:
        return f"<Study {self.name}: {self.subtitle}>"

    def to_json_dict(self) -> dict[str, object]:
        """Return the fields that `--format json` prints."""
        fields = ("name", "protocol", "score", "tasks", "seeds", "records")
        return {field: getattr(self, field) for field in fields}

    def to_page_section(self) -> dict[str, object]:
        """Return the data of this study's section of the HTML page."""
        return {
            "name": self.name,
            "subtitle": self.subtitle,
            "panels": self.panels,
            "colors": assign_colors(self.panels),
            "tables": [
                {
                    "title": table.title,
                    "columns": table.get_nonempty_columns(),
                    "notes": table.notes,
                }
                for table in self.tables
            ],
        }
