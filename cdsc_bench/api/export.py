"""Export a suite's documents, for training outside the harness."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, Unpack

import pandas as pd

from cdsc_bench.api.entry_loading import select_tasks
from cdsc_bench.data.benchmark import Benchmark, ProtocolOverrides, SuiteLike
from cdsc_bench.data.corpus import Corpus
from cdsc_bench.data.document_ids import compute_document_ids, compute_unlabelled_ids
from cdsc_bench.data.suite import Task
from cdsc_bench.data.tabular.writers import check_writable, count_escaped_cells, write_table
from cdsc_bench.errors import InputError, logger
from cdsc_bench.numerics import Array, np
from cdsc_bench.registry.discovery import Registry
from cdsc_bench.system.file_io import reject_input_as_output
from cdsc_bench.system.formatting import format_count
from cdsc_bench.system.paths import StrPath

SPLIT_COLUMNS = ("task", "seed", "split")


class _Document(NamedTuple):
    id: str
    domain: str
    text: str
    label: str | None


def export_data(
    suite: SuiteLike,
    output: StrPath | None = None,
    *,
    tasks: Iterable[str] = (),
    leave_one_out: bool = False,
    seed: int | None = None,
    unlabelled: bool = False,
    plugins: Iterable[StrPath] = (),
    **overrides: Unpack[ProtocolOverrides],
) -> pd.DataFrame:
    """Return the documents of a suite, with the IDs by which `score` matches predictions.

    With `tasks`, `leave_one_out` or `seed`, each task's rows are listed in turn, and the column
    `split` marks them as "train", "test" or "unlabelled".

    Args:
        suite: A suite's name, the path of a suite's TOML file, or a `DataFile`.
        output: A .parquet, .jsonl, .csv, .tsv or .xlsx file to write. In .csv and .tsv, a text
            that starts like a spreadsheet formula is prefixed with an apostrophe.
        tasks: Tasks of the suite, or any others on its dataset, such as `"a+b:c"`. By default,
            those of the suite.
        leave_one_out: Whether to hold out each domain in turn, with all others as the source.
        seed: The seed that draws the training rows under a `source_size`. By default, 0.
        unlabelled: Whether to add the dataset's unlabelled texts. For a task, these are all the
            texts that it may adapt to and is not scored on.
        plugins: Plugin files to load, in addition to the installed plugins.
        **overrides: Changes to the suite's protocol: `source_size`, `source_draw`, `target_size`
            and `target_split`.

    Returns:
        The columns `id`, `domain`, `text` and `label`, followed by `task`, `seed` and `split` if
        tasks or a seed are given. The order of the rows is independent of their labels.

    Raises:
        InputError: An argument is invalid, or `output` can't be written.
    """
    if seed is not None and seed < 0:
        raise InputError(f"seed must be at least 0, not {seed}.")
    registry = Registry(plugins)
    benchmark = Benchmark.open(suite, registry, **overrides)
    benchmark = select_tasks(benchmark, registry, tasks, leave_one_out)
    output_path = None if output is None else Path(output).expanduser()
    if output_path:
        check_writable(output_path)
        reject_input_as_output(output_path, [*benchmark.input_paths, *registry.files])
    if benchmark.selection or seed is not None:
        frame = _build_task_frame(benchmark.load(benchmark.suite.tasks), seed or 0, unlabelled)
    else:
        frame = _build_document_frame(benchmark, unlabelled)
    if output_path:
        _write_frame(frame, output_path)
    return frame


def _build_document_frame(benchmark: Benchmark, include_unlabelled: bool) -> pd.DataFrame:
    corpus, protocol = benchmark.corpus, benchmark.protocol
    if protocol.source_size or protocol.target_size or protocol.target_split == "holdout":
        logger.warning(
            "The protocol trains or scores on only some of these documents. "
            "Pass --seed or --task to mark them."
        )
    domains = _list_domains(benchmark)
    rows = corpus.label_index.get_row_indices(domains)
    documents = _list_documents(corpus, compute_document_ids(corpus, domains), rows)
    if include_unlabelled:
        documents += _iterate_pool(corpus, domains)
    return pd.DataFrame(documents, columns=_Document._fields)


def _build_task_frame(benchmark: Benchmark, seed: int, include_unlabelled: bool) -> pd.DataFrame:
    corpus, protocol = benchmark.corpus, benchmark.protocol
    document_ids = compute_document_ids(corpus, _list_domains(benchmark))
    records = []
    for task in benchmark.suite.tasks:
        source_rows = protocol.get_source_rows(corpus.label_index, task, seed)
        target_rows = protocol.get_target_rows(corpus.label_index, task)
        documents_by_split = {
            "train": _list_documents(corpus, document_ids, source_rows),
            "test": _list_documents(corpus, document_ids, target_rows),
        }
        if include_unlabelled:
            documents_by_split["unlabelled"] = _list_unlabelled(benchmark, document_ids, task)
        for split, documents in documents_by_split.items():
            records += [(*document, task.name, seed, split) for document in documents]
    return pd.DataFrame(records, columns=_Document._fields + SPLIT_COLUMNS)


def _list_domains(benchmark: Benchmark) -> list[str]:
    tasks = benchmark.suite.tasks
    return sorted({domain for task in tasks for domain in task.source + task.target})


def _list_documents(corpus: Corpus, document_ids: Array, rows: Array) -> list[_Document]:
    """Return the documents at `rows` by domain and ID, since a corpus sorts duplicates by label."""
    label_index = corpus.label_index
    domains = [label_index.domains[index] for index in label_index.domain[rows].tolist()]
    labels = [label_index.classes[index] for index in label_index.label[rows].tolist()]
    texts = corpus.get_documents(rows).texts
    documents = map(_Document, document_ids[rows], domains, texts, labels)
    return sorted(documents, key=lambda document: (document.domain, document.id))


def _iterate_pool(
    corpus: Corpus, domains: Iterable[str], size: int | None = None
) -> Iterator[_Document]:
    """Yield the first `size` unlabelled documents of each of `domains`."""
    for domain in domains:
        if domain in corpus.unlabelled:
            texts = corpus.get_documents_by_text_id(corpus.unlabelled[domain][:size]).texts
            for document_id, text in zip(compute_unlabelled_ids(domain, texts), texts, strict=True):
                yield _Document(document_id, domain, text, None)


def _list_unlabelled(benchmark: Benchmark, document_ids: Array, task: Task) -> list[_Document]:
    """Return the documents that `task` may adapt to, other than those that it is scored on."""
    corpus, protocol = benchmark.corpus, benchmark.protocol
    unscored_rows = np.setdiff1d(
        protocol.get_whole_target_rows(corpus.label_index, task),
        protocol.get_target_rows(corpus.label_index, task),
    )
    candidates = _list_documents(corpus, document_ids, unscored_rows)
    candidates += _iterate_pool(corpus, task.target, protocol.target_size)
    permitted_texts = set(protocol.get_adaptation_documents(corpus, task).texts)
    return [
        document._replace(label=None) for document in candidates if document.text in permitted_texts
    ]


def _write_frame(frame: pd.DataFrame, output: Path) -> None:
    rows = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
    write_table(output, list(frame.columns), rows)
    if escaped_count := count_escaped_cells(output, frame["text"]):
        logger.warning(
            f"{output} has an apostrophe before {format_count(escaped_count, 'text')} that a "
            "spreadsheet would evaluate. A .parquet or .jsonl output keeps every text exactly."
        )
