"""A benchmark: a suite under one protocol, which corresponds to one leaderboard."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import permutations
from pathlib import Path
from typing import Any, TypedDict, Unpack

import msgspec
from msgspec.structs import asdict, replace

from cdsc_bench.contracts.dataset import Dataset
from cdsc_bench.data.corpus import Corpus, LabelIndex
from cdsc_bench.data.dataset_store import load_corpus
from cdsc_bench.data.protocol import Protocol, SourceDraw
from cdsc_bench.data.suite import FILE_RANK_METRIC, Suite, TargetSplit, Task, load_suite
from cdsc_bench.data.tabular.data_file import DataFile, DataLike, to_data_file
from cdsc_bench.data.tabular.file_dataset import FileDataset
from cdsc_bench.data.task_selection import TaskSelection, drop_tasks_with_unseen_classes
from cdsc_bench.errors import InputError, InvalidTaskError
from cdsc_bench.registry.discovery import Registry
from cdsc_bench.system.arguments import ensure_list
from cdsc_bench.system.paths import StrPath

SuiteLike = DataLike
"""The name of a suite, the path of its TOML file, a `DataFile`, or an in-memory table."""


class ProtocolOverrides(TypedDict, total=False):
    """Changes to a suite's protocol. Each combination has a separate leaderboard."""

    source_size: int | None
    source_draw: SourceDraw | None
    target_size: int | None
    target_split: TargetSplit | None


def get_overrides(protocol: Protocol) -> dict[str, Any]:
    """Return the `ProtocolOverrides` of `protocol` that differ from the defaults of `Protocol`."""
    values = msgspec.to_builtins(protocol)
    return {name: values[name] for name in ProtocolOverrides.__annotations__ if name in values}


def get_protocol_options(protocol: Protocol) -> dict[str, Any]:
    """Return the `ProtocolOverrides` that give `protocol`, regardless of suite defaults."""
    return {name: getattr(protocol, name) for name in ProtocolOverrides.__annotations__}


@dataclass
class LazyCorpus:
    """A dataset whose corpus is loaded on first use, once for all protocols."""

    dataset: Dataset

    @cached_property
    def corpus(self) -> Corpus:
        if isinstance(self.dataset, FileDataset):
            return self.dataset.load_corpus()
        return load_corpus(self.dataset)


@dataclass(frozen=True)
class Benchmark:
    """A suite, its dataset and the protocol that its entries share."""

    suite: Suite
    protocol: Protocol
    reference: StrPath | DataFile
    """The suite's name, its TOML file or the data file, as the caller passed it."""
    _lazy_corpus: LazyCorpus = field(repr=False)
    selection: TaskSelection | None = None
    """The selection that produced `suite.tasks`, or None for the suite's default tasks."""
    metric_names: tuple[str, ...] = ()
    """The metrics that were requested instead of the default ones. The first is `suite.rank_by`."""
    _replaced_metric: str | None = None

    @classmethod
    def open(
        cls, reference: SuiteLike, registry: Registry, **overrides: Unpack[ProtocolOverrides]
    ) -> Benchmark:
        """Open a benchmark on a data file, or on the standard copy of a dataset.

        A data file is read, since its tasks depend on its domains. A dataset is not loaded.

        Raises:
            InputError: The suite, its data file or an override is invalid.
        """
        if unknown_keys := overrides.keys() - ProtocolOverrides.__annotations__.keys():
            raise TypeError(f"unexpected keyword argument {min(unknown_keys)!r}")
        if isinstance(reference, str | os.PathLike):
            suite = load_suite(reference, registry.suites)
        else:
            reference = to_data_file(reference)
            suite = Suite(reference.name, data=reference, rank_by=FILE_RANK_METRIC)
        try:
            registry.metrics[suite.rank_by]
        except InputError as error:
            raise InputError(f"The suite {suite.name} has an invalid rank_by. {error}") from None
        changes = {name: value for name, value in overrides.items() if value is not None}
        if suite.data:
            lazy_corpus = LazyCorpus(FileDataset(suite.data))
            label_index = lazy_corpus.corpus.label_index
            suite = replace(suite, tasks=_resolve_file_tasks(suite, label_index))
            changes["digest"] = label_index.digest
        else:
            lazy_corpus = LazyCorpus(registry.datasets[suite.dataset]())
        try:
            values = asdict(_build_standard_protocol(suite, lazy_corpus.dataset)) | changes
            return cls(suite, msgspec.convert(values, Protocol), reference, lazy_corpus)
        except msgspec.ValidationError as error:
            raise InputError(f"{error}.") from None

    @property
    def dataset(self) -> Dataset:
        return self._lazy_corpus.dataset

    @property
    def corpus(self) -> Corpus:
        """This machine's copy of the data, which is downloaded if it is absent."""
        return self._lazy_corpus.corpus

    @property
    def default_metric(self) -> str:
        """The suite's own `rank_by`, whichever metrics are selected."""
        return self._replaced_metric or self.suite.rank_by

    @property
    def full_suite(self) -> Suite:
        """The suite as it is defined, whichever tasks are selected."""
        return self.selection.suite if self.selection else self.suite

    @property
    def input_paths(self) -> list[Path]:
        """The user's data and suite files, which an output must not overwrite."""
        paths = list(self.suite.data.list_files()) if self.suite.data else []
        if not isinstance(self.reference, DataFile):
            paths.append(Path(self.reference).expanduser())
        return paths

    @property
    def is_standard(self) -> bool:
        """Whether the protocol and the data are those that published results refer to."""
        protocol = self.protocol if self.dataset.digest else replace(self.protocol, digest="")
        return protocol == self.standard_protocol

    @property
    def standard_protocol(self) -> Protocol:
        """The suite's protocol without overrides, on the standard copy of the data."""
        return _build_standard_protocol(self.suite, self.dataset)

    def with_protocol(self, **changes: Any) -> Benchmark:
        """Return the benchmark with some fields of its protocol replaced."""
        return dataclasses.replace(self, protocol=replace(self.protocol, **changes))

    def select_metrics(self, names: Iterable[str], registry: Registry) -> Benchmark:
        """Return the benchmark ranked by the first of `names`. Call it before `select_tasks`.

        Raises:
            InputError: One of `names` is not a registered metric.
        """
        if not (metrics := [registry.metrics[name] for name in ensure_list(names)]):
            return self
        metric_names = tuple(dict.fromkeys(metric.name for metric in metrics))
        suite = replace(self.suite, rank_by=metric_names[0])
        return dataclasses.replace(
            self, suite=suite, metric_names=metric_names, _replaced_metric=self.default_metric
        )

    def select_tasks(
        self,
        names: Iterable[str] = (),
        *,
        leave_one_out: bool = False,
        label_index: LabelIndex | None = None,
    ) -> Benchmark:
        """Return the benchmark on other tasks than the suite's, or itself if none is selected.

        Args:
            names: Tasks of the suite, or any others on its dataset, such as `a+b:c`.
            leave_one_out: Whether to add a task for each domain, with the others as its source.
            label_index: Used instead of the corpus, which only tasks outside the suite need.

        Raises:
            InputError: A task or a domain is unknown, or the domains can't be held out.
        """
        selection = TaskSelection(self.full_suite, tuple(ensure_list(names)), leave_one_out)
        if not (selection.names or leave_one_out):
            return self
        suite = selection.build_suite(lambda: label_index or self.corpus.label_index)
        return dataclasses.replace(self, suite=suite, selection=selection)

    def load(self, tasks: Iterable[Task] = ()) -> Benchmark:
        """Return the benchmark on this machine's copy of the data.

        Raises:
            InputError: One of `tasks` cannot be run on that data.
        """
        protocol, label_index = self.protocol, self.corpus.label_index
        for task in tasks:
            protocol.validate_task(label_index, task)
            if protocol.target_split == "pool" and not protocol.get_adaptation_documents(
                self.corpus, task
            ):
                raise InvalidTaskError(
                    f"The target of {task.name} has no unlabelled pool.",
                    "Use --target-split holdout.",
                )
        return self.with_protocol(digest=label_index.digest)


def _build_standard_protocol(suite: Suite, dataset: Dataset) -> Protocol:
    return Protocol(
        suite.name,
        suite.version,
        dataset.name,
        dataset.digest or "",
        source_size=suite.source_size,
        target_split=suite.target_split,
    )


def _resolve_file_tasks(suite: Suite, label_index: LabelIndex) -> tuple[Task, ...]:
    """Return the distinct tasks of `suite` on a user's data, or else the valid ordered pairs."""
    from cdsc_bench.data.tabular.names import normalize_name

    domains = label_index.domains
    if not suite.tasks:
        pairs = [
            Task.from_domains([source], [target]) for source, target in permutations(domains, 2)
        ]
        return tuple(drop_tasks_with_unseen_classes(pairs, label_index))
    tasks: dict[str, Task] = {}
    for unresolved_task in suite.tasks:
        try:
            task = unresolved_task.rename_domains(normalize_name, domains)
        except ValueError as error:
            raise InputError(f"Can't read the suite {suite.name}: {error}") from None
        if tasks.setdefault(task.name, task) != task:
            raise InputError(
                f"Two tasks of the suite {suite.name} have the name {task.name!r}. "
                'Name them under [tasks], as NAME = "source->target".'
            )
    return tuple(tasks.values())
