"""The formats of durations and counts."""

import pytest

from cdsc_bench.system.formatting import duration, format_count


@pytest.mark.parametrize(
    ("seconds", "expected"),
    [(4.24, "4.2 s"), (100, "2 min"), (3660, "61 min"), (12_600, "3.5 h"), (518_400, "6 days")],
)
def test_a_duration_uses_the_unit_of_its_magnitude(seconds, expected):
    assert duration(seconds) == expected


@pytest.mark.parametrize(
    ("count", "noun", "expected"),
    [
        (1, "class", "1 class"),
        (0, "class", "0 classes"),
        (1200, "entry", "1,200 entries"),
        (2, "key", "2 keys"),
    ],
)
def test_a_noun_agrees_with_its_count(count, noun, expected):
    assert format_count(count, noun) == expected
