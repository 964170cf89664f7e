"""Fit a method and predict the targets of a job's tasks. Nothing here computes a score."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from cdsc_bench.contracts.method import Context, Method
from cdsc_bench.data.corpus import Corpus
from cdsc_bench.data.protocol import Protocol
from cdsc_bench.data.splits import assign_folds
from cdsc_bench.data.suite import Task
from cdsc_bench.errors import InputError
from cdsc_bench.evaluation.entry_spec import EntrySpec
from cdsc_bench.evaluation.fitting import (
    fit_clone,
    fit_predict,
    make_child_context,
    predict_probabilities,
)
from cdsc_bench.evaluation.model_selection import get_chosen_name
from cdsc_bench.features.costs import get_exclusive_seconds
from cdsc_bench.numerics import Array, np

IN_DOMAIN_FOLD_COUNT = 5


@dataclass(frozen=True, eq=False)
class EvaluationResult:
    """The predictions of one fit.

    Attributes:
        probabilities: For each task, a matrix with a row per scored target document and a column
            per class of the task's source.
        source_label_count: The number of labelled documents that the fit received.
        chosen_name: The entry name of the selected setting, under a label-free rule.
        scoring_seconds: The prediction time of each task, by task name, if it was measured.
    """

    probabilities: dict[Task, Array]
    source_label_count: int
    chosen_name: str | None = None
    scoring_seconds: dict[str, float] = field(default_factory=dict)


def get_fit_key(spec: EntrySpec, task: Task) -> Hashable:
    """Return a value that is equal for the tasks on which `spec` can share a fit."""
    if spec.rule == "in-domain" or not spec.uses_source:
        return task.target
    return task if spec.uses_target else task.source


def evaluate_spec(
    spec: EntrySpec, corpus: Corpus, protocol: Protocol, tasks: Sequence[Task], context: Context
) -> EvaluationResult:
    """Evaluate `spec` on `tasks`, which must have the same `get_fit_key`.

    An oracle is not evaluated here: `cdsc_bench.evaluation.oracle` derives it from the results of
    its settings.
    """
    if spec.rule == "in-domain":
        return evaluate_in_domain(spec.settings[0], corpus, protocol, tasks, context)
    if not spec.uses_source:
        return evaluate_without_source(spec.build_method(), corpus, protocol, tasks, context)
    return evaluate_cross_domain(spec.build_method(), corpus, protocol, tasks, context)


def evaluate_cross_domain(
    method: Method, corpus: Corpus, protocol: Protocol, tasks: Sequence[Task], context: Context
) -> EvaluationResult:
    """Fit on the labelled source and the unlabelled target, and predict each task's target."""
    label_index = corpus.label_index
    source_rows = protocol.get_source_rows(label_index, tasks[0], context.seed)
    source = corpus.get_labelled_documents(source_rows)
    model = fit_clone(method, source, protocol.get_adaptation_documents(corpus, tasks[0]), context)
    probabilities, scoring_seconds = {}, {}
    for task in tasks:
        documents = corpus.get_documents(protocol.get_target_rows(label_index, task))
        start_seconds = get_exclusive_seconds()
        probabilities[task] = predict_probabilities(model, documents, len(source.classes))
        scoring_seconds[task.name] = round(get_exclusive_seconds() - start_seconds, 6)
    return EvaluationResult(probabilities, len(source), get_chosen_name(model), scoring_seconds)


def evaluate_without_source(
    method: Method, corpus: Corpus, protocol: Protocol, tasks: Sequence[Task], context: Context
) -> EvaluationResult:
    """Classify the tasks' shared target once, or once per set of classes if the sources differ."""
    label_index = corpus.label_index
    tasks_by_classes = defaultdict(list)
    for task in tasks:
        classes = np.unique(label_index.label[label_index.get_row_indices(task.source)])
        tasks_by_classes[tuple(classes)].append(task)
    probabilities: dict[Task, Array] = {}
    for group in tasks_by_classes.values():
        result = evaluate_cross_domain(method, corpus, protocol, group[:1], context)
        probabilities |= dict.fromkeys(group, result.probabilities[group[0]])
    return EvaluationResult(probabilities, source_label_count=0)


def evaluate_in_domain(
    method: Method, corpus: Corpus, protocol: Protocol, tasks: Sequence[Task], context: Context
) -> EvaluationResult:
    """Cross-validate on the target's labels: predict each fold from a fit on the other folds.

    Raises:
        InputError: The target has only one distinct text.
    """
    label_index, first_task = corpus.label_index, tasks[0]
    rows = protocol.get_whole_target_rows(label_index, first_task)
    folds = assign_folds(label_index.text[rows], IN_DOMAIN_FOLD_COUNT)
    if not folds.any():
        raise InputError(
            f"The target of {first_task.name} has only one distinct text, but in-domain "
            "cross-validation needs at least 2."
        )
    adaptation_documents = protocol.get_adaptation_documents(corpus, first_task)
    corpus_probabilities = np.zeros((len(label_index.label), len(label_index.classes)))
    label_count = 0
    for fold in np.unique(folds):
        train_rows = protocol.sample_rows(label_index, rows[folds != fold], context.seed)
        test_rows = rows[folds == fold]
        label_count = max(label_count, len(train_rows))
        train_classes = np.unique(label_index.label[train_rows])
        corpus_probabilities[np.ix_(test_rows, train_classes)] = fit_predict(
            method,
            corpus.get_labelled_documents(train_rows),
            adaptation_documents,
            corpus.get_documents(test_rows),
            make_child_context(context, f"fold-{fold}"),
        )
    scored_rows = protocol.get_target_rows(label_index, first_task)
    probabilities = {}
    for task in tasks:
        source_classes = np.unique(label_index.label[label_index.get_row_indices(task.source)])
        probabilities[task] = corpus_probabilities[np.ix_(scored_rows, source_classes)]
    return EvaluationResult(probabilities, label_count)
