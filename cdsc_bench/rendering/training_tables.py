"""Format the result of `train`."""

from __future__ import annotations

from cdsc_bench.rendering.text_table import Bold, Column, TextTable
from cdsc_bench.system.formatting import format_count, format_percent
from cdsc_bench.training.result import CONFIDENCE_LEVEL, TrainingResult


def build_tables(result: TrainingResult) -> list[TextTable]:
    """Return the comparison of the candidates, and the saved model's estimated accuracy."""
    candidates = result.candidates
    best_name, *other_names = (candidate.name for candidate in candidates)
    comparison_columns = [
        Column("Method", [Bold(best_name), *other_names], "left"),
        Column("Mean", [format_percent(candidate.accuracy) for candidate in candidates]),
        *(
            Column(fold, [format_percent(item.fold_accuracies[fold]) for item in candidates])
            for fold in candidates[0].fold_accuracies
        ),
    ]
    lower, upper = result.estimated_accuracy_interval
    estimate_columns = [
        Column("Method", [result.method], "left"),
        Column("Estimated accuracy", [f"{100 * result.estimated_accuracy:.1f}"]),
        Column(f"{CONFIDENCE_LEVEL:.0%} interval", [f"{100 * lower:.1f} to {100 * upper:.1f}"]),
    ]
    estimate_note = (
        f"Estimated without labels, from {format_count(result.target_size, 'text')}. "
        f"The model is saved in {result.output}."
    )
    return [
        TextTable(
            f"Held-out accuracy, by {result.validation}",
            comparison_columns,
            [_explain_choice(result)],
        ),
        TextTable(f"Target: {result.target}", estimate_columns, [estimate_note]),
    ]


def build_json_object(result: TrainingResult) -> dict[str, object]:
    """Return the value of `--format json`."""
    return {
        "method": result.method,
        "estimated_accuracy": result.estimated_accuracy,
        "estimated_accuracy_interval": result.estimated_accuracy_interval,
        "output": str(result.output),
        "target": result.target,
        "target_size": result.target_size,
        "validation": result.validation,
        "candidates": result.candidates,
        "failed_methods": sorted({failure.job.entry.name for failure in result.failures}),
    }


def build_records(result: TrainingResult) -> list[dict[str, object]]:
    """Return a record for each candidate. Only the first has the estimate."""
    lower, upper = result.estimated_accuracy_interval
    estimate = {
        "estimated_accuracy": result.estimated_accuracy,
        "interval_lower": lower,
        "interval_upper": upper,
    }
    return [
        {
            "method": candidate.name,
            "held_out_accuracy": candidate.accuracy,
            **(dict.fromkeys(estimate) if index else estimate),
        }
        for index, candidate in enumerate(result.candidates)
    ]


def _explain_choice(result: TrainingResult) -> str:
    best_candidate, *other_candidates = result.candidates
    if not other_candidates:
        return f"{best_candidate.name} is the only candidate with results."
    second_best = other_candidates[0]
    if best_candidate.accuracy == second_best.accuracy:
        return (
            f"{best_candidate.name} ties with {second_best.name} for the highest mean, "
            "and is listed first."
        )
    win_count = sum(
        accuracy > second_best.fold_accuracies[fold]
        for fold, accuracy in best_candidate.fold_accuracies.items()
    )
    unit = "fold" if result.validation == "grouped folds" else "held-out domain"
    margin = format_percent(best_candidate.accuracy - second_best.accuracy)
    return (
        f"{best_candidate.name} has the highest mean, {margin} points above "
        f"{second_best.name}, and scores higher on {win_count} of "
        f"{format_count(len(best_candidate.fold_accuracies), unit)}."
    )
