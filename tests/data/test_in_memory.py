"""A data frame, a Hugging Face dataset or a list is read as a file with the same rows is."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import cdsc_bench
from cdsc_bench import DataFile, InputError
from cdsc_bench.data.benchmark import Benchmark
from cdsc_bench.data.tabular import limits
from cdsc_bench.data.tabular.parsed_file import parse_data
from cdsc_bench.registry.discovery import Registry

from support.helpers import get_predictions, run_in_process
from support.tables import REVIEWS, format_delimited, save_file

CLASSES = ["positive", "negative"]
ROWS = [*REVIEWS, REVIEWS[0]._replace(text="Not labelled yet", label=None)]
FRAME = pd.DataFrame(ROWS)


class FakeDataset:
    """The members of `datasets.Dataset` that are read, with a `ClassLabel` as the label."""

    def __init__(self):
        self.features = {"text": object(), "label": SimpleNamespace(names=CLASSES), "domain": None}
        self.column_names = list(self.features)

    def __iter__(self):
        for row in ROWS:
            yield row._asdict() | {"label": CLASSES.index(row.label) if row.label else -1}


TABLES = {
    "frame": FRAME,
    "nullable": FRAME.convert_dtypes(),
    "categorical": FRAME.astype({"label": "category"}),
    "domain-index": FRAME.set_index("domain"),
    "array-column": FRAME.assign(vector=list(np.ones((len(ROWS), 2))))[["vector", *FRAME]],
    "renamed": DataFile(FRAME.set_axis([0, "Stars", "Shop"], axis=1), 0, "stars", "shop"),
    "missing-label": DataFile(FRAME.fillna("?"), missing_label="?"),
    "dataset": FakeDataset(),
    "arrow": pa.Table.from_pandas(FRAME),
    "records": FRAME.to_dict("records"),
    "rows": ROWS,
    "tuples": list(map(tuple, ROWS)),
}


@pytest.fixture
def data_file():
    return DataFile(save_file("a.csv", format_delimited(ROWS)))


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_a_table_has_the_digest_of_its_file(table, data_file):
    registry = Registry()
    expected = Benchmark.open(data_file, registry).protocol.digest
    assert Benchmark.open(table, registry).protocol.digest == expected


def test_every_call_takes_a_frame(data_file):
    methods, options = ["no-adaptation", "no-adaptation:min_count=1"], {"tasks": "books:dvd"}
    expected = run_in_process(data_file, methods, workspace="other", **options)
    outcome = run_in_process(FRAME, methods, **options)
    assert get_predictions(outcome.entries) == get_predictions(expected.entries)
    leaderboard = cdsc_bench.leaderboard(FRAME[::-1], **options)
    assert len(leaderboard.entries) == 2
    assert "--data FILE" in leaderboard.entries[0].command
    assert not cdsc_bench.leaderboard(FRAME[1:]).entries
    assert cdsc_bench.compare(*methods, suite=FRAME, **options).tasks
    assert "kitchen" in cdsc_bench.render(cdsc_bench.audit(FRAME))
    study = cdsc_bench.study(
        "few-shot", FRAME, methods[1], sizes=[8], seeds=1, debug=True, mlflow=False, **options
    )
    assert study.records


def test_a_table_leaves_no_text_in_the_corpus_cache(empty_data_directory):
    Benchmark.open(FRAME, Registry())
    assert not cdsc_bench.cache_contents()


def test_predict_takes_tables_and_texts(data_file):
    texts = [REVIEWS[0].text, None, "a.csv", REVIEWS[1].text]
    target_file = save_file("new.csv", format_delimited([[text] for text in texts], ["text"]))
    expected = cdsc_bench.predict("no-adaptation", data_file, target_file)
    assert [prediction.label is None for prediction in expected] == [False, True, False, False]
    series = pd.Series(texts, dtype="string")
    for target in texts, iter(texts), series, np.array(texts), series.to_frame("text"):
        assert cdsc_bench.predict("no-adaptation", FakeDataset(), target) == expected


def test_integers_beside_floats_keep_every_digit():
    frame = pd.DataFrame({"text": [0.5, 1.5], "label": [2**60, 2**60 + 1]})
    assert [row.label for row in parse_data(DataFile(frame)).rows] == [str(2**60), str(2**60 + 1)]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (["a.csv", "b.csv"], r"has only texts.*DataFile\(\[path"),
        ({"train": FakeDataset()}, "object of type dict as a table"),
        (7, "object of type int as a table"),
        ([], "the list is empty"),
        (FRAME[:0], "the DataFrame has a header and no rows"),
        (FRAME.drop(columns="domain"), "the DataFrame has no column 'domain'; it has 'text'"),
        (FRAME.assign(label=[[1]] * len(ROWS)), "row 1: column 'label' has a value of type list"),
    ],
)
def test_an_invalid_table_is_rejected_with_its_cause(table, message):
    with pytest.raises(InputError, match=message):
        Benchmark.open(table, Registry())


def test_the_row_limit_applies(monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 3)
    for table in FRAME, FakeDataset():
        with pytest.raises(InputError, match="more than 3 rows"):
            parse_data(DataFile(table))
