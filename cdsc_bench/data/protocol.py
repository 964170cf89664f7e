"""Select the rows of a corpus that a task trains on, adapts to and is scored on."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from cdsc_bench.contracts.documents import Documents
from cdsc_bench.data.corpus import Corpus, LabelIndex
from cdsc_bench.data.splits import assign_folds
from cdsc_bench.data.suite import PositiveInt, TargetSplit, Task
from cdsc_bench.errors import InputError, InvalidTaskError, make_unknown_name_error
from cdsc_bench.numerics import Array, np
from cdsc_bench.system.formatting import format_count

SourceDraw = Literal["distinct", "replacement"]


class Protocol(Struct, frozen=True, omit_defaults=True):
    """The evaluation conditions. Entries share a leaderboard only if their protocols are equal."""

    suite: str
    version: int
    dataset: str
    digest: str
    source_size: PositiveInt | None = None
    source_draw: SourceDraw = "distinct"
    target_size: PositiveInt | None = None
    target_split: TargetSplit = "all"
    """The texts that a method adapts to, in addition to the target's unlabelled pool.

    `all`: the scored texts (transductive). `holdout`: half of the texts, while the other half is
    scored. `pool`: none.
    """

    def is_equivalent(self, other: Protocol) -> bool:
        """Return whether `other` selects the same rows of the same data, in whichever suite."""
        return replace(other, suite=self.suite, version=self.version, dataset=self.dataset) == self

    def get_source_rows(self, label_index: LabelIndex, task: Task, seed: int) -> Array:
        """Return the indices of the labelled training rows of `task`."""
        return self.sample_rows(label_index, label_index.get_row_indices(task.source), seed)

    def sample_rows(self, label_index: LabelIndex, rows: Array, seed: int) -> Array:
        """Return a stratified sample of `source_size` of `rows`, or all of them if it is None."""
        if self.source_size is None:
            return rows
        rng = np.random.default_rng(seed)
        shuffled_rows = rng.permutation(rows)
        labels = label_index.label[shuffled_rows]
        # Each class's sort keys are evenly spaced in [0, 1), so that every prefix is stratified.
        sort_keys = np.empty(len(rows))
        for label in np.unique(labels):
            in_class = labels == label
            class_size = in_class.sum()
            sort_keys[in_class] = np.arange(class_size) / class_size
            if self.source_draw == "replacement":
                shuffled_rows[in_class] = rng.choice(shuffled_rows[in_class], class_size)
        return np.sort(shuffled_rows[np.argsort(sort_keys, kind="stable")[: self.source_size]])

    def get_whole_target_rows(self, label_index: LabelIndex, task: Task) -> Array:
        """Return the first `target_size` target rows. Their hash order is independent of labels."""
        return label_index.get_row_indices(task.target)[: self.target_size]

    def get_target_rows(self, label_index: LabelIndex, task: Task) -> Array:
        """Return the indices of the rows that `task` is scored on."""
        rows = self.get_whole_target_rows(label_index, task)
        if self.target_split == "holdout":
            rows = rows[assign_folds(label_index.text[rows], 2) == 1]
        return rows

    def get_adaptation_documents(self, corpus: Corpus, task: Task) -> Documents:
        """Return the unlabelled documents that a method may adapt to in `task`."""
        label_index = corpus.label_index
        target_ids = label_index.text[self.get_whole_target_rows(label_index, task)]
        pool_ids = [
            corpus.unlabelled[domain][: self.target_size]
            for domain in task.target
            if domain in corpus.unlabelled
        ]
        text_ids = np.concatenate([target_ids, *pool_ids])
        if self.target_split != "all":
            scored_ids = label_index.text[self.get_target_rows(label_index, task)]
            text_ids = text_ids[~np.isin(text_ids, scored_ids)]
        return corpus.get_documents_by_text_id(text_ids)

    def validate_task(self, label_index: LabelIndex, task: Task) -> None:
        """Check that `task` can be trained and scored on the corpus of `label_index`.

        Raises:
            InvalidTaskError: The source and the target overlap, or lack classes or rows.
            InputError: A domain is unknown, or `source_draw` requires a `source_size`.
        """
        for domain in task.source + task.target:
            if domain not in label_index.domains:
                raise make_unknown_name_error("domain", domain, label_index.domains)
        if shared_domains := set(task.source) & set(task.target):
            raise InvalidTaskError(
                f"The task {task.name} would be scored on its source {min(shared_domains)}."
            )
        source_classes = _get_classes(label_index, task.source)
        if len(source_classes) < 2:
            raise InvalidTaskError(
                f"The source of {task.name} has only one class, {min(source_classes)!r}.",
                "Add rows of another class, or choose other tasks with --task.",
            )
        if unseen_classes := _get_classes(label_index, task.target) - source_classes:
            raise InvalidTaskError(
                f"The target of {task.name} has the class {min(unseen_classes)!r}; "
                "its source does not.",
                "Check the label's spelling, or choose other tasks with --task.",
            )
        self._validate_source_size(
            task, len(label_index.get_row_indices(task.source)), len(source_classes)
        )
        if not len(self.get_target_rows(label_index, task)):
            raise InvalidTaskError(
                f"The target of {task.name} has only one distinct text: too few to hold out.",
                "Increase --target-size, or use --target-split all.",
            )

    def _validate_source_size(self, task: Task, row_count: int, class_count: int) -> None:
        if self.source_size is None:
            if self.source_draw == "replacement":
                raise InputError("--source-draw replacement requires --source-size.")
        elif self.source_size < class_count:
            raise InvalidTaskError(
                f"--source-size {self.source_size} is less than the {class_count} classes of "
                f"{task.name}.",
                f"Set it to at least {class_count}.",
            )
        elif self.source_size > row_count:
            raise InvalidTaskError(
                f"The source of {task.name} has only {format_count(row_count, 'document')}, "
                f"not {self.source_size:,}.",
                "Lower --source-size, or choose other tasks with --task.",
            )


def _get_classes(label_index: LabelIndex, domains: tuple[str, ...]) -> set[str]:
    labels = np.unique(label_index.label[label_index.get_row_indices(domains)])
    return {label_index.classes[label] for label in labels}
