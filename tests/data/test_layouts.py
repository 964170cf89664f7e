"""Every layout of the same rows gives the corpus and the results of one clean CSV file."""

import gzip
import json
import re
import shlex
from pathlib import Path

import click
import pandas as pd
import pytest
from click.testing import CliRunner

import cdsc_bench
from cdsc_bench import DataFile, InputError, Row
from cdsc_bench.analysis.commands import format_benchmark_arguments
from cdsc_bench.cli import main, options
from cdsc_bench.data.benchmark import Benchmark
from cdsc_bench.data.tabular import limits
from cdsc_bench.data.tabular.parsed_file import load_file_corpus, parse_data
from cdsc_bench.registry.discovery import Registry

from support.helpers import get_predictions, run_in_process
from support.tables import format_delimited, save_file

METHOD = "no-adaptation:min_count=1"
DOMAINS = ["lamps", "mugs", "tents"]
ROWS = [
    Row(f'{word}, "très" {domain}\n{index}' if index else f"{word} {domain}", label, domain)
    for domain in DOMAINS
    for label, word in {"negative": "awful", "positive": "lovely"}.items()
    for index in range(2)
]
POOL_ROW = Row("lovely wick", None, "lamps")
FRAME = pd.DataFrame([*ROWS, POOL_ROW])
FRAMES = {domain: frame.drop(columns="domain") for domain, frame in FRAME.groupby("domain")}


def save_frames(template, frames=FRAMES, **csv_options):
    return [
        save_file(template.format(name), frame.to_csv(index=False, **csv_options))
        for name, frame in frames.items()
    ]


def save_documents(template, rows=(*ROWS, POOL_ROW)):
    for index, (text, label, domain) in enumerate(rows):
        save_file(template.format(domain=domain, label=label or "", index=index), text)


def save_sheets(frames, **excel_options):
    with pd.ExcelWriter("book.xlsx") as workbook:
        for name, frame in frames.items():
            frame.to_excel(workbook, sheet_name=name, index=False, **excel_options)
    return "book.xlsx"


def write_shards():
    return DataFile(save_frames("{}.csv", {"first": FRAME[:5], "second": FRAME[5:]}))


def write_files_of_mixed_formats():
    FRAMES["lamps"].to_parquet("Lamps.parquet")
    save_file("mugs.tsv.gz", gzip.compress(FRAMES["mugs"].to_csv(sep="\t").encode()))
    FRAME[FRAME.domain == "tents"].to_excel("with domain column.xlsx")
    return DataFile(["mugs.tsv.gz", "with domain column.xlsx", "Lamps.parquet"])


def write_files_with_equal_names():
    return DataFile(save_frames("{}/train.csv"))


def write_directory_of_files():
    save_frames("data/{}.csv")
    for name in "README.md", ".DS_Store", "~$lamps.xlsx", "plot.png", "__MACOSX/lamps.csv":
        save_file(f"data/{name}", b"\xff")
    return DataFile("data")


def write_directory_with_copies():
    return DataFile([*save_frames("{}.csv"), save_sheets(FRAMES), "lamps.csv"])


def write_subdirectories_of_files():
    for domain, frame in FRAMES.items():
        save_frames(f"data/{domain}/{{}}.csv", {"train": frame[:1], "test": frame[1:]})
    return DataFile("data")


def write_partitioned_parquet():
    FRAME.to_parquet("data", partition_cols=["domain"])
    return DataFile("data")


def write_documents_by_domain_and_class():
    save_documents("data/{domain}/{label}/{index}.txt")
    save_file("data/notes.txt", "Not a document.")
    return DataFile("data")


def write_documents_by_class():
    save_documents("{domain}/{label}/{index}", [*ROWS, POOL_ROW._replace(label="unsup")])
    return DataFile(DOMAINS, missing_label="unsup")


def write_sheets():
    codebook = pd.DataFrame({"column": ["text", "label"], "meaning": ["A review", "Its class"]})
    return DataFile(save_sheets({"Codebook": codebook, **FRAMES, "Empty": pd.DataFrame()}))


def write_sheets_without_header():
    return DataFile(save_sheets(FRAMES, header=False), header=False)


def write_json_array():
    return DataFile(save_file("a.json", "\ufeff\n" + FRAME.to_json(orient="records", indent=1)))


def write_file_without_header():
    return DataFile(
        save_file("a.tsv", FRAME.to_csv(sep="\t", header=False, index=False)), header=False
    )


def write_columns_by_position():
    content = FRAME[["domain", "label", "text"]].to_csv(sep=";", header=False)
    return DataFile(save_file("a.csv", content), "4", "3", "2", header=False)


def write_text_files_without_header():
    save_frames("data/{}.txt", header=False, sep="\t")
    return DataFile("data", header=False)


def write_missing_label():
    return DataFile(save_file("a.csv", FRAME.to_csv(na_rep="-1.0")), missing_label="-1")


def write_unlabelled_domain():
    return DataFile(save_frames("{}.csv", {**FRAMES, "desks": FRAMES["mugs"][["text"]]}))


LAYOUTS = [function for name, function in globals().items() if name.startswith("write_")]


@pytest.fixture
def clean_file():
    return DataFile(save_file("clean.csv", FRAME.to_csv(index=False)))


def get_digest(data_file):
    return load_file_corpus(data_file).label_index.digest


@pytest.mark.parametrize("write_layout", LAYOUTS)
def test_a_layout_has_the_digest_of_the_clean_file_in_commands_and_suites(write_layout, clean_file):
    data_file, registry = write_layout(), Registry()
    benchmark = Benchmark.open(data_file, registry)
    assert benchmark.protocol.digest == get_digest(clean_file)

    suites = []
    command = click.command()(
        options.add_benchmark_options(lambda suite, **_: suites.append(suite))
    )
    CliRunner().invoke(command, format_benchmark_arguments(benchmark), catch_exceptions=False)
    assert suites == [data_file]

    values = {"path": [f"../{path}" for path in data_file.paths], **data_file.get_options()}
    lines = ["[data]", *(f"{key} = {json.dumps(value)}" for key, value in values.items())]
    suite_file = save_file("suites/shop.toml", "\n".join(lines))
    assert Benchmark.open(suite_file, registry).protocol.digest == benchmark.protocol.digest


@pytest.mark.parametrize("write_layout", [write_files_of_mixed_formats, write_documents_by_class])
def test_a_layout_has_the_predictions_of_the_clean_file(write_layout, clean_file):
    expected = run_in_process(clean_file, METHOD, workspace="other").entries
    outcome = run_in_process(write_layout(), METHOD)
    assert get_predictions(outcome.entries) == get_predictions(expected)
    _, *arguments = shlex.split(outcome.leaderboard.entries[0].command)
    result = CliRunner().invoke(main, [*arguments, "--dry-run", "--no-mlflow"])
    assert "0 jobs to run, 3 cached" in result.stdout


@pytest.mark.parametrize(
    ("write_layout", "message"),
    [
        (write_directory_of_files, "data: skipped 'README.md' and 1 more"),
        (
            write_directory_with_copies,
            "sheet 'mugs': skipped, because it has the same rows as mugs",
        ),
        (write_files_of_mixed_formats, "Lamps.parquet has no domain column, so its domain is 'La"),
        (write_sheets, "book.xlsx: skipped the sheets without the columns: 'Codebook'."),
        (write_documents_by_domain_and_class, "data, file 'lamps/12.txt': no label"),
        (write_unlabelled_domain, "skipped 1 domain (desks) with no labelled row"),
    ],
)
def test_skipped_and_inferred_inputs_are_logged_also_from_the_cache(write_layout, message, caplog):
    data_file = write_layout()
    for _ in range(2):
        load_file_corpus(data_file)
    assert caplog.text.count(message) == 2


def test_the_name_of_several_files_does_not_depend_on_their_order():
    assert DataFile(["b.csv.gz", "x/a.tsv"]).name == DataFile(["x/a.tsv", "b.csv.gz"]).name == "a+b"
    assert DataFile(f"{name}.csv" for name in "dcba").name == "a+3-more"
    assert DataFile(".").name == Path.cwd().name


def test_renaming_a_file_renames_its_domain_despite_the_cache():
    data_file = write_directory_of_files()
    load_file_corpus(data_file)
    Path("data/mugs.csv").rename("data/pans.csv")
    assert load_file_corpus(data_file).label_index.domains == ("lamps", "pans", "tents")


def test_parsing_keeps_unlabelled_domains_and_needs_only_one_labelled_domain():
    typo_row = Row("fine", "postive", "mugs")
    data_file = DataFile(save_file("a.csv", format_delimited([*ROWS[:8], typo_row])))
    parsed_file = parse_data(data_file, unlabelled_domains=["mugs"])
    assert (parsed_file.domains, parsed_file.unlabelled_domains) == (["lamps"], ["mugs"])
    assert sorted(parsed_file.display_names) == ["negative", "positive"]
    assert parsed_file.rows[-1] == ("fine", None, "mugs")
    save_documents("classes/{label}/{index}.txt", ROWS)
    assert sorted(parse_data(DataFile("classes")).rows) == sorted(
        row._replace(domain="source") for row in ROWS
    )


def test_a_task_whose_source_lacks_a_class_is_skipped_unless_it_is_named(caplog):
    rows = [*ROWS, Row("so so", "neutral", "lamps"), Row("new", None, "desks")]
    data_file = DataFile(save_file("a.csv", format_delimited(rows)))
    (row,) = run_in_process(data_file, METHOD).leaderboard.entries
    assert list(row.tasks) == ["lamps->mugs", "lamps->tents", "mugs->tents", "tents->mugs"]
    assert row.complete
    assert "mugs->lamps (no 'neutral'), tents->lamps (no 'neutral')" in caplog.text
    outcome = run_in_process(data_file, METHOD, leave_one_out=True, dry_run=True)
    assert [task.target for task in outcome.suite.tasks] == [("mugs",), ("tents",)]
    with pytest.raises(InputError, match="mugs->lamps has the class 'neutral'"):
        run_in_process(data_file, METHOD, tasks="mugs:lamps")
    with pytest.raises(InputError, match="mugs->lamps has the class 'neutral'"):
        run_in_process(save_file("s.toml", 'data = "a.csv"\ntasks = ["mugs:lamps"]'), METHOD)
    with pytest.raises(InputError, match="mugs->desks"):
        run_in_process(data_file, METHOD, tasks="mugs:desks")


@pytest.mark.parametrize("write_layout", [write_shards, write_documents_by_class, write_sheets])
def test_limits_apply_to_the_total(write_layout, monkeypatch):
    data_file = write_layout()
    byte_count = sum(path.stat().st_size for path in data_file.list_files())
    for limit_name, size in {"MAX_ROWS": len(FRAME), "MAX_BYTES": byte_count}.items():
        with monkeypatch.context() as patch:
            patch.setattr(limits, limit_name, size)
            assert len(parse_data(data_file).rows) == len(FRAME)
            patch.setattr(limits, limit_name, size - 1)
            with pytest.raises(InputError, match=f"more than {size - 1:,} "):
                parse_data(data_file)
    with pytest.raises(InputError, match="more than 2 distinct"):
        parse_data(data_file, max_domains=2)


HEADERLESS_TSV = "nice\tyes\tx\na, b, c, d, e\tno\tx\nfine\tyes\ty\n"
LABELLED_CSV = "text,label\na,yes\nb,no"


@pytest.mark.parametrize(
    ("files", "file_options", "message"),
    [
        ({"a.tsv": HEADERLESS_TSV}, {}, "a.tsv seems to have no header"),
        ({"a.tsv": "a\tb\nc, d, e\tf"}, {}, "it has 'a', 'b'. Specify the text column"),
        ({"a.tsv": HEADERLESS_TSV}, {"header": False, "text_column": "body"}, "must be a position"),
        ({"a.tsv": HEADERLESS_TSV}, {"header": False, "text_column": 4}, "no column '4'"),
        ({"a.tsv": HEADERLESS_TSV}, {"header": False, "text_column": 2}, "label column's position"),
        ({"a.csv": "a, b,yes,x\nc,no,x\nd,no,y"}, {"header": False}, "line 1: the row has 4 cells"),
        ({"a.csv": LABELLED_CSV}, {}, "or pass a file or a sheet for each domain"),
        ({"a.csv": LABELLED_CSV, "b.csv": "body,label\na,no"}, {}, "b.csv has no column 'text'"),
        ({"a.csv": LABELLED_CSV, "b.csv": LABELLED_CSV}, {"label_column": "y"}, "no column 'y'"),
        ({"a.csv": LABELLED_CSV, "b.csv": LABELLED_CSV}, {"domain_column": "y"}, "no column 'y'"),
        ({"a.json": '[{"text": "a"},\n{"text"'}, {}, "line 2, column 8: the JSON array is invalid"),
        ({"a.json": '[{"text": "a"}, [1]]'}, {}, "item 2: expected a JSON object"),
        ({"a.json": "[]"}, {}, "a.json is empty"),
        ({"yes/1.txt": "a", "no/1.txt": "b"}, {}, "Use the layout DOMAIN/CLASS/FILE"),
        ({"x/yes/1.txt": b"\n\xe9"}, {}, "1.txt is not utf-8: line 2 has the byte 0xe9"),
        ({"a/b/c/d.txt": "a"}, {}, "is nested too deeply"),
        ({"a.png": "a"}, {}, "The directory data has no data file"),
    ],
)
def test_an_invalid_layout_is_rejected_with_its_cause(files, file_options, message):
    for name, content in files.items():
        save_file(f"data/{name}", content)
    with pytest.raises(InputError, match=re.escape(message)):
        load_file_corpus(DataFile("data", **file_options))


def test_an_output_must_not_overwrite_a_file_in_the_directory():
    data_file = write_directory_of_files()
    with pytest.raises(InputError, match="would overwrite"):
        cdsc_bench.predict(METHOD, data_file, ["lovely"], "data/mugs.csv")
    run_in_process(data_file, METHOD)
    result = CliRunner().invoke(main, ["leaderboard", "--data=data", "--output=data/mugs.csv"])
    assert "would overwrite" in result.stderr


def test_predict_takes_several_sources_and_a_target_with_its_own_header():
    sources = [f"--source={path}" for path in save_frames("{}.csv", header=False)]
    save_file("new.csv", "id,text\nawful,lovely\nlovely,awful")
    arguments = [f"--method={METHOD}", "--no-header", "--target=new.csv", "--output=out.csv"]
    assert CliRunner().invoke(main, ["predict", *sources, *arguments]).exit_code == 0
    assert list(pd.read_csv("out.csv").predicted_label) == ["positive", "negative"]
