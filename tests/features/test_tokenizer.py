"""`split_words` in scripts with and without spaces."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cdsc_bench import split_words

from support.helpers import run_in_process


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("新iPhone很好。OK", "新 iPhone 很 好 OK"),
        ("コーヒーが好き", "コ ー ヒ ー が 好 き"),
        ("ดีมาก", "ดี ม า ก"),
        ("यह अच्छी किताब है।", "यह अच्छी किताब है"),
        ("정말 좋아요", "정말 좋아요"),
        ("cafe\u0301 a caf\xe9", "caf\xe9 caf\xe9"),
        ("\u2764\ufe0fgreat м\u02bcяч", "great м\u02bcяч"),
    ],
)
def test_each_script_is_split_into_its_words(text, expected):
    assert split_words(text) == expected.split()


@given(st.text(st.characters(max_codepoint=0x24F)))
def test_latin_text_is_split_as_scikit_learn_splits_it(text):
    assert split_words(text) == re.findall(r"\b\w\w+\b", text)
    assert split_words(text, 1, ".,-]") == re.findall(r"\w+|[-.,\]]", text)


def test_a_classifier_learns_from_text_without_spaces(tmp_path):
    rows = [
        f"{domain}{chr(0x5000 + index)}{label}了,{label},{domain}"
        for domain in ("书", "酒店")
        for label in ("很好", "太差")
        for index in range(10)
    ]
    (tmp_path / "a.csv").write_text("\n".join(["text,label,domain", *rows]), "utf-8")
    (tmp_path / "s.toml").write_text('data = "a.csv"')
    (row,) = run_in_process("s.toml", ["no-adaptation"]).leaderboard.entries
    assert row.accuracy == 1
