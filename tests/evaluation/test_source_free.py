"""A method with `uses_source = False` gets only the class names, and runs once per target."""

from dataclasses import dataclass

import numpy as np

from cdsc_bench import DataFile, Method

from support.helpers import run_in_process


@dataclass
class LastClass(Method):
    name = "last-class"
    uses_source = uses_target = uses_seed = uses_backend = False

    def fit(self, source, target, context):
        self.context, self.class_count = context, len(source.classes)
        context.log(f"fit {len(source)} {len(source.labels)} {'/'.join(source.classes)}", 0)

    def predict_proba(self, documents):
        self.context.log("predict", len(documents))
        return np.eye(self.class_count)[np.full(len(documents), -1)]


def test_each_target_is_classified_once_for_all_sources_and_seeds():
    outcome = run_in_process("demo", LastClass, seeds=3, source_size=10, in_domain=True)
    (entry,), tasks = outcome.entries, outcome.suite.tasks
    assert len(entry.fits) == len({task.target for task in tasks}) < len(tasks)
    for fit in entry.fits:
        assert [name for name, *_ in fit.log] == ["fit 0 0 negative/positive", "predict"]
    (row,) = outcome.leaderboard.entries
    assert row.complete
    assert row.source_labels == 0


def test_each_task_keeps_the_classes_of_its_source(tmp_path):
    labels = {"first": "ab", "second": "abc", "target": "abbb"}
    rows = [
        f"{domain} {index},{label},{domain}"
        for domain in labels
        for index, label in enumerate(labels[domain])
    ]
    (tmp_path / "rows.csv").write_text("\n".join(["text,label,domain", *rows]))
    tasks = ["first:target", "second:target"]
    (entry,) = run_in_process(DataFile("rows.csv"), LastClass, tasks=tasks).entries
    assert [result.scores.accuracy for result in entry.cells().values()] == [0.75, 0]
