"""A data file parses to the same rows in every format, or raises an error that names the cause."""

import bz2
import gzip
import json
import lzma
import os
import re
import zipfile
from itertools import permutations
from pathlib import Path

import pandas as pd
import pyarrow.parquet
import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import cdsc_bench
from cdsc_bench import DataFile, InputError, Row
from cdsc_bench.cli import main
from cdsc_bench.data.benchmark import Benchmark
from cdsc_bench.data.tabular import limits, parsed_file
from cdsc_bench.data.tabular.parsed_file import load_file_corpus, parse_data
from cdsc_bench.registry.discovery import Registry
from cdsc_bench_plugins.datasets.demo import Demo

from support.helpers import get_predictions, run_in_process
from support.tables import REVIEWS, format_delimited, save_file

ROWS = [
    Row('Très "bien", café; thé\nand more', "positive", "books"),
    Row("NA", "negative", "books"),
    Row("null", "positive", "dvd"),
    Row("007", "negative", "dvd"),
]
CLEAN_CSV = format_delimited(ROWS)
FRAME = pd.DataFrame(ROWS)
HEADER = "text,label,domain\n"


def read_rows(name, content=None, **options):
    data_file = DataFile(name if content is None else save_file(name, content), **options)
    return parse_data(data_file, require_domain=True).rows


CSV_VARIANTS = {
    "semicolons": format_delimited(ROWS, delimiter=";"),
    "tabs": format_delimited(ROWS, delimiter="\t"),
    "bom-and-quoted-header": "\ufeff" + format_delimited(ROWS, quoting=1),
    "old-mac": CLEAN_CSV.replace("\r\n", "\r"),
    "header-case": format_delimited(ROWS, [" Text", "LABEL ", "Domain\xa0"]),
    "spaces-after-commas": "domain, label, text\n"
    + "".join(
        f'{domain}, {label}, "{text.replace(chr(34), chr(34) * 2)}"\n'
        for text, label, domain in ROWS
    ),
    "spellings": CLEAN_CSV.replace("positive,dvd", "Positive ,DVD").replace("é", "e\u0301"),
    "empty-rows": CLEAN_CSV.replace("\r\n", "\r\n\r\n,,\r\n"),
    "title": "Reviews, by text, label, date, and shop\n\n" + format_delimited(ROWS, delimiter=";"),
    "extra-columns": format_delimited([(1, *row, "") for row in ROWS], ["", *Row._fields, "note"]),
    "trailing-commas": format_delimited([(*row, "") for row in ROWS]),
    "two-files-joined": format_delimited(ROWS[:2]) + format_delimited(ROWS[2:]),
}


@pytest.mark.parametrize("content", CSV_VARIANTS.values(), ids=CSV_VARIANTS)
def test_common_csv_variants_parse_to_the_same_rows(content):
    assert read_rows("a.csv", content) == ROWS


@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl", "parquet", "xlsx"])
def test_every_format_and_compression_parses_to_the_same_rows(suffix):
    file = Path(f"a.{suffix}")
    {
        "csv": lambda: FRAME.to_csv(file),
        "tsv": lambda: FRAME.to_csv(file, sep="\t"),
        "jsonl": lambda: FRAME.to_json(file, orient="records", lines=True),
        "parquet": lambda: FRAME.set_index("domain").to_parquet(file),
        "xlsx": lambda: FRAME.to_excel(file, startrow=2, startcol=1),
    }[suffix]()
    assert read_rows(file) == ROWS
    for compression, library in {"GZ": gzip, "bz2": bz2, "xz": lzma}.items():
        assert read_rows(f"{file}.{compression}", library.compress(file.read_bytes())) == ROWS
    with zipfile.ZipFile(f"{file}.zip", "w") as archive:
        archive.write(file)
        archive.writestr(f"__MACOSX/._{file}", "")
    assert read_rows(f"{file}.zip") == ROWS


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.text('a ,;|"\r\n\u2028\x00=', max_size=12), min_size=4, max_size=4),
    st.sampled_from(",;\t|"),
    st.permutations(range(3)),
)
def test_any_text_round_trips_with_any_delimiter_and_column_order(texts, delimiter, order):
    rows = [row._replace(text=f"{text}x{text}") for text, row in zip(texts, ROWS, strict=True)]
    header, *body = ([row[column] for column in order] for row in [Row._fields, *rows])
    assert read_rows("a.csv", format_delimited(body, header, delimiter=delimiter)) == rows


@pytest.mark.parametrize("order", list(permutations(range(3))))
@pytest.mark.parametrize("middle_rows", [[], [("bad", "negative", "dvd")]])
def test_rows_merged_by_stray_quotes_are_rejected_in_any_column_order(order, middle_rows):
    stray_quote_rows = [
        ('"Great kettle', "positive", "dvd"),
        *middle_rows,
        ('a pan of 12"', "negative", "books"),
    ]
    rows = [Row._fields, *ROWS[1:], *stray_quote_rows]
    content = "\n".join(",".join(row[column] for column in order) for row in rows)
    with pytest.raises(InputError, match="line 5: a double quote appears to merge"):
        read_rows("a.csv", content)
    assert read_rows("a.csv", quotes=False) == rows[1:]
    assert len(read_rows("a.csv", quotes=True)) == 4


def test_numeric_labels_are_normalized_across_json_types():
    labels = [1, 1.0, "+1", -1, "\u22121", 2.5, None]
    records = (
        {"text": 5, "label": label, "Domain": index % 2} for index, label in enumerate(labels)
    )
    rows = read_rows("a.jsonl", "\n".join(map(json.dumps, records)))
    assert [row.label for row in rows] == ["1", "1", "1", "-1", "-1", "2.5", None]


def test_skipped_and_incomplete_rows_are_logged(caplog):
    rows = read_rows("a.csv", f"Export\n{CLEAN_CSV}{HEADER},negative,dvd\nnew,,dvd\nnewer,,dvd")
    assert rows[4:] == [("", "negative", "dvd"), ("new", None, "dvd"), ("newer", None, "dvd")]
    for name in "a.csv", save_file("copy.csv", Path("a.csv").read_bytes()):  # The second is cached.
        load_file_corpus(DataFile(name))
        for warning in "1: skipped", "8: skipped", "9: no text", "10 and 1 more: no label":
            assert f"{name}, line {warning}" in caplog.text


def test_a_file_is_parsed_again_only_if_its_bytes_or_options_change(
    empty_data_directory, monkeypatch
):
    file = Path(save_file("a.csv", CLEAN_CSV))
    first_corpus, original_stat = load_file_corpus(DataFile(file)), file.stat()
    with monkeypatch.context() as patch:
        patch.delattr(parsed_file, "_parse_input")
        assert (
            load_file_corpus(DataFile(file)).label_index.digest == first_corpus.label_index.digest
        )
    swapped_columns_file = DataFile(file, label_column="domain", domain_column="label")
    assert load_file_corpus(swapped_columns_file).label_index.classes == ("books", "dvd")
    save_file("a.csv", CLEAN_CSV.replace("007", "008"))
    os.utime(file, ns=(original_stat.st_atime_ns, original_stat.st_mtime_ns))
    assert "008" in load_file_corpus(DataFile(file)).text_index.texts


def test_control_characters_are_removed_from_names():
    rows = read_rows("a.csv", CLEAN_CSV.replace("dvd", "\x1b[2J[red]dvd\x07"))
    assert rows[-1].domain == "[2j[red]dvd"


def test_an_ambiguous_file_is_rejected_unless_an_option_resolves_it():
    with pd.ExcelWriter("a.xlsx") as workbook:
        for name in ("May", "June"):
            FRAME.to_excel(workbook, sheet_name=name)
    tsv = 'text\tlabel\tdomain\n"so\ta\tx\ngood"\tb\tx\nfine\ta\ty\n'
    for name, content, option, row_count in [
        ("a.csv", CLEAN_CSV.encode("cp1252"), {"encoding": "cp1252"}, 4),
        ("a.txt", CLEAN_CSV.encode("utf-16"), {"encoding": "utf-16"}, 4),
        ("a.csv", CLEAN_CSV.replace("label", "Stars"), {"label_column": "stars"}, 4),
        ("a.xlsx", None, {"sheet": "June"}, 4),
        ("a.tsv", tsv, {"quotes": False}, 3),
        ("a.tsv", tsv, {"quotes": True}, 2),
        ("a.tsv", tsv.replace('good"', "good"), {"quotes": False}, 3),
    ]:
        with pytest.raises(InputError, match=f"--(no-)?{min(option).replace('_', '-')}"):
            read_rows(name, content)
        assert len(read_rows(name, content, **option)) == row_count


def generate_rows(count, template):
    return HEADER + "".join(template.format(index, index % 2) for index in range(count))


INVALID_FILES = [
    ("a.csv", "", "a.csv is empty"),
    ("a.csv", HEADER, "a header and no rows"),
    ("a.csv", "Title\nreview;label;domain\na;b;c", "no column 'text'; it has 'review', 'label',"),
    ("a.csv", "text,label,domain,Text\na,b,c,d", "more than one column named 'text'"),
    (
        "a.csv",
        CLEAN_CSV + "good, cheap,positive,dvd",
        "line 7: the row has 4 cells, but the header has 3",
    ),
    ("a.csv", CLEAN_CSV + '"cut off,positive', "line 7: a quoted cell is not terminated"),
    ("a.csv", CLEAN_CSV + "Total: 4", "line 7: column 'domain' is empty"),
    ("a.csv", format_delimited(ROWS[:2]), "has 1 domain (books) with labels. A task requires 2"),
    ("a.csv", format_delimited(ROWS[::2]), "has 1 class (positive)"),
    (
        "a.csv",
        format_delimited(ROWS[1:3]),
        "The source of books->dvd has only one class, 'negative'",
    ),
    (
        "a.csv",
        CLEAN_CSV + "so so,neutral,dvd\nboth,mixed,books",
        "books->dvd has the class 'neutral'; its source does",
    ),
    (
        "a.csv",
        CLEAN_CSV + "x" * 1_000_001 + ",positive,dvd",
        "line 7: a cell has more than 1,000,000",
    ),
    (
        "a.csv",
        CLEAN_CSV + f"a,{'x' * 201},dvd",
        "line 7: column 'label' has more than 200 characters",
    ),
    ("a.csv", generate_rows(101, "a,{1},{0}\n"), "'domain' of a.csv has more than 100 distinct"),
    ("a.csv", generate_rows(1001, "a,{0},{1}\n"), "'label' of a.csv has more than 1,000 distinct"),
    ("a.csv", generate_rows(4, ",{1},{0}\n"), "The column 'text' of a.csv is empty"),
    ("a.jsonl", '{"text": "a"}\n[1]', "line 2: the line is not a JSON object"),
    (
        "a.jsonl",
        '{"text": "a", "label": [1], "domain": 1}',
        "line 1: column 'label' has a value of type list",
    ),
    (
        "a.jsonl",
        '{"text": "\\ud83d", "label": 1, "domain": 1}',
        "line 1: column 'text' contains the unpaired surrogate U+D83D",
    ),
    (
        "a.csv.gz",
        gzip.compress(CLEAN_CSV.encode())[:-20],
        "Can't read a.csv.gz: Compressed file ended",
    ),
    ("a.parquet", CLEAN_CSV, "Can't read a.parquet"),
    ("a.xlsx", CLEAN_CSV, "Can't read a.xlsx"),
]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    INVALID_FILES,
    ids=[message[:40] for *_, message in INVALID_FILES],
)
def test_an_invalid_file_is_rejected_with_its_cause(name, content, message, workspace):
    with pytest.raises(InputError, match=re.escape(message)):
        run_in_process(DataFile(save_file(name, content)))
    assert not workspace.exists()


@pytest.mark.parametrize(
    ("limit_name", "size"),
    [("MAX_ROWS", 4), ("MAX_BYTES", len(CLEAN_CSV.encode()))],
)
def test_size_limits_are_inclusive(monkeypatch, limit_name, size):
    monkeypatch.setattr(limits, limit_name, size)
    assert read_rows("a.csv.gz", gzip.compress(CLEAN_CSV.encode())) == ROWS
    monkeypatch.setattr(limits, limit_name, size - 1)
    with pytest.raises(InputError, match=f"more than {size - 1} "):
        read_rows("a.csv.gz")


def test_a_file_and_a_dataset_with_equal_rows_have_equal_predictions(monkeypatch):
    file_result = run_in_process(
        DataFile(save_file("demo.csv", format_delimited(reversed(REVIEWS)))), ["no-adaptation"]
    )
    assert not cdsc_bench.leaderboard("demo").entries
    monkeypatch.setattr(Demo, "read", lambda self, directory: REVIEWS)
    assert get_predictions(file_result.entries) == get_predictions(
        run_in_process("demo", ["no-adaptation"]).entries
    )
    assert file_result.suite.rank_by == "clean_accuracy"


def test_results_are_keyed_by_rows_and_not_by_bytes():
    run_in_process(DataFile(save_file("a.csv", CLEAN_CSV)), ["no-adaptation:min_count=1"])
    assert cdsc_bench.leaderboard(DataFile(save_file("a.csv", CSV_VARIANTS["title"]))).entries
    assert not cdsc_bench.leaderboard(
        DataFile(save_file("a.csv", CLEAN_CSV + "b,positive,dvd"))
    ).entries


def test_a_suite_has_a_relative_data_path_and_case_insensitive_domains():
    Path("project").mkdir()
    save_file("project/a.csv", format_delimited(REVIEWS))
    save_file("project/s.toml", 'data = "a.csv"\ntasks = ["DVD+Books->Kitchen", "books->dvd"]')
    result = run_in_process("project/s.toml", ["no-adaptation"], tasks=["Books+DVD:kitchen"])
    assert list(result.leaderboard.entries[0].tasks) == ["books+dvd->kitchen"]


def test_run_reports_the_best_source_for_each_target():
    words_by_domain = {"a": "red blue green", "b+c: d": "red blue green", "e": "blue red green"}
    rows = [
        Row(f"{word} {word} {domain[0]}{index}", str(label), domain)
        for domain, words in words_by_domain.items()
        for label, word in enumerate(words.split())
        for index in range(4)
    ]
    arguments = [
        "run",
        "--data",
        save_file("a.csv", format_delimited(rows)),
        "--debug",
        "--no-mlflow",
        "--method=no-adaptation",
    ]
    output = CliRunner().invoke(main, arguments).stdout
    assert re.search(r"^a +b\+c: d +100.00 +no-adaptation +e +33.33", output, re.MULTILINE)
    leaderboard_json = json.loads(CliRunner().invoke(main, [*arguments, "--format=json"]).stdout)
    assert leaderboard_json["entries"][0]["tasks"]["e->a"]["accuracy"] == pytest.approx(1 / 3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run"], "Pass either --suite NAME or --data FILE"),
        (["leaderboard", "--suite=demo", "--data=a.csv"], "Pass either"),
        (["leaderboard", "--suite=demo", "--text-column=a"], "--text-column requires --data"),
        (["leaderboard", "--suite=a.csv"], "Pass a data file with --data"),
    ],
)
def test_suite_and_data_options_are_mutually_exclusive(arguments, message):
    save_file("a.csv", CLEAN_CSV)
    result = CliRunner().invoke(main, arguments)
    assert result.exit_code == 2
    assert message in result.stderr


def test_parquet_may_have_list_values_in_unused_columns():
    FRAME.assign(ids=[[1, 2]] * len(FRAME))[["ids", *FRAME.columns]].to_parquet("a.parquet")
    assert read_rows("a.parquet") == ROWS


def test_parquet_rows_are_counted_before_they_are_decoded(monkeypatch):
    FRAME.to_parquet("a.parquet")
    monkeypatch.setattr(limits, "MAX_ROWS", 3)
    monkeypatch.delattr(pyarrow.parquet.ParquetFile, "iter_batches")
    with pytest.raises(InputError, match="more than 3 rows"):
        read_rows("a.parquet")


def test_the_corpus_cache_is_private_and_optional(empty_data_directory, monkeypatch):
    data_file = DataFile(save_file("a.csv", CLEAN_CSV))
    cached_corpus = load_file_corpus(data_file)
    (directory,) = cdsc_bench.cache_contents()
    assert directory.stat().st_mode & 0o077 == 0
    monkeypatch.setenv("CDSC_BENCH_DATA", "a.csv/not-a-directory")
    assert load_file_corpus(data_file).label_index.digest == cached_corpus.label_index.digest


def test_stray_quotes_in_an_extra_column_are_rejected():
    content = 'note,text,label,domain\n"new,a,yes,x\nold,b,no,x\n12",c,yes,y\nold,d,no,y'
    with pytest.raises(InputError, match="line 2: a double quote appears to merge"):
        read_rows("a.csv", content)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ("4.50 4.5 4.500 1.50", "4.5 4.5 4.5 1.50"),
        (".5 0.50 0.5 +0.5 0,5 -0.5", "0.5 0.5 0.5 0.5 0.5 -0.5"),
        ("4.1 4.10 4.2 4.20 unrated", "4.1 4.1 4.2 4.2 unrated"),
        ("4.50 1.50", None),
        ("3.1 3.10", None),
        ("1.2 1.19 1.20", None),
        ("1.5 1.50 1.5.1", None),
        ("1.5 01.5 1,500", None),
    ],
)
def test_only_notations_of_the_same_number_are_merged(labels, expected):
    rows = [("a", label, domain) for domain in "xy" for label in labels.split()]
    actual = [row.label for row in read_rows("a.csv", format_delimited(rows))]
    assert actual == (expected or labels).split() * 2


@pytest.mark.parametrize(
    ("spec", "source"),
    [
        ("Home+Garden:tents", ("home+garden",)),
        ("home+garden->tents", ("home+garden",)),
        ("garden+home:tents", ("garden", "home")),
        ("home+garden+C++ -> tents", ("c++", "home+garden")),
        ("c+++home:tents", ("c++", "home")),
        ("r: base->tents", ("r: base",)),
    ],
)
def test_a_domain_name_may_contain_the_separators_of_a_task(spec, source):
    domains = ["home+garden", "home", "garden", "c++", "r: base", "tents"]
    save_file(
        "a.csv", format_delimited((domain, label, domain) for domain in domains for label in "ab")
    )
    suite = save_file("s.toml", f'data = "a.csv"\ntasks = ["{spec}", "home:garden"]')
    (task,) = Benchmark.open(suite, Registry()).suite.select_tasks([spec])
    assert (task.source, task.target) == (source, ("tents",))
    if len(source) == 1:
        all_pairs = Benchmark.open(DataFile("a.csv"), Registry()).suite
        assert all_pairs.select_tasks([spec.replace("->", ":")]) == (task,)
