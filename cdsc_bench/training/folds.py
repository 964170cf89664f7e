"""Build the tasks on which `train` compares its candidates."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from cdsc_bench.contracts.dataset import Row
from cdsc_bench.data.benchmark import Benchmark, LazyCorpus
from cdsc_bench.data.corpus import Corpus, build_corpus, encode_rows
from cdsc_bench.data.protocol import Protocol
from cdsc_bench.data.splits import assign_folds
from cdsc_bench.data.suite import FILE_RANK_METRIC, Suite, Task
from cdsc_bench.data.tabular.data_file import DataFile
from cdsc_bench.data.tabular.file_dataset import FileDataset
from cdsc_bench.data.task_selection import build_leave_one_out_tasks
from cdsc_bench.errors import InputError, InvalidTaskError, logger
from cdsc_bench.numerics import np
from cdsc_bench.results.metrics import GroundTruth
from cdsc_bench.system.hashing import compute_digest
from cdsc_bench.training.result import ValidationScheme

MAX_HELD_OUT_DOMAINS = 10
"""Without a limit, time would grow with the square of the number of domains."""
GROUPED_FOLD_COUNT = 5


@dataclass(frozen=True)
class ValidationPlan:
    """A benchmark whose tasks each hold out one domain or fold of the labelled data."""

    scheme: ValidationScheme
    benchmark: Benchmark


def plan_validation(data_file: DataFile, source_rows: Sequence[Row]) -> ValidationPlan:
    """Hold out each domain of `source_rows`, or grouped folds if no domain can be held out.

    Raises:
        InputError: The rows are too few to hold any out.
    """
    corpus = build_corpus(encode_rows(source_rows))
    if benchmark := _hold_out_domains(data_file, corpus):
        return ValidationPlan("leave-one-domain-out", benchmark)
    if benchmark := _hold_out_domains(data_file, _split_into_folds(corpus)):
        return ValidationPlan("grouped folds", benchmark)
    raise InputError(
        f"{data_file.description} has too few distinct labelled texts to hold any out. "
        "Add several texts of each class."
    )


def plan_calibration(benchmark: Benchmark) -> tuple[Benchmark, list[Task]]:
    """Return the inductive form of a validation `benchmark`, and its tasks that remain valid."""
    holdout_benchmark = benchmark.with_protocol(target_split="holdout")
    return holdout_benchmark, [
        task
        for task in holdout_benchmark.suite.tasks
        if not _find_task_error(holdout_benchmark, task)
    ]


def _hold_out_domains(data_file: DataFile, corpus: Corpus) -> Benchmark | None:
    """Return the valid leave-one-out tasks of the largest domains, or None if there is none."""
    domains = corpus.label_index.domains
    if len(domains) < 2:
        return None
    all_tasks = build_leave_one_out_tasks(domains)
    benchmark = _build_benchmark(data_file, corpus, all_tasks)
    tasks: list[Task] = []
    for index in np.argsort(-np.bincount(corpus.label_index.domain), kind="stable"):
        if len(tasks) == MAX_HELD_OUT_DOMAINS:
            logger.warning(f"Holding out only the {len(tasks)} largest of {len(domains)} domains.")
            break
        if cause := _find_task_error(benchmark, all_tasks[index]):
            logger.warning(f"Not holding out {domains[index]}: {cause}")
        else:
            tasks.append(all_tasks[index])
    tasks.sort(key=lambda task: task.target)
    return _build_benchmark(data_file, corpus, tasks) if tasks else None


def _build_benchmark(data_file: DataFile, corpus: Corpus, tasks: Sequence[Task]) -> Benchmark:
    """Use the protocol of `run --data`, so that the two commands share results."""
    suite = Suite(data_file.name, tasks=tuple(tasks), data=data_file, rank_by=FILE_RANK_METRIC)
    protocol = Protocol(suite.name, suite.version, FileDataset.name, corpus.label_index.digest)
    lazy_corpus = LazyCorpus(FileDataset(data_file))
    lazy_corpus.corpus = corpus
    return Benchmark(suite, protocol, data_file, lazy_corpus)


def _find_task_error(benchmark: Benchmark, task: Task) -> str | None:
    label_index = benchmark.corpus.label_index
    try:
        benchmark.protocol.validate_task(label_index, task)
    except InvalidTaskError as error:
        return error.cause
    if not GroundTruth.from_task(label_index, benchmark.protocol, task).clean_weights.any():
        return "All its texts are in the other domains too."
    return None


def _split_into_folds(corpus: Corpus) -> Corpus:
    """Return `corpus` with folds in place of its domains. Duplicate texts share a fold."""
    label_index = corpus.label_index
    group_ids = label_index.get_group_ids(np.arange(len(label_index.text)))
    folds = assign_folds(group_ids, GROUPED_FOLD_COUNT)
    fold_index = replace(
        label_index,
        digest=compute_digest(label_index.digest, "folds", GROUPED_FOLD_COUNT),
        domains=tuple(f"fold-{fold + 1}" for fold in np.unique(folds)),
        domain=folds,
    )
    return Corpus(fold_index, corpus.text_index)
