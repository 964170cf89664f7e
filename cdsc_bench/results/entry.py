"""An entry: one configured method under one protocol, with its predictions and scores."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import datetime
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from cdsc_bench.contracts.method import Pretrained
from cdsc_bench.contracts.metric import Metric
from cdsc_bench.data.protocol import Protocol
from cdsc_bench.data.suite import Task
from cdsc_bench.features.costs import FeatureCost
from cdsc_bench.identity.checksums import InputFile, find_file_conflict
from cdsc_bench.identity.libraries import find_version_conflict
from cdsc_bench.numerics import Array, np
from cdsc_bench.results.metrics import (
    EXACT_MATCH_VERSION,
    METRIC_TOLERANCE,
    GroundTruth,
    Scores,
    compute_metric,
    is_same_value,
)
from cdsc_bench.results.probabilities import PackedProbabilities
from cdsc_bench.system.hashing import compute_digest


class BitPackedArray(Struct, frozen=True):
    """`count` non-negative integers of `width` bits each, most significant bit first."""

    count: int
    width: int
    bits: bytes

    @classmethod
    def from_array(cls, numbers: Array) -> BitPackedArray:
        """Pack a vector of non-negative integers at the smallest sufficient width."""
        width = max(int(numbers.max(initial=0)).bit_length(), 1)
        bits = numbers[:, None] >> np.arange(width)[::-1] & 1
        return cls(len(numbers), width, np.packbits(bits).tobytes())

    def __post_init__(self) -> None:
        if not (0 < self.width < 32 and len(self.bits) == (self.count * self.width + 7) // 8):
            raise ValueError(
                f"bits has {len(self.bits)} bytes, which does not match "
                f"count={self.count} and width={self.width}"
            )

    def unpack(self) -> Array:
        """Return the integers as a vector."""
        bits = np.unpackbits(np.frombuffer(self.bits, np.uint8), count=self.count * self.width)
        numbers: Array = bits.reshape(-1, self.width) @ (1 << np.arange(self.width)[::-1])
        return numbers


class Configuration(Struct, frozen=True, omit_defaults=True):
    """A method with all the settings that determine its results, apart from data and seed."""

    name: str
    method: str
    parameters: dict[str, Any]
    code: str
    backend: str
    precision: str
    uses_target: bool | None
    """None if an external entry does not declare it."""
    pretrained: Pretrained | None = None
    baseline: str | None = None
    unranked: str | None = None
    """The rule by which the entry used target labels, if it did: "oracle" or "in-domain"."""
    oracle_score: str | None = None
    """The metric by which an oracle selected its settings."""
    attributes: str | None = None
    """A digest of the instance's attributes that are not parameters, if it has any."""
    baseline_code: str | None = None
    """The baseline's `code` when the entry was started."""
    variant: int = 0
    """Distinguishes entries that differ only in libraries or input files, or by `--force`."""
    external: bool = False
    """Whether the predictions were made outside the harness. `code` is then a digest of them."""


class TaskResult(Struct, frozen=True, omit_defaults=True):
    """The predictions of one fit on one task, and their scores."""

    task: Task
    scores: Scores
    predictions: BitPackedArray
    chosen: str | None = None
    """The name of the setting that made the predictions, if the entry chooses among several."""
    scoring_version: int = EXACT_MATCH_VERSION
    """The definition under which `scores` were computed."""
    metrics: dict[str, float | None] = {}
    """The exact values of the stored metrics of the probabilities. Empty if there were none."""
    probabilities: PackedProbabilities | None = None
    """None in format 1, for labels alone, and for the later seeds of a submitted entry."""

    @classmethod
    def from_predictions(
        cls, task: Task, truth: GroundTruth, predicted: Array, chosen: str | None = None
    ) -> TaskResult:
        """Score the `predicted` class indices of `task` against `truth`."""
        scores = truth.compute_scores(predicted)
        return cls(
            task, scores, BitPackedArray.from_array(predicted), chosen, truth.scoring_version
        )

    @classmethod
    def from_probabilities(
        cls,
        task: Task,
        truth: GroundTruth,
        probabilities: Array,
        metrics: Sequence[Metric],
        chosen: str | None = None,
    ) -> TaskResult:
        """Score the class probabilities of `task` against `truth`, and then quantize them.

        Args:
            task: The task.
            truth: Its labels.
            probabilities: A row per document and a column per class, in the order of `truth`.
            metrics: The metrics to store. Quantization keeps each within `METRIC_TOLERANCE`.
            chosen: The name of the setting that made the predictions.

        Returns:
            The result. The predicted class is the first of the most probable ones.
        """
        predicted = probabilities.argmax(axis=1)
        exact_predictions = truth.build_predictions(predicted, probabilities)
        values = {metric.name: compute_metric(metric, exact_predictions) for metric in metrics}

        def is_accurate(quantized_probabilities: Array) -> bool:
            predictions = truth.build_predictions(predicted, quantized_probabilities)
            # The margin allows for another platform's rounding when the entry is verified.
            tolerance = 0.8 * METRIC_TOLERANCE
            return all(
                is_same_value(values[metric.name], compute_metric(metric, predictions), tolerance)
                for metric in metrics
            )

        return replace(
            cls.from_predictions(task, truth, predicted, chosen),
            metrics=values,
            probabilities=PackedProbabilities.from_array(probabilities, predicted, is_accurate),
        )

    def unpack_probabilities(self) -> Array | None:
        """Return a row per document and a column per class, or None if none are stored.

        Raises:
            CorruptFileError: The stored probabilities can't be decoded.
        """
        if self.probabilities is None:
            return None
        return self.probabilities.unpack(self.predictions.unpack())


class FitRecord(Struct, frozen=True):
    """The results, resource usage and provenance of a finished job."""

    seed: int | None
    """None if the fit is the same for every seed."""
    source_labels: int
    results: tuple[TaskResult, ...]
    seconds: float | None
    """None in an external entry, as are `peak_memory_mb` and `device`."""
    peak_memory_mb: float | None
    device: str | None
    versions: dict[str, str]
    finished: datetime
    log: tuple[tuple[str, float, int], ...] = ()
    scoring_seconds: dict[str, float] = {}
    """The part of `seconds` that was spent predicting each task's target."""
    features: tuple[FeatureCost, ...] | None = None
    """The cached features that the fit used, whose cost is not in `seconds`.

    None if that was not recorded: `seconds` then includes only those that the fit itself built.
    """
    cores: int | None = None
    """How many cores the fit was allowed to use, if recorded."""
    input_files: tuple[InputFile, ...] = ()

    @property
    def training_seconds(self) -> float:
        """The part of `seconds` that was not spent predicting."""
        return (self.seconds or 0) - sum(self.scoring_seconds.values())


class Entry(Struct, frozen=True):
    """The stored results of one configured method under one protocol.

    Attributes:
        protocol: The suite, the data and the sampling conditions.
        configuration: The method and its settings.
        fits: One record per finished job.
    """

    protocol: Protocol
    configuration: Configuration
    fits: tuple[FitRecord, ...] = ()

    @property
    def name(self) -> str:
        """The method's name with its non-default parameters, such as `mla:clusters=3`."""
        return self.configuration.name

    @property
    def id(self) -> str:
        """A digest of the protocol and configuration. Entries with equal ids can be merged."""
        return compute_digest(self.protocol, self.configuration)

    def cells(self) -> dict[tuple[Task, int | None], TaskResult]:
        """Return the results by `(task, seed)`. The seed is None if the fit ignores it."""
        return {(result.task, fit.seed): result for fit in self.fits for result in fit.results}

    def get_input_files(self) -> set[InputFile]:
        """Return the files that any fit read."""
        return {file for fit in self.fits for file in fit.input_files}

    def agrees_with(self, other: Entry) -> bool:
        """Return whether `other` has equal predictions for every task and seed in common.

        Args:
            other: The entry to compare with.
        """
        left, right = self.cells(), other.cells()
        return all(
            left[cell].predictions == right[cell].predictions for cell in left.keys() & right
        )

    def is_superseded_by(self, later: Entry) -> bool:
        """Return whether a `later` entry of the same name and protocol replaces this one.

        Args:
            later: The more recent entry.
        """
        cells, later_cells = self.cells().keys(), later.cells().keys()
        if self.configuration.external and later.configuration.external:
            return not {task for task, _ in cells}.isdisjoint(task for task, _ in later_cells)
        return self.configuration.external == later.configuration.external and cells <= later_cells

    def has_input_conflict(self, other: Entry) -> bool:
        """Return whether `other` ran with a different version of a library or a file.

        Args:
            other: The entry to compare with.
        """
        if not (self.fits and other.fits):
            return False
        return bool(
            find_version_conflict(self.fits[0].versions, other.fits[0].versions)
            or find_file_conflict(self.get_input_files(), other.get_input_files())
        )

    def merge_fits(self, fits: Iterable[FitRecord]) -> Entry:
        """Return a copy with the results of `fits` added. Existing results take precedence.

        Args:
            fits: Further fits of this entry.
        """
        seen_cells, merged_fits = set(self.cells()), list(self.fits)
        for fit in fits:
            new_results = tuple(
                result for result in fit.results if (result.task, fit.seed) not in seen_cells
            )
            if new_results:
                seen_cells.update((result.task, fit.seed) for result in new_results)
                merged_fits.append(replace(fit, results=new_results))
        return replace(self, fits=tuple(merged_fits))

    def filter_results(
        self, tasks: Iterable[Task], seeds: Collection[int | None] | None = None
    ) -> Entry:
        """Restrict the entry to some tasks and seeds.

        Args:
            tasks: The tasks to keep.
            seeds: The seeds to keep, or None for all. A fit that ignores the seed is always kept.

        Returns:
            A copy with only those results.
        """
        task_set = set(tasks)
        fits = (
            replace(fit, results=tuple(result for result in fit.results if result.task in task_set))
            for fit in self.fits
            if seeds is None or fit.seed is None or fit.seed in seeds
        )
        return replace(self, fits=tuple(fit for fit in fits if fit.results))

    def get_shared_seeds(self) -> set[int | None]:
        """Return the seeds for which every task of the entry has a result."""
        seeds_by_task: dict[Task, set[int | None]] = defaultdict(set)
        for task, seed in self.cells():
            seeds_by_task[task].add(seed)
        return set.intersection(*seeds_by_task.values()) if seeds_by_task else set()


def find_prediction_error(
    entry: Entry, tasks: Iterable[Task], get_ground_truth: Callable[[Task], GroundTruth]
) -> str | None:
    """Check the number and the range of an entry's predictions.

    Args:
        entry: The entry to check.
        tasks: The tasks to check. Results of other tasks are ignored.
        get_ground_truth: Returns the ground truth of a task.

    Returns:
        A description of the first mismatch, or None if there is none.
    """
    truths = {task: get_ground_truth(task) for task in tasks}
    for fit in entry.fits:
        for result in fit.results:
            if (truth := truths.get(result.task)) is None:
                continue
            packed_predictions, document_count = result.predictions, len(truth.labels)
            if packed_predictions.count != document_count:
                return (
                    f"{result.task.name} has {packed_predictions.count} predictions, "
                    f"not {document_count}"
                )
            class_count = len(truth.classes)
            if result.probabilities and result.probabilities.class_count != class_count:
                return (
                    f"{result.task.name} has probabilities of "
                    f"{result.probabilities.class_count} classes, not {class_count}"
                )
            if 1 << packed_predictions.width <= class_count:
                continue
            if (max_index := packed_predictions.unpack().max(initial=0)) >= class_count:
                return (
                    f"{result.task.name} predicts class index {max_index}, "
                    f"but has {class_count} classes"
                )
    return None
