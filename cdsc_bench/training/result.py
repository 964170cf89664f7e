"""The result types of `train`."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from cdsc_bench.analysis.report import Report

if TYPE_CHECKING:
    from cdsc_bench.execution.job import Job, JobFailure

CONFIDENCE_LEVEL = 0.9

ValidationScheme = Literal["leave-one-domain-out", "grouped folds"]


@dataclass(frozen=True)
class CandidateScore:
    """The held-out accuracy of one method, on the distinct texts that its source lacks.

    Attributes:
        name: The method's name, with its non-default parameters.
        accuracy: The mean of `fold_accuracies`.
        fold_accuracies: The accuracy on each held-out domain or fold, by its name.
    """

    name: str
    accuracy: float
    fold_accuracies: dict[str, float]


@dataclass(frozen=True)
class TrainingResult(Report):
    """The result of `train`. Accuracies are fractions. Pass it to `render` for text output.

    Attributes:
        method: The name of the saved method, with its non-default parameters.
        estimated_accuracy: Its estimated accuracy on the target.
        estimated_accuracy_interval: The bounds of a 90% interval, which covers domain shift.
        output: The directory of the saved model.
        target: The target's domain or file.
        target_size: The number of target texts that the method was adapted to.
        validation: `"leave-one-domain-out"` or `"grouped folds"`.
        candidates: The `name`, mean `accuracy` and `fold_accuracies` of each method, best first.
        jobs: The validation jobs that the workspace lacked.
        failures: The jobs that failed. Their methods are not in `candidates`.
    """

    method: str
    estimated_accuracy: float
    estimated_accuracy_interval: tuple[float, float]
    output: Path
    target: str
    target_size: int
    validation: ValidationScheme
    candidates: list[CandidateScore]
    jobs: list[Job]
    failures: list[JobFailure]
