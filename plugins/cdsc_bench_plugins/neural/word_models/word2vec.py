"""Read selected words from a word2vec file, in text or binary format, without loading the rest."""

from __future__ import annotations

import gzip
import io
from collections.abc import Iterator
from pathlib import Path

from cdsc_bench import InputError
from cdsc_bench.numerics import Array, np


def read_word2vec(file: Path, words: list[str]) -> Array:
    """Read the embeddings of some words.

    Args:
        file: The file. Its suffixes select binary format (`.bin`) and compression (`.gz`).
        words: Lower-case words. One that is only in the file with upper-case letters gets the
            first such embedding.

    Returns:
        An array of shape (words, dimensions), with zeros for a word that is not in the file.

    Raises:
        InputError: The file is malformed, or a requested embedding is not finite.
    """
    rows_by_word = {word: row for row, word in enumerate(words)}
    try:
        with gzip.open(file) if file.suffix == ".gz" else file.open("rb") as stream:
            word_count, dimension_count = map(int, stream.readline().split())
            vectors = np.zeros((len(words), dimension_count), np.float32)
            is_binary = ".bin" in file.suffixes
            for word, values in _read_records(stream, word_count, dimension_count, is_binary):
                row = rows_by_word.get(word.lower())
                if row is not None and (word == words[row] or not vectors[row].any()):
                    vector = np.frombuffer(values, "<f4") if is_binary else np.array(values.split())
                    vectors[row] = vector.astype(np.float32).reshape(dimension_count)
    except (ValueError, EOFError, OSError) as error:
        raise InputError(
            f"Can't read {file} as word2vec vectors ({error}). It must start with the line "
            "'COUNT WIDTH', and be named .bin or .bin.gz if it is binary."
        ) from None
    if not np.isfinite(vectors).all():
        raise InputError(f"{file} contains an embedding that is not finite.")
    return vectors


def _read_records(
    stream: io.BufferedIOBase, word_count: int, dimension_count: int, is_binary: bool
) -> Iterator[tuple[str, bytes]]:
    """Yield each word with the unparsed bytes of its embedding."""
    for _ in range(word_count):
        if is_binary:
            word = b""
            while (byte := stream.read(1)) not in (b" ", b""):
                word += byte
            values = stream.read(4 * dimension_count)
        else:
            word, _separator, values = stream.readline().partition(b" ")
        if len(values) < (4 * dimension_count if is_binary else 1):
            raise EOFError(f"the file has fewer than the {word_count} words in its header")
        yield word.strip().decode(errors="replace"), values
