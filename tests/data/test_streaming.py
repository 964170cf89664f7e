"""A target is read and written in chunks, with the same result for any chunk size."""

import json
import tracemalloc
import zipfile
from datetime import date
from pathlib import Path

import pandas as pd
import pyarrow.parquet
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from cdsc_bench import DataFile, InputError
from cdsc_bench.data.tabular import limits, readers, row_parser
from cdsc_bench.data.tabular.target_chunks import load_target_chunks, read_target_chunks
from cdsc_bench.data.tabular.writers import open_table_writer, write_table

from support.tables import format_delimited, save_file


def read_rows(data_file, max_rows=2):
    return [row for chunk in read_target_chunks(data_file, max_rows) for row in chunk.rows]


def copy_table(source, destination, header, max_rows, **options):
    with open_table_writer(Path(destination), header) as write_rows:
        for chunk in read_target_chunks(DataFile(source, **options), max_rows):
            write_rows(chunk.rows)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.text('aé ,;"\r\n', max_size=6), max_size=7),
    st.sampled_from(["csv", "jsonl", "parquet"]),
    st.integers(1, 4),
)
def test_rows_round_trip_with_any_chunk_size(texts, suffix, max_rows):
    rows = [[str(index), f"x{text}"] for index, text in enumerate([*texts, "last"])]
    source = save_file("a.csv", format_delimited(rows, ["id", "text"], delimiter=";"))
    copy_table(source, f"b.{suffix}", ["id", "text"], max_rows, quotes=True)
    chunks = list(read_target_chunks(DataFile(f"b.{suffix}", quotes=True), max_rows))
    assert [row for chunk in chunks for row in chunk.rows] == rows
    assert max(len(chunk.rows) for chunk in chunks) <= max_rows


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_a_stream_has_no_limit_and_is_not_held_in_memory(suffix, monkeypatch):
    write_table(
        Path(f"a.{suffix}"), ["text"], [[f"{index} " + "x" * 2000] for index in range(2500)]
    )
    monkeypatch.setattr(limits, "MAX_ROWS", 10)
    monkeypatch.setattr(limits, "MAX_BYTES", 10_000)
    monkeypatch.setattr(readers, "PARQUET_BATCH_ROWS", 20)
    tracemalloc.start()
    try:
        copy_table(f"a.{suffix}", f"b.{suffix}", ["text"], max_rows=20)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 2500 * 2000 / 2
    assert len(read_rows(DataFile(f"b.{suffix}"), 1000)) == 2500
    with pytest.raises(InputError, match="more than 10 rows"):
        load_target_chunks(DataFile(f"a.{suffix}"))


def test_a_chunk_of_long_texts_has_fewer_rows(monkeypatch):
    monkeypatch.setattr(row_parser, "MAX_CHUNK_CHARACTERS", 5)
    chunks = read_target_chunks(DataFile(save_file("a.csv", "text\nabc\ndef\nghi")))
    assert [chunk.texts for chunk in chunks] == [["abc", "def"], ["ghi"]]


def test_a_key_of_the_last_json_line_is_in_the_header_of_the_first_chunk():
    lines = map(json.dumps, [{"text": "a"}, {"Text": "b"}, {"id": 3, "text": "c"}])
    rows = read_rows(DataFile(save_file("a.jsonl", "\n".join(lines))))
    assert rows == [["a", None], ["b", None], ["c", 3]]


def test_warnings_and_quote_checks_cover_all_chunks(caplog):
    content = 'id,text\n1,\n2,\n3,"a\n4,b"\n5,\n6,c\n'
    with pytest.raises(InputError, match="line 4: a double quote appears to merge"):
        copy_table(save_file("a.csv", content), "b.csv", ["id", "text"], max_rows=1)
    assert not Path("b.csv").exists()
    assert len(read_rows(DataFile(save_file("a.csv", content + '7,"d\ne"')), max_rows=1)) == 6
    assert caplog.text.count("no text") == caplog.text.count("line 2 and 2 more: no text") == 1


def test_an_undecodable_byte_is_reported_with_its_line():
    with pytest.raises(InputError, match="line 5002 has the byte 0xe9"):
        read_rows(DataFile(save_file("a.csv", b"text\n" + b"good one\n" * 5000 + b"caf\xe9")), 999)


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.txt", "good, cheap\nbad, ugly", [["good, cheap"], ["bad, ugly"]]),
        ("a.csv", "good, cheap\nbad", [["good, cheap"], ["bad"]]),
        ("a.csv", "good,1\nbad,2", [["good", "1"], ["bad", "2"]]),
        ("a.json", '["good", null, "bad"]', [["good"], [None], ["bad"]]),
    ],
)
def test_a_target_needs_no_header(name, content, expected):
    assert read_rows(DataFile(save_file(name, content), header=False)) == expected


def test_a_target_may_be_a_directory():
    for name, text in {"b.txt": "bad", "a.txt": "good", "old/c.txt": ""}.items():
        save_file(f"documents/{name}", text)
    assert read_rows(DataFile("documents")) == [
        ["a.txt", "good"],
        ["b.txt", "bad"],
        ["old/c.txt", ""],
    ]
    save_file("tables/1.csv", "text\ngood")
    save_file("tables/2.jsonl", '{"text": "bad"}')
    assert read_rows(DataFile("tables")) == [["good"], ["bad"]]
    save_file("tables/3.csv", "id,text\n1,fine")
    with pytest.raises(InputError, match=r"3.csv has the columns \['id', 'text'\]"):
        read_rows(DataFile("tables"))


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([None, 1, 2], None),
        ([1, None, 0.5], None),
        ([1, 2**64 - 1], None),
        ([[], None, ["a"]], None),
        ([None, True], None),
        ([None, date(2024, 5, 1)], None),
        ([None, None], None),
        ([2**53 + 1, 0.5], ["9007199254740993", "0.5"]),
        ([7, None, "a7"], ["7", None, "a7"]),
    ],
)
def test_a_parquet_column_has_a_type_that_fits_every_chunk(values, expected):
    with open_table_writer(Path("a.parquet"), ["value"]) as write_rows:
        for value in values:
            write_rows([[value]])
    assert pyarrow.parquet.read_table("a.parquet")["value"].to_pylist() == (expected or values)


def test_long_integers_in_a_workbook_keep_the_stored_digits(caplog):
    numbers_by_placeholder = {
        "111": "1234567890123456789",
        "222": "-9007199254740993",
        "333": "1.23456789012346E+18",
    }
    frame = pd.DataFrame({"id": list(map(int, numbers_by_placeholder)), "text": list("abc")})
    frame.to_excel("short.xlsx", index=False, startrow=2, startcol=1)
    with zipfile.ZipFile("short.xlsx") as source, zipfile.ZipFile("a.xlsx", "w") as destination:
        for name in source.namelist():
            content = source.read(name).decode()
            for placeholder, number in numbers_by_placeholder.items():
                content = content.replace(f"<v>{placeholder}</v>", f"<v>{number}</v>")
            destination.writestr(name, content)
    ids = [row[1] for row in read_rows(DataFile("a.xlsx"))]
    assert ids == [1234567890123456789, -9007199254740993, 1234567890123460000]
    assert "a.xlsx, row 6: the workbook stores a long integer as a float" in caplog.text
