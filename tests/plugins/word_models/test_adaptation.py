"""Each neural adaptation method uses the target, compared with a control that does not adapt."""

from pathlib import Path

import numpy as np
import pytest

from cdsc_bench import Context, Documents, LabelledDocuments
from cdsc_bench_plugins.backends.cpu import CPU
from cdsc_bench_plugins.methods.amn import AMN
from cdsc_bench_plugins.methods.cmd import CMD
from cdsc_bench_plugins.methods.cnn_aux import CNN, CNNAux
from cdsc_bench_plugins.methods.dann import DANN, MLP, DAmSDA
from cdsc_bench_plugins.methods.hatn import HAN, HATN

# In these three lists, the word at index i indicates class i.
PIVOTS = ["bad", "fair", "good"]
SOURCE_WORDS = ["dull", "readable", "gripping"]
TARGET_WORDS = ["leaky", "usable", "sturdy"]
NEUTRAL_WORDS = [f"book{letter}" for letter in "abcdefgh"]
LABELS = np.arange(150) % 3
EMBEDDING_FILE = "embeddings.txt"
TRAINING = {"learning_rate": 0.01, "batch_size": 15, "epochs": 15, "patience": 15}


@pytest.fixture(autouse=True)
def write_random_embeddings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = [*PIVOTS, *SOURCE_WORDS, *TARGET_WORDS, *NEUTRAL_WORDS]
    rows = np.random.default_rng(0).normal(size=(len(words), 16)).round(3).astype(str)
    np.savetxt(
        Path(EMBEDDING_FILE), np.c_[words, rows], "%s", header=f"{len(words)} 16", comments=""
    )


def make_texts(*word_lists):
    """Return a text per label, with that class's word from each list and two neutral words."""
    rng = np.random.default_rng(0)
    texts = []
    for label in LABELS:
        words = [word_list[label] for word_list in word_lists]
        texts.append(" ".join(rng.permutation([*words, *rng.choice(NEUTRAL_WORDS, 2)])))
    return texts


def fit_predict(method, target_texts, test_texts):
    domains = np.full(len(LABELS), "source")
    source = LabelledDocuments(make_texts(PIVOTS, SOURCE_WORDS), LABELS, domains, tuple(PIVOTS))
    method.fit(source, Documents(target_texts), Context(0, CPU("float32")))
    return method.predict_proba(Documents(test_texts))


def measure_accuracy(method, target_texts, test_texts):
    return (fit_predict(method, target_texts, test_texts).argmax(axis=1) == LABELS).mean()


@pytest.mark.parametrize(
    ("method_class", "control_class", "parameters"),
    [(DAmSDA, MLP, {"features": 200}), (CNNAux, CNN, {"model": EMBEDDING_FILE})],
)
def test_target_only_words_are_classified_only_with_adaptation(
    method_class, control_class, parameters
):
    texts = make_texts(PIVOTS, TARGET_WORDS), make_texts(TARGET_WORDS)
    assert measure_accuracy(method_class(**parameters, **TRAINING), *texts) > 0.9
    assert measure_accuracy(control_class(**parameters, **TRAINING), *texts) < 0.7


def test_gradient_reversal_suppresses_a_word_that_misleads_in_the_target():
    texts = make_texts(PIVOTS, [SOURCE_WORDS[0]] * 3)
    assert measure_accuracy(DANN(reversal=1.0, features=200, **TRAINING), texts, texts) > 0.9
    assert measure_accuracy(DANN(reversal=0.0, features=200, **TRAINING), texts, texts) < 0.85


def test_moment_matching_suppresses_a_word_that_misleads_in_the_target():
    texts = make_texts(PIVOTS, [SOURCE_WORDS[0]] * 3)
    assert measure_accuracy(CMD(weight=1.0, features=200, **TRAINING), texts, texts) > 0.9
    assert measure_accuracy(CMD(weight=0.0, features=200, **TRAINING), texts, texts) < 0.85


@pytest.mark.parametrize(
    ("method_class", "parameters", "expect_dependence"),
    [(AMN, {}, True), (AMN, {"reversal": 0.0}, False), (HATN, {}, True), (HAN, {}, False)],
)
def test_predictions_depend_on_the_target_only_with_adaptation(
    method_class, parameters, expect_dependence
):
    test_texts = make_texts(PIVOTS)
    left, right = (
        fit_predict(
            method_class(model=EMBEDDING_FILE, learning_rate=0.01, epochs=2, **parameters),
            target_texts,
            test_texts,
        )
        for target_texts in (make_texts(TARGET_WORDS), make_texts(SOURCE_WORDS))
    )
    assert (np.abs(left - right).max() > 1e-5) == expect_dependence
