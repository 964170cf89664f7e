"""The chunking of `Memo`, and its recovery from a corrupt store."""

import numpy as np
import pytest

from cdsc_bench import Memo


def test_chunk_size_adapts_to_the_computation_time(monkeypatch):
    fast_text_count, chunk_sizes, clock = 496, [], [0]
    monkeypatch.setattr("time.monotonic", lambda: clock[0])

    def compute(texts):
        numbers = np.array(texts, int)
        chunk_sizes.append(len(texts))
        clock[0] += (numbers >= fast_text_count).sum() / 2
        return numbers

    rows = Memo("Counting", compute, None)([str(index) for index in range(1088)])
    assert rows.tolist() == list(range(1088))
    assert chunk_sizes == [16, 32, 64, 128, 256, 512, 40, 40]


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: bytes(100) + content[100:],
        lambda content: content[:-500] + bytes(500),
    ],
)
def test_a_corrupt_store_is_rebuilt(tmp_path, corrupt):
    computed_texts = []

    def compute(texts):
        computed_texts.extend(texts)
        return np.array(texts, float)[:, None] * np.arange(100)

    texts = [str(index) for index in range(200)]
    expected = Memo("Multiplying", compute, tmp_path)(texts)
    (path,) = tmp_path.glob("*.sqlite")
    path.write_bytes(corrupt(path.read_bytes()))
    for _ in range(2):
        np.testing.assert_array_equal(Memo("Multiplying", compute, tmp_path)(texts), expected)
    computed_texts.clear()
    np.testing.assert_array_equal(Memo("Multiplying", compute, tmp_path)(texts), expected)
    assert not computed_texts
