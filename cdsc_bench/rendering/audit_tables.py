"""Format a data audit as text tables and records."""

from __future__ import annotations

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import asdict

from cdsc_bench.analysis.data_audit import MIN_OVERLAP_FRACTION, Audit, DomainAudit, TaskAudit
from cdsc_bench.rendering.text_table import Bold, Column, TextTable
from cdsc_bench.system.formatting import format_percent


def build_tables(audit: Audit) -> list[TextTable]:
    """Return the tables of domains and tasks, and of the effect of overlap if it was measured."""
    tables = [_build_domain_table(audit), _build_task_table(audit)]
    if any(task.worth for task in audit.tasks.values()):
        tables.append(_build_overlap_table(audit))
    return tables


def build_records(audit: Audit) -> list[dict[str, object]]:
    """Return one CSV record per domain and per task."""
    rows: list[tuple[str, str, Struct]] = [("domain", *item) for item in audit.domains.items()]
    rows += [("task", *item) for item in audit.tasks.items()]
    return [{"kind": row_type, "name": name, **asdict(row)} for row_type, name, row in rows]


def _build_domain_table(audit: Audit) -> TextTable:
    domains = audit.domains.values()
    columns = [
        Column("Domain", list(audit.domains), "left"),
        _build_count_column("Rows", (domain.documents for domain in domains)),
        _build_count_column("Distinct", (domain.distinct for domain in domains)),
        _build_count_column("Conflicts", (domain.conflicting for domain in domains)),
        _build_count_column("Empty", (domain.empty for domain in domains)),
        Column("Words", [f"{domain.median_words:,} / {domain.p95_words:,}" for domain in domains]),
        Column("Classes", [_format_class_fractions(domain) for domain in domains], "left"),
    ]
    note = "Conflicts: texts that also have another label. Words: median / 95th percentile."
    return TextTable(f"{audit.suite}: domains (digest {audit.digest})", columns, [note])


def _build_task_table(audit: Audit) -> TextTable:
    tasks = audit.tasks.values()
    columns = [
        Column("Task", list(audit.tasks), "left"),
        _build_count_column("Source", (task.source for task in tasks)),
        _build_count_column("Target", (task.target for task in tasks)),
        Column("Majority", [f"{task.majority:.1%}" for task in tasks]),
        _build_count_column("Repeats", (task.repeats for task in tasks)),
        Column("Overlap", [_format_overlap(task) for task in tasks]),
    ]
    notes = [
        "Majority: the target's largest class. Repeats: duplicate target rows.",
        "Overlap: target rows whose text is in the source domains.",
        "Texts that differ only in case, whitespace or punctuation are duplicates.",
    ]
    return TextTable(f"{audit.suite}: tasks", columns, notes)


def _build_overlap_table(audit: Audit) -> TextTable:
    labels = sorted({label for task in audit.tasks.values() for label in task.worth})
    columns = [Column("Entry", labels, "left")]
    columns += [
        Column(name, [format_percent(task.worth.get(label), "+") for label in labels])
        for name, task in audit.tasks.items()
        if task.worth
    ]
    note = "Accuracy on the whole target minus accuracy without the overlap, in points."
    return TextTable(f"{audit.suite}: effect of the overlap on accuracy", columns, [note])


def _build_count_column(heading: str, counts: Iterable[int]) -> Column:
    return Column(heading, [f"{count:,}" for count in counts])


def _format_class_fractions(domain: DomainAudit) -> str:
    return ", ".join(
        f"{name} {count / domain.documents:.0%}" for name, count in domain.classes.items()
    )


def _format_overlap(task: TaskAudit) -> str:
    fraction = task.overlap / task.target
    text = f"{task.overlap:,} ({fraction:.1%})"
    return Bold(text) if fraction >= MIN_OVERLAP_FRACTION else text
