"""Measure the properties of a suite's data that can bias a score."""

from __future__ import annotations

from collections.abc import Mapping

from msgspec import Struct

from cdsc_bench.analysis.report import Report
from cdsc_bench.analysis.significance import unpack_predictions
from cdsc_bench.data.benchmark import Benchmark
from cdsc_bench.data.corpus import LabelIndex
from cdsc_bench.data.suite import Task
from cdsc_bench.errors import InvalidTaskError, logger
from cdsc_bench.features.tokenizer import UNSPACED_SCRIPTS
from cdsc_bench.numerics import Array, np
from cdsc_bench.results.metrics import GroundTruth
from cdsc_bench.results.summary import Summary
from cdsc_bench.system.formatting import format_count

MIN_OVERLAP_FRACTION = 0.01
"""The effect of overlap on accuracy is measured if this fraction of a target is in the source."""
_UNSPACED_CHARACTER_CLASSES = "".join(rf"\p{{{script}}}" for script in UNSPACED_SCRIPTS)


class DomainAudit(Struct, frozen=True):
    """The document counts and lengths of one domain."""

    documents: int
    classes: dict[str, int]
    distinct: int
    conflicting: int
    """The number of texts that also occur with another label in the suite's domains."""
    empty: int
    median_words: int
    p95_words: int


class TaskAudit(Struct, frozen=True):
    """The sizes, class balance and source-target overlap of one task."""

    source: int
    target: int
    majority: float
    """The fraction of the target in its largest class."""
    repeats: int
    """The number of target rows that duplicate an earlier one."""
    overlap: int
    """The number of target rows whose text is in the source domains."""
    worth: dict[str, float]
    """For each entry, its accuracy minus its accuracy without the overlapping rows."""


class Audit(Struct, Report, frozen=True):
    """The audit of a suite, by domain and by task."""

    suite: str
    digest: str
    domains: dict[str, DomainAudit]
    tasks: dict[str, TaskAudit]

    def __repr__(self) -> str:
        domains = format_count(len(self.domains), "domain")
        return f"<Audit of {self.suite}: {domains}, {format_count(len(self.tasks), 'task')}>"


def audit_benchmark(benchmark: Benchmark, summaries: Mapping[str, Summary]) -> Audit:
    """Audit the domains and tasks of a benchmark.

    Args:
        benchmark: A loaded benchmark.
        summaries: Its entries by label, on which the effect of overlap is measured.

    Returns:
        The audit. An invalid task is omitted with a warning, but its domains are included.

    Raises:
        InputError: A task names an unknown domain.
    """
    label_index, tasks = benchmark.corpus.label_index, benchmark.suite.tasks
    valid_tasks = [task for task in tasks if _is_valid_task(benchmark, task)]
    domains = sorted({domain for task in tasks for domain in task.source + task.target})
    word_counts = np.array([_count_words(text) for text in benchmark.corpus.text_index.texts])
    conflicting_ids = _find_conflicting_groups(label_index, label_index.get_row_indices(domains))
    return Audit(
        suite=benchmark.suite.name,
        digest=label_index.digest,
        domains={
            domain: _audit_domain(label_index, domain, word_counts, conflicting_ids)
            for domain in domains
        },
        tasks={task.name: _audit_task(benchmark, task, summaries) for task in valid_tasks},
    )


def _count_words(text: str) -> int:
    """Count whitespace-separated words. In a script without spaces, each letter is a word."""
    if not text.isascii():
        import regex

        text = regex.sub(rf"[{_UNSPACED_CHARACTER_CLASSES}]\p{{M}}*", " x ", text)
    return len(text.split())


def _is_valid_task(benchmark: Benchmark, task: Task) -> bool:
    try:
        benchmark.protocol.validate_task(benchmark.corpus.label_index, task)
    except InvalidTaskError as error:
        logger.warning(f"Skipping the invalid task {task.name}. {error.cause}")
        return False
    return True


def _find_conflicting_groups(label_index: LabelIndex, rows: Array) -> Array:
    """Return the ids of the text groups that have more than one label in `rows`."""
    pairs = np.stack([label_index.get_group_ids(rows), label_index.label[rows]])
    group_ids = np.unique(pairs, axis=1)[0]
    return np.flatnonzero(np.bincount(group_ids) > 1)


def _audit_domain(
    label_index: LabelIndex, domain: str, word_counts: Array, conflicting_ids: Array
) -> DomainAudit:
    rows = label_index.get_row_indices([domain])
    group_ids, lengths = label_index.get_group_ids(rows), word_counts[label_index.text[rows]]
    class_counts = np.bincount(label_index.label[rows]).tolist()
    median, p95 = map(int, np.percentile(lengths, [50, 95], method="lower"))
    return DomainAudit(
        documents=len(rows),
        classes={
            label_index.classes[index]: count for index, count in enumerate(class_counts) if count
        },
        distinct=len(np.unique(group_ids)),
        conflicting=len(np.intersect1d(group_ids, conflicting_ids)),
        empty=int((lengths == 0).sum()),
        median_words=median,
        p95_words=p95,
    )


def _audit_task(benchmark: Benchmark, task: Task, summaries: Mapping[str, Summary]) -> TaskAudit:
    label_index = benchmark.corpus.label_index
    truth = GroundTruth.from_task(label_index, benchmark.protocol, task)
    is_unseen = truth.clean_weights > 0
    overlap_effects = {}
    if 0 < is_unseen.mean() <= 1 - MIN_OVERLAP_FRACTION:
        for label, summary in summaries.items():
            if task in summary.results and summary.shared_seeds:
                is_correct = unpack_predictions(summary, task) == truth.labels
                overlap_effects[label] = float(is_correct.mean() - is_correct[:, is_unseen].mean())
    return TaskAudit(
        source=len(benchmark.protocol.get_source_rows(label_index, task, 0)),
        target=len(truth.labels),
        majority=float(np.bincount(truth.labels).max() / len(truth.labels)),
        repeats=len(truth.group_ids) - len(np.unique(truth.group_ids)),
        overlap=int((~is_unseen).sum()),
        worth=overlap_effects,
    )
