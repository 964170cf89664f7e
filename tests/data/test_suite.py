"""Tasks in suite files, and their validation."""

import pickle

import pytest

from cdsc_bench import InputError, InvalidTaskError, Row
from cdsc_bench.data.benchmark import Benchmark
from cdsc_bench.data.suite import Task
from cdsc_bench.registry.discovery import Registry
from cdsc_bench_plugins.datasets.demo import Demo

from support.tables import format_delimited, save_file

ROWS = [
    Row(f"{domain} {label}", label, domain)
    for domain in ("c++", "garden", "garden+home", "home")
    for label in "ab"
]


@pytest.mark.parametrize("data_line", ['dataset = "demo"', 'data = "rows.csv"'])
def test_a_task_table_lists_domains_that_contain_separators(data_line, monkeypatch):
    monkeypatch.setattr(Demo, "read", lambda self, directory: ROWS)
    save_file("rows.csv", format_delimited(ROWS))
    content = f"""{data_line}
        [tasks]
        single = {{ source = ["garden+home"], target = ["c++"] }}
        multiple = {{ source = ["home", "garden"], target = ["c++"] }}
    """
    benchmark = Benchmark.open(save_file("suite.toml", content), Registry())
    assert benchmark.load(benchmark.suite.tasks).suite.tasks == (
        Task("single", ("garden+home",), ("c++",)),
        Task("multiple", ("garden", "home"), ("c++",)),
    )


def test_a_task_table_requires_a_domain_on_each_side():
    content = 'dataset = "demo"\ntasks = [{ source = [], target = ["dvd"] }]'
    with pytest.raises(InputError, match=r"length >= 1.*source"):
        Benchmark.open(save_file("suite.toml", content), Registry())


def test_an_invalid_task_error_separates_cause_and_advice_across_processes():
    benchmark = Benchmark.open("demo", Registry(), source_size=401)
    with pytest.raises(InvalidTaskError) as exception_info:
        benchmark.load([Task.parse("books:dvd")])
    error = pickle.loads(pickle.dumps(exception_info.value))
    assert error.cause == "The source of books->dvd has only 400 documents, not 401."
    assert str(error) == f"{error.cause} Lower --source-size, or choose other tasks with --task."
