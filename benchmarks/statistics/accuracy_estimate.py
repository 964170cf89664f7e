"""Measure the error of `train`'s accuracy estimate, and the coverage of its interval.

    python benchmarks/statistics/accuracy_estimate.py [--size N] [CORPUS ...]

Each target is one call of `train` with its default candidates. The saved model then labels the
target, whose true labels give the accuracy. A domain is truncated to its first `--size` distinct
texts, whose order is independent of their labels. The tuning corpora run only if they are named.
"""

import argparse
import logging
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from statistics import fmean
from unittest import mock

import cdsc_bench
from cdsc_bench import Row
from cdsc_bench.data.suite import Task, load_suite
from cdsc_bench.data.task_selection import build_leave_one_out_tasks
from cdsc_bench.registry.discovery import Registry

BASELINE = "no-adaptation"
SOURCE_COUNT = 3
PRODUCTS = ("books", "dvd", "music")


@dataclass(frozen=True)
class Measurement:
    """The outcome on one target, in percent."""

    accuracy: float
    estimate: float
    interval: tuple[float, float]
    held_out_accuracy: float
    baseline_accuracy: float


@cache
def fetch_corpus(dataset: str):
    return cdsc_bench.fetch_dataset(dataset)


def hold_out_each_domain(dataset: str) -> list[Task]:
    """Return a task for each domain, whose sources are the next ones in cyclic order."""
    domains = fetch_corpus(dataset).label_index.domains
    return [
        Task.from_domains((domains * 2)[index + 1 : index + 1 + SOURCE_COUNT], [target])
        for index, target in enumerate(domains)
    ]


def get_suite_tasks(suite: str, dataset: str) -> Sequence[Task]:
    return load_suite(suite, Registry().suites).tasks


def hold_out_within_languages(dataset: str) -> Iterator[Task]:
    for language in ("en", "de", "fr", "jp"):
        yield from build_leave_one_out_tasks([f"{language}-{name}" for name in PRODUCTS])


def hold_out_languages(dataset: str) -> Iterator[Task]:
    for language in ("de", "fr", "jp"):
        yield Task.from_domains([f"en-{name}" for name in PRODUCTS], [f"{language}-books"])


def hold_out_shifted_copies(dataset: str) -> Iterator[Task]:
    for task in hold_out_each_domain(dataset.removesuffix("-shift")):
        for percent in (15, 85):
            yield Task.from_domains(task.source, [f"{task.target[0]}-{percent}"])


CORPORA: dict[str, tuple[str, Callable]] = {
    "amazon4": ("amazon4", hold_out_each_domain),
    "amazon5": ("amazon5", hold_out_each_domain),
    "reviews6": ("reviews6", hold_out_each_domain),
    "webis-cls": ("webis-cls", hold_out_within_languages),
    "webis-cls-across-languages": ("webis-cls", hold_out_languages),
    "pheme": ("pheme", hold_out_each_domain),
    "crisislex": ("crisislex", partial(get_suite_tasks, "crisis19")),
    "newsgroups": ("newsgroups", partial(get_suite_tasks, "newsgroups6")),
}
TUNING_CORPORA: dict[str, tuple[str, Callable]] = {
    "amazon-dev": ("amazon-dev", hold_out_each_domain),
    "amazon-dev-shift": ("amazon-dev-shift", hold_out_shifted_copies),
    "crisislex-2012": ("crisislex", partial(get_suite_tasks, "crisis-dev7")),
}


def read_rows(dataset: str, domains: Sequence[str], size: int) -> list[Row]:
    """Return the first `size` distinct texts of each domain.

    Domains with a single class, as newsgroups are, form one domain that they share equally.
    """
    corpus, rows = fetch_corpus(dataset), []
    for domain in domains:
        documents = corpus.get_labelled_documents(corpus.label_index.get_row_indices([domain]))
        name, count = (
            (domain, size) if len(documents.classes) > 1 else ("all", size // len(domains))
        )
        labels_by_text = dict(zip(documents.texts, documents.labels, strict=True))
        texts = [text for text in labels_by_text if text][:count]
        rows += [Row(text, documents.classes[labels_by_text[text]], name) for text in texts]
    return rows


# The calibration run changes neither a label nor the estimate, and takes a third of the time.
@mock.patch("cdsc_bench.api.train.predict_new_texts", mock.Mock(return_value=[]))
def measure_task(dataset: str, task: Task, size: int, directory: Path) -> Measurement:
    source, target = read_rows(dataset, task.source, size), read_rows(dataset, task.target, size)
    texts = [row.text for row in target]
    result = cdsc_bench.train(
        source, directory / "model", target=texts, workspace=directory, debug=True, mlflow=False
    )
    predictions = cdsc_bench.load_model(result.output).predict(texts)

    def score_predictions(predictions: Sequence) -> float:
        pairs = zip(predictions, target, strict=True)
        return 100 * fmean(prediction.label == row.label for prediction, row in pairs)

    lower, upper = result.estimated_accuracy_interval
    measurement = Measurement(
        accuracy=score_predictions(predictions),
        estimate=100 * result.estimated_accuracy,
        interval=(100 * lower, 100 * upper),
        held_out_accuracy=100 * result.candidates[0].accuracy,
        baseline_accuracy=score_predictions(cdsc_bench.predict(BASELINE, source, texts)),
    )
    print(
        f"{'+'.join(task.target)}: {result.method} {measurement.accuracy:.1f}, estimated "
        f"{measurement.estimate:.1f} ({100 * lower:.1f} to {100 * upper:.1f}), held out "
        f"{measurement.held_out_accuracy:.1f}, {BASELINE} {measurement.baseline_accuracy:.1f}",
        flush=True,
    )
    return measurement


def format_summary(name: str, items: Sequence[Measurement]) -> str:
    covered_count = sum(item.interval[0] <= item.accuracy <= item.interval[1] for item in items)
    cells = [
        name,
        f"{fmean(item.accuracy for item in items):.1f}",
        f"{fmean(item.accuracy - item.baseline_accuracy for item in items):+.1f}",
        f"{fmean(abs(item.estimate - item.accuracy) for item in items):.1f}",
        f"{fmean(abs(item.held_out_accuracy - item.accuracy) for item in items):.1f}",
        f"{covered_count} of {len(items)}",
        f"{fmean(item.interval[1] - item.interval[0] for item in items):.1f}",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    all_corpora = CORPORA | TUNING_CORPORA
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpora", nargs="*", choices=all_corpora)
    parser.add_argument("--size", type=int, default=2000, help="texts per domain")
    arguments = parser.parse_args()
    logging.getLogger("cdsc_bench").setLevel(logging.ERROR)
    measurements = {}
    for name in arguments.corpora or CORPORA:
        dataset, list_tasks = all_corpora[name]
        with tempfile.TemporaryDirectory() as directory:
            measurements[name] = [
                measure_task(dataset, task, arguments.size, Path(directory))
                for task in list_tasks(dataset)
            ]
        print(format_summary(name, measurements[name]), f"{time.process_time():.0f} CPU s\n")
    measurements["All"] = [item for items in measurements.values() for item in items]
    print(
        "| Corpus | Accuracy | Gain | Error of the estimate | Error of the held-out mean "
        "| Intervals that cover | Interval width |"
    )
    print("|---|" + "--:|" * 6)
    for name, items in measurements.items():
        print(format_summary(name, items))


if __name__ == "__main__":
    main()
