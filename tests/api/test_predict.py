"""`predict` labels a file as a run would, and preserves its rows and columns."""

import csv
import json
import re
from collections import Counter
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow.parquet
import pytest
from click.testing import CliRunner

import cdsc_bench
from cdsc_bench import DataFile, InputError, predict
from cdsc_bench.cli import main

from support.helpers import run_cli, run_in_process, write_method
from support.tables import REVIEWS, format_delimited, save_file

KITCHEN_ROWS = [row for row in REVIEWS if row.domain == "kitchen"]
FORMULAS = ["=1+1", "+cmd|x", "-2+3", "@SUM(A1)", " =A1", "\tgood", "\r=1", "{=A1}"]


@pytest.fixture(autouse=True)
def source_file(workspace):
    save_file(
        "source.csv", format_delimited(row._replace(label=row.label.title()) for row in REVIEWS)
    )


def read_csv_rows(name):
    with Path(name).open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize("method", ["kliep", "ila:effective=0.3|0.9@reverse"])
def test_accuracy_equals_that_of_a_run_in_any_row_order(method):
    outcome = run_in_process(
        DataFile("source.csv"), [method], tasks=["electronics:kitchen"], seeds=1
    )
    for rows in (KITCHEN_ROWS, KITCHEN_ROWS[::-1]):
        target = save_file("new.csv", format_delimited(rows))
        predictions = predict(method, "source.csv", target, domains=["Electronics"])
        correct_count = sum(
            prediction.label == row.label.title()
            for prediction, row in zip(predictions, rows, strict=True)
        )
        assert correct_count / len(rows) == outcome.leaderboard.entries[0].accuracy


def test_the_command_keeps_rows_and_columns_and_adds_two():
    header = ["ID", " Review ", "", "ID"]
    rows = [["007", 'great, "superb"\r\n lovely', "NA", "-1.50"], ["1e3", "", "", "x"]]
    rows += [["3", "awful poor bad é", "", ""], ["3", "awful poor bad é", "", ""]]
    save_file(
        "new.csv", ("Title\n" + format_delimited(rows, header, delimiter=";")).encode("cp1252")
    )
    save_file("plain.csv", format_delimited([row[:2] for row in REVIEWS], ["text", "label"]))
    process = run_cli(
        *["predict", "--method=no-adaptation", "--source=plain.csv", "--target=new.csv"],
        *["--target-text-column=review", "--target-encoding=cp1252", "--output=out.csv"],
    )
    assert [row[:4] for row in read_csv_rows("out.csv")] == [header, *rows]
    labels = [row[4] for row in read_csv_rows("out.csv")]
    assert labels == ["predicted_label", "positive", "", "negative", "negative"]
    assert "line 5: no text, so no prediction" in process.stderr


def test_a_single_column_needs_no_quotes():
    predict(
        "no-adaptation", "source.csv", save_file("new.csv", 'text\ngood, yes\n"a, b"'), "out.csv"
    )
    assert [row[0] for row in read_csv_rows("out.csv")] == ["text", "good, yes", "a, b"]


def test_formulas_stay_text():
    save_file("new.csv", format_delimited([[text, "-1"] for text in FORMULAS], ["text", "=B1"]))
    for output in ("out.csv", "out.xlsx"):
        predict("no-adaptation", "source.csv", "new.csv", output)
    header, *rows = read_csv_rows("out.csv")
    assert header[1] == "'=B1"
    assert [row[:2] for row in rows[:-1]] == [[f"'{text}", "-1"] for text in FORMULAS[:-1]]
    sheet = openpyxl.load_workbook("out.xlsx").active
    assert {cell.data_type for cell in sheet["A"] + sheet["B"]} == {"s"}
    assert sheet["A2"].value == "=1+1"


def test_typed_columns_keep_their_values():
    records = [
        {"id": 2**60 + 1, "text": "=good", "tags": ["a"]},
        {"id": None, "text": "bad", "tags": []},
    ]
    save_file("new.jsonl", "\n".join(map(json.dumps, records)))
    predict("no-adaptation", "source.csv", "new.jsonl", "out.parquet")
    frame = pd.read_parquet("out.parquet", dtype_backend="pyarrow")
    frame.drop(columns=frame.columns[3:]).to_parquet("new.parquet")
    predict("no-adaptation", "source.csv", "new.parquet", "out.jsonl")
    written_records = map(json.loads, Path("out.jsonl").read_text().splitlines())
    assert [dict(list(record.items())[:3]) for record in written_records] == records


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"output": "new.csv"}, "would overwrite new.csv"),
        ({"output": "./source.csv"}, "would overwrite source.csv"),
        ({"output": "out.docx"}, "ends in one of .csv"),
        ({"output": "out.xlsx"}, "would truncate a text at 32,767"),
        ({"target": "labelled.csv"}, "has a column 'predicted_label' already"),
        ({"target": "absent.csv"}, "No such file"),
        ({"domains": ["book"]}, "Did you mean 'books'?"),
        ({"method": "ila:rate=1|2"}, "choose with --select"),
        ({"method": "ila:rate=1|2@oracle"}, "needs target labels"),
    ],
)
def test_invalid_input_writes_nothing(overrides, message):
    save_file("new.csv", "text\n" + "long " * 7000)
    save_file("labelled.csv", "text,predicted_label\ngood,1")
    original_files = {file: file.read_bytes() for file in Path().iterdir()}
    arguments = {"method": "no-adaptation", "target": "new.csv", "output": "out.csv"} | overrides
    with pytest.raises(InputError, match=re.escape(message)):
        predict(source="source.csv", **arguments)
    assert {file: file.read_bytes() for file in Path().iterdir()} == original_files


def test_constant_probabilities_are_rejected():
    source = save_file("s.csv", "text,label\nthe the good,yes\nthe the bad,no\n")
    with pytest.raises(InputError, match="the same probabilities for all 2"):
        cdsc_bench.predict(
            "no-adaptation", source, save_file("t.csv", "text\nthe fine\nthe poor\n")
        )


def test_constant_one_hot_predictions_are_accepted(tmp_path):
    plugin = write_method(
        tmp_path / "constant.py", predict="return np.eye(2)[[1] * len(documents)]"
    )
    predictions = predict(
        "constant", "source.csv", save_file("t.csv", "text\ngood\nfine"), plugins=plugin
    )
    assert [prediction.label for prediction in predictions] == ["Positive"] * 2
    assert len(predict("no-adaptation", "source.csv", save_file("t.csv", "text\ngood\ngood"))) == 2


def test_a_source_may_have_any_number_of_domains():
    rows = [row._replace(domain=f"site{index}") for index, row in enumerate(REVIEWS)]
    save_file("new.csv", "text\ngreat\nawful")
    assert (
        len(predict("no-adaptation", save_file("sites.csv", format_delimited(rows)), "new.csv"))
        == 2
    )
    assert len(predict("no-adaptation", "source.csv", "new.csv", domains="books")) == 2
    with pytest.raises(InputError, match="no column 'shop'"):
        predict("ila", DataFile("source.csv", domain_column="shop"), "new.csv", domains="books")


def test_json_lines_have_null_for_non_finite_numbers():
    non_finite_values = [float("nan"), float("inf")]
    table = pyarrow.table(
        {"text": ["great", "awful"], "x": non_finite_values, "deep": [non_finite_values, [1.5]]}
    )
    pyarrow.parquet.write_table(table, "new.parquet")
    predict("no-adaptation", "source.csv", "new.parquet", "out.jsonl")
    rows = map(json.loads, Path("out.jsonl").read_text().splitlines())
    assert [(row["x"], row["deep"]) for row in rows] == [(None, [None, None]), (None, [1.5])]


def test_a_method_gets_the_domains_of_the_source(tmp_path):
    fit = "import json; open('domains.json', 'w').write(json.dumps(source.domains.tolist()))"
    plugin = write_method(tmp_path / "spy.py", fit=fit)
    save_file("source.csv", format_delimited([*REVIEWS, ("great", "positive", "")]))
    predict("spy", "source.csv", save_file("new.csv", "text\ngreat"), plugins=plugin)
    domains = json.loads(Path("domains.json").read_text())
    assert Counter(domains) == Counter([*(row.domain for row in REVIEWS), "source"])
    with pytest.raises(InputError, match="no column 'shop'"):
        predict("no-adaptation", DataFile("source.csv", domain_column="shop"), "new.csv")


@pytest.mark.parametrize(
    "ids",
    [
        [1234567890123456789, 1234567890123456790, -(10**15) - 1],
        [2**64 - 1, None, 1],
        [10**30 + 1, None, -1],
        [2**53 + 1, 0.5, None],
    ],
)
@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "jsonl", "csv"])
def test_long_integers_keep_every_digit(ids, suffix):
    save_file("new.jsonl", "\n".join(json.dumps({"id": id_, "text": "great"}) for id_ in ids))
    predict("no-adaptation", "source.csv", "new.jsonl", output := Path(f"out.{suffix}"))
    written_ids = {
        "xlsx": lambda: [cell.value for cell in openpyxl.load_workbook(output).active["A"][1:]],
        "parquet": lambda: pyarrow.parquet.read_table(output)["id"].to_pylist(),
        "jsonl": lambda: [json.loads(line)["id"] for line in output.read_text().splitlines()],
        "csv": lambda: [row[0] or None for row in read_csv_rows(output)[1:]],
    }[suffix]()
    assert list(map(str, written_ids)) == list(map(str, ids))


def predict_texts(target):
    """Return the text column of the output, and check that only empty texts lack a label."""
    predict("no-adaptation", "source.csv", target, "out.csv")
    output = pd.read_csv("out.csv", dtype=str, na_filter=False)
    assert list(output["predicted_label"] == "") == list(output["text"] == "")
    return list(output["text"])


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet", "xlsx"])
@pytest.mark.parametrize("columns", [["text"], ["note", "text"]])
def test_empty_rows_of_the_target_are_kept(suffix, columns):
    texts = [None, "great", None, None, "text", "awful"]
    frame, target = pd.DataFrame({"note": None, "text": texts})[columns], f"new.{suffix}"
    {
        "csv": lambda: frame.to_csv(target, index=False),
        "jsonl": lambda: frame.to_json(target, orient="records", lines=True),
        "parquet": lambda: frame.to_parquet(target),
        "xlsx": lambda: frame.to_excel(target, index=False),
    }[suffix]()
    assert predict_texts(target) == [text or "" for text in texts]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("text\ngreat\n\nawful\n\n", ["great", "", "awful"]),
        ("id,text\n1,great\n\n  \n2,awful\n\n", ["great", "awful"]),
        ("Export\n\ntext\ngreat", ["great"]),
        ("Export,May\nid,date,text\n1,May,great", ["great"]),
        ('id,text\n1,"great\nwell, nice"\n2,awful', ["great\nwell, nice", "awful"]),
        ('by,text\na,"great\nwell, nice"\nb,"awful\nbad"', ["great\nwell, nice", "awful\nbad"]),
        ('text\n"great\nnice"\n"awful, bad"', ["great\nnice", "awful, bad"]),
    ],
)
def test_blank_lines_titles_and_line_breaks_in_the_target(content, expected):
    assert predict_texts(save_file("new.csv", content)) == expected


@pytest.mark.parametrize(
    "template", ["{id},{text}", "{text},{id}", "{text}", "x{id};{text};y", "{id},{text},{note}"]
)
def test_stray_quotes_do_not_join_rows_of_the_target(template):
    texts = ['"great pan', "awful lid", 'a pot of 12"', "poor cup"]
    lines = [template.format(id=index, text=text, note="n") for index, text in enumerate(texts)]
    save_file("new.csv", "\n".join([template.format(id="id", text="text", note="note"), *lines]))
    with pytest.raises(InputError, match="line 2: a double quote appears to merge several rows"):
        predict_texts("new.csv")
    arguments = ["predict", "--method=no-adaptation", "--source=source.csv", "--target=new.csv"]
    for option, row_count in {"--no-target-quotes": 4, "--target-quotes": 2}.items():
        result = CliRunner().invoke(main, [*arguments, "--output=out.csv", option])
        assert f"Wrote {row_count} rows" in result.stderr


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("new.csv", "id,kind,message\n0,image,awful\n1,text,great\n2,image,poor"),
        ("new.csv", ",kind,message\n\n0,text,great\n1,image,poor"),
        ("new.csv", "message\ngreat\ntext\npoor"),
        ("new.tsv", "id\tmessage\n0\tby phone, text, mail\n1\tpoor"),
        ("new.jsonl", '{"kind": "text", "message": "great"}\n{"kind": "image", "message": "poor"}'),
    ],
)
def test_a_data_row_is_not_parsed_as_the_header(name, content):
    with pytest.raises(InputError, match=r"has no column 'text'; it has .*message"):
        predict_texts(save_file(name, content))
