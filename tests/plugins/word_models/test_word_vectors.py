"""Word embeddings from word2vec files and from transformer models."""

import gzip
from pathlib import Path

import numpy as np
import pytest
import transformers

from cdsc_bench import InputError
from cdsc_bench_plugins.neural.word_models.embeddings import WordEmbeddings, resolve_embeddings

from support.tiny_models import save_tiny_model

EMBEDDINGS = {"Good": [9, 9], "good": [3, 4], "Paris": [0, 2], "PARIS": [2, 0], "déçu": [-1, 1]}


def embed_words(model, words):
    return WordEmbeddings(resolve_embeddings(str(model), None), scale=0.5).embed_words(words)


@pytest.mark.parametrize("name", ["v.txt", "v.vec.gz", "v.bin", "v.bin.gz"])
def test_word2vec_lookup_prefers_the_exact_word_to_the_first_cased_form(name):
    content = b"5 2\n"
    for word, row in EMBEDDINGS.items():
        values = np.array(row, "<f4").tobytes() if "bin" in name else b"%d %d " % tuple(row)
        content += word.encode() + b" " + values + b"\n"
    Path(name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    directions = np.array([[0, 1], [0.6, 0.8], [0, 0], [-(0.5**0.5), 0.5**0.5]])
    actual = embed_words(name, ["paris", "good", "absent", "déçu"])
    np.testing.assert_allclose(actual, directions * 0.5 * 2**0.5, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("glove.txt", b"good 0.1 0.2\n", "COUNT WIDTH"),
        ("short.txt", b"2 2\ngood 1 2\n", "fewer than the 2 words"),
        ("short.bin", b"1 2\ngood 1234", "fewer than the 1 words"),
        ("narrow.txt", b"1 2\ngood 1\n", "size 1"),
        ("plain.gz", b"1 2\ngood 1 2\n", "gzipped"),
        ("nan.txt", b"1 2\ngood nan 2\n", "not finite"),
    ],
)
def test_malformed_word2vec_file_is_rejected(name, content, message):
    Path(name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        embed_words(name, ["good"])


def test_editing_the_file_changes_the_revision():
    revisions = set()
    for content in ("1 1\ngood 1\n", "1 1\ngood 2\n"):
        Path("v.txt").write_text(content)
        revisions.add(resolve_embeddings("v.txt", None).revision)
    assert len(revisions) == 2


def test_projection_preserves_cosine_similarities_of_the_centred_embeddings(tmp_path):
    directory = save_tiny_model("bert", tmp_path / "tiny")
    ids = transformers.AutoTokenizer.from_pretrained(directory).get_vocab()
    table = transformers.AutoModel.from_pretrained(directory).get_input_embeddings().weight.detach()
    words = sorted(word for word in ids if word.isalpha())[:5]
    rows = (table - table.mean(dim=0))[[ids[word] for word in words]].numpy()
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    actual = embed_words(directory, [*words, ""])
    np.testing.assert_allclose(actual[:5] @ actual[:5].T / (32 * 0.25), rows @ rows.T, atol=1e-4)
    assert not actual[5].any()
