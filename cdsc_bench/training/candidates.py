"""Choose the methods that `train` compares, and read their held-out results."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from cdsc_bench.contracts.documents import Documents, LabelledDocuments
from cdsc_bench.data.benchmark import Benchmark
from cdsc_bench.errors import TrainingError, logger
from cdsc_bench.evaluation.entry_spec import EntrySpec, resolve_entry_specs
from cdsc_bench.execution.runner import Runner, RunSummary
from cdsc_bench.numerics import Array, np
from cdsc_bench.registry.discovery import Registry
from cdsc_bench.registry.method_spec import MethodLike
from cdsc_bench.results.entry import Entry, TaskResult
from cdsc_bench.results.metrics import GroundTruth
from cdsc_bench.training.folds import plan_calibration
from cdsc_bench.training.result import CandidateScore


@dataclass(frozen=True, eq=False)
class HeldOutFold:
    """One method's predictions of the distinct texts of a fold that are not in its source."""

    source: LabelledDocuments
    documents: Documents
    probabilities: Array
    labels: Array


def resolve_candidates(requests: Sequence[MethodLike], registry: Registry) -> list[EntrySpec]:
    """Return a spec for each requested setting, or for the default candidates and plugin files.

    Raises:
        InputError: A request is invalid, or has a rule that needs target labels.
    """
    default_names = [
        name
        for name, registrations in sorted(registry.methods.registrations.items())
        if any(vars(cls).get("default_candidate") for cls in registrations.values())
    ]
    requests = requests or [*default_names, *registry.get_file_method_names()]
    specs = resolve_entry_specs(requests, registry.methods)
    for spec in specs:
        spec.build_method()
    return specs


def rank_candidates(summary: RunSummary) -> list[CandidateScore]:
    """Rank the entries that completed every fold. Ties keep the order of the request.

    Raises:
        TrainingError: Every candidate failed on some fold.
    """
    failed_names = {failure.job.entry.name for failure in summary.failures}
    scores = [_score_entry(entry) for entry in summary.entries if entry.name not in failed_names]
    if not scores:
        first_failures = {failure.job.entry.name: failure for failure in summary.failures[::-1]}
        reasons = [f"{failure.job}: {failure.reason}" for failure in first_failures.values()]
        raise TrainingError("\n".join(["Every candidate failed.", *reasons]))
    return sorted(scores, key=lambda score: -score.accuracy)


def read_held_out_folds(benchmark: Benchmark, entry: Entry) -> list[HeldOutFold]:
    """Return the stored predictions of `entry` for each task of `benchmark`."""
    return [_read_fold(benchmark, result) for result in _get_sorted_results(entry)]


def predict_new_texts(runner: Runner, benchmark: Benchmark, spec: EntrySpec) -> list[HeldOutFold]:
    """Adapt `spec` to one half of each held-out fold, and return its predictions of the other.

    The result is empty if `spec` ignores the target, or if no fold is large enough.
    """
    holdout_benchmark, tasks = plan_calibration(benchmark)
    if not (spec.uses_target and tasks):
        return []
    logger.info(f"Calibrating {spec.name} on texts that it is not adapted to.")
    requests = [(holdout_benchmark, [spec])]
    with runner.open_executor(requests) as executor:
        summary = runner.execute_plan(executor, runner.build_plan(executor, requests, tasks, 1))
    for failure in summary.failures:
        logger.warning(f"Calibrating without {failure.job}: {failure.reason}")
    return [
        fold for entry in summary.entries for fold in read_held_out_folds(holdout_benchmark, entry)
    ]


def _get_sorted_results(entry: Entry) -> list[TaskResult]:
    return sorted(entry.cells().values(), key=lambda result: result.task.target)


def _score_entry(entry: Entry) -> CandidateScore:
    accuracies = {
        result.task.target[0]: result.scores.clean_accuracy or 0.0
        for result in _get_sorted_results(entry)
    }
    return CandidateScore(entry.name, fmean(accuracies.values()), accuracies)


def _read_fold(benchmark: Benchmark, result: TaskResult) -> HeldOutFold:
    corpus, label_index = benchmark.corpus, benchmark.corpus.label_index
    truth = GroundTruth.from_task(label_index, benchmark.protocol, result.task)
    probabilities = result.unpack_probabilities()
    if probabilities is None:
        raise TrainingError(
            f"The stored result of {result.task.name} is from a release that kept no "
            "probabilities. Pass --force to recompute it."
        )
    first_rows = np.sort(np.unique(truth.group_ids, return_index=True)[1])
    rows = first_rows[truth.clean_weights[first_rows] > 0]
    return HeldOutFold(
        corpus.get_labelled_documents(label_index.get_row_indices(result.task.source)),
        corpus.get_documents_by_text_id(truth.text_ids[rows]),
        probabilities[rows],
        truth.labels[rows],
    )
