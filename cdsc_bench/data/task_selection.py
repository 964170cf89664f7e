"""Select tasks: those of a suite, any others on its dataset, or each domain held out in turn."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import permutations
from statistics import fmean

from msgspec.structs import replace

from cdsc_bench.data.corpus import LabelIndex
from cdsc_bench.data.suite import PublishedResult, Suite, Task
from cdsc_bench.errors import InputError, logger, make_unknown_name_error
from cdsc_bench.numerics import np
from cdsc_bench.system.formatting import format_count

MAX_LISTED_TASKS = 4


@dataclass(frozen=True)
class TaskSelection:
    """The arguments `tasks` and `leave_one_out` of a call, and the suite that they apply to."""

    suite: Suite
    names: tuple[str, ...]
    leave_one_out: bool

    def build_suite(self, get_label_index: Callable[[], LabelIndex]) -> Suite:
        """Return `suite` with only the selected tasks: its own in their order, then the others.

        Args:
            get_label_index: Called only if the suite's own tasks don't suffice.

        Raises:
            InputError: A task or a domain is unknown, or the domains can't be held out.
        """
        suite = self.suite
        requested_tasks = [
            suite.find_task(name) or _parse_task(name, suite, get_label_index().domains)
            for name in self.names
        ]
        if self.leave_one_out:
            label_index = get_label_index()
            if not suite.data:
                _reject_sampled_domains(label_index)
            held_out_tasks = build_leave_one_out_tasks(label_index.domains)
            requested_tasks += drop_tasks_with_unseen_classes(held_out_tasks, label_index)
        selected_tasks = dict.fromkeys(map(suite.rename_task, requested_tasks))
        suite_tasks = [task for task in suite.tasks if task in selected_tasks]
        tasks = tuple(dict.fromkeys([*suite_tasks, *selected_tasks]))
        if tasks == suite.tasks:
            return suite
        published_results = (
            _restrict_published_result(result, tasks) for result in suite.published
        )
        return replace(suite, tasks=tasks, published=tuple(filter(None, published_results)))


def build_leave_one_out_tasks(domains: Sequence[str]) -> list[Task]:
    """Return a task for each of `domains` as the target, with all the others as its source.

    Raises:
        InputError: There are fewer than two domains.
    """
    if len(domains) < 2:
        raise InputError(f"--leave-one-out needs two domains, but there is only {domains[0]!r}.")
    return [Task.from_domains(set(domains) - {target}, [target]) for target in domains]


def drop_tasks_with_unseen_classes(tasks: list[Task], label_index: LabelIndex) -> list[Task]:
    """Omit, with a warning, each of `tasks` whose source has one class or lacks one of the target.

    If that would leave none, all are returned, so that a run reports the cause as an error.
    """
    has_class = np.zeros((len(label_index.domains), len(label_index.classes)), bool)
    has_class[label_index.domain, label_index.label] = True
    classes_by_domain = {
        domain: {label_index.classes[index] for index in np.flatnonzero(row)}
        for domain, row in zip(label_index.domains, has_class, strict=True)
    }
    valid_tasks, causes = [], []
    for task in tasks:
        source_classes = set().union(*(classes_by_domain[domain] for domain in task.source))
        target_classes = set().union(*(classes_by_domain[domain] for domain in task.target))
        if len(source_classes) < 2:
            causes.append(f"{task.name} (only {min(source_classes)!r})")
        elif unseen_classes := target_classes - source_classes:
            causes.append(f"{task.name} (no {min(unseen_classes)!r})")
        else:
            valid_tasks.append(task)
    if not (valid_tasks and causes):
        return tasks
    omission_note = (
        f" and {len(causes) - MAX_LISTED_TASKS:,} more" if causes[MAX_LISTED_TASKS:] else ""
    )
    logger.warning(
        f"Skipped {format_count(len(causes), 'task')} whose source lacks a class: "
        f"{', '.join(causes[:MAX_LISTED_TASKS])}{omission_note}."
    )
    return valid_tasks


def _parse_task(spec: str, suite: Suite, domains: Collection[str]) -> Task:
    """Parse a task that `suite` does not list."""
    if spec.endswith("-"):
        raise InputError(
            f"The task {spec!r} was truncated at '>', which the shell reads as a redirection. "
            "Write it as source:target."
        )
    task_names = [task.name for task in suite.tasks]
    try:
        task = Task.parse(spec, domains=domains, normalize=suite.normalize_domain)
    except ValueError:
        raise make_unknown_name_error("task", spec, task_names) from None
    if unknown_domains := set(task.source + task.target) - set(domains):
        corrections = _list_corrections(task, min(unknown_domains), domains)
        error = make_unknown_name_error("task", task.name, corrections or task_names)
        raise InputError(f"{error} The domains are {', '.join(domains)}.")
    return Task.from_domains(set(task.source), set(task.target))


def _list_corrections(task: Task, unknown_domain: str, domains: Collection[str]) -> list[str]:
    """Return the names of `task` with each unused domain substituted for `unknown_domain`."""

    def substitute_domain(side: Sequence[str], domain: str) -> list[str]:
        return [domain if name == unknown_domain else name for name in side]

    return [
        Task.from_domains(
            substitute_domain(task.source, domain), substitute_domain(task.target, domain)
        ).name
        for domain in set(domains).difference(task.source, task.target)
    ]


def _reject_sampled_domains(label_index: LabelIndex) -> None:
    """Reject a dataset in which holding out a domain would leave all its texts in the source."""
    text_ids = {
        domain: label_index.text[label_index.get_row_indices([domain])]
        for domain in label_index.domains
    }
    for sample, population in permutations(text_ids, 2):
        if np.isin(text_ids[sample], text_ids[population]).all():
            raise InputError(
                f"--leave-one-out would train on the held-out texts, since the domain {sample!r} "
                f"is a sample of {population!r}. Name the tasks with --task."
            )


def _restrict_published_result(
    result: PublishedResult, tasks: Sequence[Task]
) -> PublishedResult | None:
    """Return `result` with its mean over `tasks`, or None if the paper lacks one of them."""
    if any(task.name not in result.tasks for task in tasks):
        return None
    accuracies = {task.name: result.tasks[task.name] for task in tasks}
    return replace(result, accuracy=fmean(accuracies.values()), tasks=accuracies)
