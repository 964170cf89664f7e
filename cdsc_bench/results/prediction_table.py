"""Match a table of predictions from outside the harness to the documents that a task scores."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple

from cdsc_bench.data.benchmark import Benchmark
from cdsc_bench.data.document_ids import compute_document_ids
from cdsc_bench.data.suite import Task
from cdsc_bench.data.tabular.names import normalize_name
from cdsc_bench.data.tabular.raw_table import RawTable
from cdsc_bench.errors import InputError
from cdsc_bench.numerics import Array, np
from cdsc_bench.results.metrics import GroundTruth
from cdsc_bench.results.validation import format_task_and_seed
from cdsc_bench.system.formatting import escape_formula, format_count

REQUIRED_COLUMNS = {"task": "task", "id": "id"}
PROBABILITY_COLUMN = re.compile(r"\s*probability_(.+)", re.IGNORECASE)
SUM_TOLERANCE = 0.02
"""How far from 1 the probabilities of a row may sum, as they do after rounding."""
EXACT_SUM_TOLERANCE = 1e-6
"""Rows within this tolerance, which covers float32, are scored without renormalization."""
MAX_SEED_COUNT = 100
EXAMPLE_COUNT = 3

Cell = tuple[Task, int | None]


class CellPredictions(NamedTuple):
    """The predictions of one task and seed, in the order of `truth`."""

    truth: GroundTruth
    predicted: Array
    probabilities: Array | None


@dataclass(frozen=True)
class PredictionTable:
    """The columns `task`, `id`, optionally `seed`, and `label` or `probability_CLASS`."""

    table: RawTable
    benchmark: Benchmark
    """Loaded on the local corpus."""

    def read_predictions(self) -> dict[Cell, CellPredictions]:
        """Return the predictions of each task and seed in the table, whatever its row order.

        Raises:
            InputError: A task, seed, ID, class or probability is invalid, or an ID is missing.
        """
        if not (self._probability_columns or self.table.has_column("label")):
            names = ", ".join(f"probability_{name}" for name in self._classes)
            raise self._make_error(f"it needs the column label, or the columns {names}.")
        indices_by_cell = self._match_ids(self._group_rows())
        label_index, protocol = self.benchmark.corpus.label_index, self.benchmark.protocol
        get_truth = cache(lambda task: GroundTruth.from_task(label_index, protocol, task))
        return {
            (task, seed): self._read_cell(task, get_truth(task), indices)
            for (task, seed), indices in indices_by_cell.items()
        }

    @property
    def _classes(self) -> tuple[str, ...]:
        return self.benchmark.corpus.label_index.classes

    def _group_rows(self) -> dict[Cell, list[int]]:
        """Return the row indices of each task and seed. Every task gets every seed."""
        tasks = self._parse_column("task", self._parse_task)
        seeds: Sequence[int | None]
        if self.table.has_column("seed"):
            seeds = self._parse_column("seed", _parse_seed)
        else:  # A sample of the source depends on a seed, and `export_data` defaults to 0.
            seeds = [0 if self.benchmark.protocol.source_size else None] * len(tasks)
        indices_by_cell = defaultdict(list)
        for index, cell in enumerate(zip(tasks, seeds, strict=True)):
            indices_by_cell[cell].append(index)
        distinct_tasks = sorted({task for task, _ in indices_by_cell}, key=lambda task: task.name)
        distinct_seeds = sorted(set(seeds), key=lambda seed: seed or 0)
        if len(distinct_seeds) > MAX_SEED_COUNT:
            raise self._make_error(
                f"the column seed has {len(distinct_seeds):,} values, but the limit is "
                f"{MAX_SEED_COUNT}."
            )
        self.benchmark.load(distinct_tasks)
        cells = [(task, seed) for seed in distinct_seeds for task in distinct_tasks]
        return {cell: indices_by_cell[cell] for cell in cells}

    def _parse_task(self, name: str) -> Task:
        (task,) = self.benchmark.select_tasks([name]).suite.tasks
        return task

    def _parse_column[T](self, column: str, parse_value: Callable[[str], T]) -> list[T]:
        """Parse each distinct value of `column` once."""
        values, parsed_values = self.table.read_column(column), {}
        for value in dict.fromkeys(values):
            try:
                parsed_values[value] = parse_value(value.strip())
            except InputError as error:
                indices = [index for index, other in enumerate(values) if other == value]
                raise self._make_error(f"in {self._describe_rows(indices)}: {error}") from None
        return [parsed_values[value] for value in values]

    def _match_ids(self, indices_by_cell: Mapping[Cell, list[int]]) -> dict[Cell, Array]:
        """Return each cell's row indices in the order of its scored documents."""
        corpus, protocol = self.benchmark.corpus, self.benchmark.protocol
        targets = {task.target: task for task, _ in indices_by_cell}
        document_ids = compute_document_ids(corpus, (name for names in targets for name in names))
        expected_ids = {
            target: dict.fromkeys(document_ids[protocol.get_target_rows(corpus.label_index, task)])
            for target, task in targets.items()
        }
        ids = [value.strip().lower() for value in self.table.read_column("id")]
        mismatches, ordered_indices = _IdMismatches(), {}
        for cell, indices in indices_by_cell.items():
            expected, actual = expected_ids[cell[0].target], [ids[index] for index in indices]
            index_by_id = dict(zip(actual, indices, strict=True))
            if len(actual) == len(expected) and index_by_id.keys() == expected.keys():
                ordered_indices[cell] = np.array([index_by_id[key] for key in expected])
            else:
                mismatches.add_cell(cell, expected, actual)
        if mismatches.counts:
            raise self._make_error(mismatches.format_message())
        return ordered_indices

    def _read_cell(self, task: Task, truth: GroundTruth, indices: Array) -> CellPredictions:
        class_ids = [self._classes.index(name) for name in truth.classes]
        if not self._probability_columns:
            labels = self._labels[indices]
            self._reject_rows(
                indices[~np.isin(labels, class_ids)],
                f"the label is not among the classes of {task.name}: {', '.join(truth.classes)}.",
            )
            return CellPredictions(truth, np.searchsorted(class_ids, labels), None)
        probabilities = self._read_probabilities(task, class_ids, indices)
        predicted = probabilities.argmax(axis=1)
        if self.table.has_column("label"):
            self._reject_rows(
                indices[self._labels[indices] != np.array(class_ids)[predicted]],
                "the label, which is the predicted class, is not the most probable one. "
                "Remove either the column label or the probabilities.",
            )
        return CellPredictions(truth, predicted, probabilities)

    def _read_probabilities(self, task: Task, class_ids: Sequence[int], indices: Array) -> Array:
        columns = self._probability_columns
        if missing_classes := [self._classes[key] for key in class_ids if key not in columns]:
            names = _format_examples([f"probability_{name}" for name in missing_classes])
            raise self._make_error(f"{task.name} also needs the columns {names}.")
        probabilities = np.column_stack([columns[class_id][indices] for class_id in class_ids])
        self._reject_rows(
            indices[~((probabilities >= 0) & (probabilities <= 1)).all(axis=1)],
            "a probability is empty, or is not a number from 0 to 1.",
        )
        sums = probabilities.sum(axis=1)
        self._reject_rows(
            indices[abs(sums - 1) > SUM_TOLERANCE],
            f"the probabilities of the classes of {task.name} do not sum to 1.",
        )
        is_inexact = abs(sums - 1) > EXACT_SUM_TOLERANCE
        probabilities[is_inexact] /= sums[is_inexact, None]
        return probabilities

    @cached_property
    def _labels(self) -> Array:
        """For each row, the index of its `label` among the corpus's classes."""
        values = self.table.read_column("label")
        class_ids = {value: self._find_class(value) for value in dict.fromkeys(values)}
        if unknown_labels := [value for value, class_id in class_ids.items() if class_id is None]:
            indices = [index for index, value in enumerate(values) if class_ids[value] is None]
            raise self._make_error(
                f"in {self._describe_rows(indices)}: {self._describe_unknown(unknown_labels)}"
            )
        return np.array([class_ids[value] for value in values])

    @cached_property
    def _probability_columns(self) -> dict[int, Array]:
        """The values of each probability column, by the index of its class. NaN if invalid."""
        matches = [PROBABILITY_COLUMN.fullmatch(str(cell)) for cell in self.table.header]
        names = {index: match[1] for index, match in enumerate(matches) if match}
        if unknown_classes := [name for name in names.values() if self._find_class(name) is None]:
            description = self._describe_unknown(unknown_classes)
            raise self._make_error(f"in the probability columns: {description}")
        columns: dict[int, Array] = {}
        for index, name in names.items():
            if (class_id := self._find_class(name)) is None or class_id in columns:
                raise self._make_error(f"the class {name!r} has two probability columns.")
            values = [_parse_probability(cells[index]) for cells in self.table.rows.values()]
            columns[class_id] = np.array(values)
        return columns

    @cached_property
    def _class_ids_by_name(self) -> dict[str, int]:
        """By each class's own name, its normalized name, and that of its escaped CSV cell."""
        class_ids = {name: class_id for class_id, name in enumerate(self._classes)}
        escaped = {normalize_name(escape_formula(name)): key for name, key in class_ids.items()}
        return escaped | {normalize_name(name): key for name, key in class_ids.items()} | class_ids

    def _find_class(self, name: str) -> int | None:
        class_ids = self._class_ids_by_name
        return class_ids.get(name, class_ids.get(normalize_name(name)))

    def _describe_unknown(self, names: Sequence[str]) -> str:
        examples = _format_examples([repr(name[:40]) for name in names])
        count = format_count(len(names), "unknown class")
        return f"{count}: {examples}. The classes are {', '.join(self._classes)}."

    def _describe_rows(self, indices: Sequence[int]) -> str:
        row_numbers = list(self.table.rows)
        examples = _format_examples([str(row_numbers[index]) for index in sorted(indices)])
        return f"{format_count(len(indices), self.table.unit)} ({examples})"

    def _reject_rows(self, indices: Array, cause: str) -> None:
        if len(indices):
            raise self._make_error(f"in {self._describe_rows(indices.tolist())}: {cause}")

    def _make_error(self, cause: str) -> InputError:
        return InputError(f"Can't score {self.table.location}: {cause}")


class _IdMismatches:
    """Counts the missing, repeated and unknown IDs of a table, and keeps examples of each."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._examples: dict[str, list[str]] = defaultdict(list)

    def add_cell(self, cell: Cell, expected: Mapping[str, None], actual: Iterable[str]) -> None:
        occurrences = Counter(actual)
        ids_by_error_type = {
            "missing": [key for key in expected if key not in occurrences],
            "repeated": [key for key, count in occurrences.items() if count > 1],
            "unknown": [key for key in occurrences if key not in expected],
        }
        location = format_task_and_seed(*cell)
        for error_type, ids in ids_by_error_type.items():
            self.counts += Counter({error_type: len(ids)})
            examples = sorted(ids)[: EXAMPLE_COUNT - len(self._examples[error_type])]
            self._examples[error_type] += [f"{key[:40]!r} in {location}" for key in examples]

    def format_message(self) -> str:
        lines = ["each task and seed needs one row for each of its test documents."]
        for error_type, count in sorted(self.counts.items()):
            examples = "; ".join(self._examples[error_type])
            lines.append(f"  {format_count(count, f'{error_type} id')}, such as {examples}")
        lines.append("`cdsc-bench data export --task TASK` marks a task's test documents.")
        return "\n".join(lines)


def _format_examples(items: Sequence[str]) -> str:
    suffix = ", ..." if len(items) > EXAMPLE_COUNT else ""
    return ", ".join(items[:EXAMPLE_COUNT]) + suffix


def _parse_seed(value: str) -> int:
    if not (match := re.fullmatch(r"([0-9]{1,10})(\.0*)?", value)):
        raise InputError(f"the seed must be an integer of at least 0, not {value[:40]!r}.")
    return int(match[1])


def _parse_probability(cell: Any) -> float:
    """Return NaN for anything but a number. A comma in a probability can only be a decimal one."""
    try:
        return float(cell.replace(",", ".") if isinstance(cell, str) else cell)
    except (TypeError, ValueError, OverflowError):
        return float("nan")
