"""The shipped suites, and the parsers of the corpora beyond Amazon's and the newsgroups."""

import json
import pickle
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from cdsc_bench import InputError, fetch_dataset, import_dataset
from cdsc_bench.analysis.commands import format_benchmark_arguments
from cdsc_bench.data.benchmark import Benchmark, get_protocol_options
from cdsc_bench.registry.discovery import Registry
from cdsc_bench_plugins.datasets.crisislex import CrisisLex
from cdsc_bench_plugins.datasets.pheme import Pheme
from cdsc_bench_plugins.datasets.reviews6 import Reviews6
from cdsc_bench_plugins.datasets.webis_cls import WebisCls

from support.helpers import require_datasets


@pytest.fixture
def write_first_file(monkeypatch):
    """Reduce a dataset's layout to its first file, and write that file."""

    def write_file(dataset_class, content):
        monkeypatch.setattr(dataset_class, "layout", dataset_class.layout[:1])
        path = Path("copy", dataset_class.layout[0])
        path.parent.mkdir(parents=True)
        path.write_bytes(content)
        return Path("copy")

    return write_file


def test_pheme_reads_a_pickle_of_texts_and_labels(write_first_file):
    directory = write_first_file(Pheme, pickle.dumps([["Q &amp; A", "Confirmed"], [1, 0]]))
    assert list(Pheme().read(directory)) == [
        ("Q & A", "rumour", "charliehebdo"),
        ("Confirmed", "non-rumour", "charliehebdo"),
    ]


class DirectoryCreator:
    def __reduce__(self):
        return Path.mkdir, (Path("created"),)


@pytest.mark.parametrize("value", [DirectoryCreator(), Counter(), len])
def test_pheme_rejects_a_pickle_with_any_global(value, write_first_file, empty_data_directory):
    directory = write_first_file(Pheme, pickle.dumps([[value], [1]]))
    with pytest.raises(InputError, match="may contain only lists, text and numbers"):
        import_dataset("pheme", directory)
    assert not Path("created").exists()


def test_crisislex_keeps_only_tweets_with_an_information_type(write_first_file):
    directory = write_first_file(
        CrisisLex,
        b"Tweet ID, Tweet Text, Information Source, Information Type, Informativeness\n"
        b'"1","Leave now, ""all""",Media,Caution and advice,Related and informative\n'
        b'"2","Lunch",Not labeled,Not labeled,Not related\n'
        b'"3","Hm",Outsiders,Not applicable,Related - but not informative\n',
    )
    assert list(CrisisLex().read(directory)) == [
        ('Leave now, "all"', "caution and advice", "2012-colorado-wildfires")
    ]


def test_webis_cls_labels_multiline_reviews_by_their_rating(write_first_file):
    directory = write_first_file(WebisCls, ',text,rating\n0,"Öde,\nlang",2\n1,Gut,4\n'.encode())
    assert list(WebisCls().read(directory)) == [
        ("Öde,\nlang", "negative", "de-books"),
        ("Gut", "positive", "de-books"),
    ]


@pytest.mark.parametrize("prefix", ["", "paper_data/", "data/paper_data/"])
def test_reviews6_imports_the_test_split_and_the_pool_from_a_zip(
    prefix, monkeypatch, empty_data_directory
):
    monkeypatch.setattr(Reviews6, "size", 2)
    monkeypatch.setattr(Reviews6, "digest", None)
    columns = {
        "domain": ["airline"] * 5,
        "split": ["train", "validation", "test", "test", "unlabeled"],
        "text": ["Late", "Roomy", "Late", "Roomy", "We flew"],
        "label": ["negative", "positive", "negative", "positive", None],
    }
    with zipfile.ZipFile("paper_data.zip", "w") as archive:
        archive.writestr(f"{prefix}reviews.json", json.dumps(columns))
        archive.writestr(f"{prefix}mantis.json", "{}")
    corpus = import_dataset("reviews6", "paper_data.zip")
    reviews = corpus.get_labelled_documents(np.arange(2))
    labels = [reviews.classes[label] for label in reviews.labels]
    assert dict(zip(reviews.texts, labels, strict=True)) == {
        "Late": "negative",
        "Roomy": "positive",
    }
    assert list(corpus.get_documents_by_text_id(corpus.unlabelled["airline"]).texts) == ["We flew"]
    assert [path.name for path in empty_data_directory.glob("corpora/*/*")] == ["reviews.json"]


@pytest.mark.parametrize(
    ("suite", "task_count"),
    [
        pytest.param(suite, task_count, marks=require_datasets(dataset))
        for suite, dataset, task_count in [
            ("reviews30", "reviews6", 30),
            ("pheme5", "pheme", 5),
            ("crisis19", "crisislex", 19),
            ("crisis-dev7", "crisislex", 7),
            ("cls18", "webis-cls", 18),
        ]
    ],
)
def test_every_task_is_valid_on_the_standard_copy(suite, task_count):
    benchmark = Benchmark.open(suite, Registry())
    assert len(set(benchmark.suite.tasks)) == task_count
    assert benchmark.load(benchmark.suite.tasks).is_standard


@require_datasets("pheme")
def test_pheme_has_the_published_number_of_rumours():
    label_index = fetch_dataset("pheme").label_index
    is_rumour = label_index.label == label_index.classes.index("rumour")
    assert np.bincount(label_index.domain[is_rumour]).tolist() == [458, 284, 238, 470, 522]


def test_crisis_dev7_uses_no_target_of_crisis19():
    tuning, evaluation = (
        Benchmark.open(name, Registry()).suite.tasks for name in ("crisis-dev7", "crisis19")
    )
    tuning_domains = {domain for task in tuning for domain in task.source + task.target}
    assert {task.source for task in evaluation} == {tuple(sorted(tuning_domains))}
    assert tuning_domains.isdisjoint(task.target[0] for task in evaluation)


@pytest.mark.parametrize(
    ("target_split", "arguments"), [(None, []), ("all", ["--target-split", "all"])]
)
def test_an_override_of_a_suites_target_split_round_trips(target_split, arguments):
    benchmark = Benchmark.open("reviews30", Registry(), target_split=target_split)
    assert benchmark.protocol.target_split == (target_split or "pool")
    assert benchmark.is_standard == (target_split is None)
    assert format_benchmark_arguments(benchmark) == ["--suite", "reviews30", *arguments]
    reopened_benchmark = Benchmark.open(
        "reviews30", Registry(), **get_protocol_options(benchmark.protocol)
    )
    assert reopened_benchmark.protocol == benchmark.protocol
