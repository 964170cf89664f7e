"""DANN, DAmSDA, CMD, CNN-aux, AMN, HATN and their source-only baselines, end to end."""

import re
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from cdsc_bench import (
    Context,
    Documents,
    InputError,
    LabelledDocuments,
    TrainingError,
    check,
    fetch_dataset,
    select_random_holdout,
)
from cdsc_bench_plugins.backends.cpu import CPU
from cdsc_bench_plugins.methods.amn import AMN, MemoryNetwork
from cdsc_bench_plugins.methods.cmd import CMD
from cdsc_bench_plugins.methods.cnn_aux import CNN, CNNAux
from cdsc_bench_plugins.methods.dann import DANN, MLP, DAmSDA
from cdsc_bench_plugins.methods.hatn import HAN, HATN
from cdsc_bench_plugins.methods.word_embedding import WordEmbeddingMethod
from cdsc_bench_plugins.neural.word_models.losses import DomainLoss

from support.helpers import run_in_process

NEURAL_METHODS = [MLP, DANN, DAmSDA, CMD, CNN, CNNAux, MemoryNetwork, AMN, HAN, HATN]
OPINION_WORDS = ["bad", "fair", "good"]
TOPIC_WORDS = [[f"{topic}{letter}" for letter in "abcdefgh"] for topic in ("book", "pan")]
DEVICE_PLUGIN = """\
from cdsc_bench import hookimpl
from cdsc_bench_plugins.backends.torch_backend import TorchBackend

class Device(TorchBackend):
    name = "device"
    detect = classmethod(lambda cls: cls("float32", ({},)))
    device_name = lambda self: "device"

@hookimpl
def register_backends(register):
    register(Device)
"""


@pytest.fixture(scope="module")
def make_method(tmp_path_factory):
    """Return a method factory that supplies a file of random word embeddings where needed."""
    demo_words = re.findall(r"\w+", " ".join(fetch_dataset("demo").text_index.texts).lower())
    check_words = map("".join, product("bdklmnprst", "aeiou", "lmnr", "aio"))
    words = sorted({*demo_words, *check_words, *OPINION_WORDS, *TOPIC_WORDS[0], *TOPIC_WORDS[1]})
    rows = np.random.default_rng(0).normal(size=(len(words), 16)).round(3).astype(str)
    file = tmp_path_factory.mktemp("vectors") / "vectors.txt"
    np.savetxt(file, np.c_[words, rows], "%s", header=f"{len(words)} 16", comments="")

    def build_method(method_class, **parameters):
        defaults = (
            {"model": str(file)}
            if issubclass(method_class, WordEmbeddingMethod)
            else {"features": 60}
        )
        return method_class(**defaults | parameters)

    return build_method


def make_reviews(topic, count=150):
    """Return reviews that consist of one opinion word and three words of the topic."""
    rng, labels = np.random.default_rng(topic), np.arange(count) % 3
    words = [[OPINION_WORDS[label], *rng.choice(TOPIC_WORDS[topic], 3)] for label in labels]
    texts = [" ".join(rng.permutation(text)) for text in words]
    return LabelledDocuments(texts, labels, np.full(count, "a"), tuple(OPINION_WORDS))


def fit_method(method, source=None):
    context = Context(0, CPU())
    method.fit(source or make_reviews(0), Documents(make_reviews(1).texts), context)
    return context


@pytest.mark.parametrize("method_class", NEURAL_METHODS)
def test_method_passes_the_conformance_check(method_class, make_method):
    # With a device backend, `check` starts no worker process, which would import torch again.
    Path("device.py").write_text(DEVICE_PLUGIN)
    backend = "cpu" if method_class is HATN else "device"
    report = check(make_method(method_class, epochs=2), backend=backend, plugins=["device.py"])
    assert {result.status for result in report.results} == {"ok"}


def test_gradient_reversal_keeps_the_domain_loss_at_chance_level(make_method, monkeypatch):
    losses, forward = [], DomainLoss.forward

    def record_loss(*arguments):
        losses.append((loss := forward(*arguments)).item())
        return loss

    monkeypatch.setattr(DomainLoss, "forward", record_loss)
    max_losses = []
    for reversal in (0.0, 1.0):
        losses.clear()
        fit_method(make_method(DANN, reversal=reversal, learning_rate=0.01, batch_size=15))
        max_losses.append(max(losses[len(losses) // 2 :]))
    # Chance level is log 2. Adversarial training oscillates, so compare maxima over many steps.
    assert max_losses[0] < 0.9 * np.log(2) < np.log(2) < max_losses[1]


@pytest.mark.parametrize("method_class", [CNNAux, HATN])
def test_the_pivots_are_the_opinion_words(method_class, make_method):
    method = make_method(method_class, learning_rate=0.01, batch_size=15, epochs=6)
    fit_method(method)
    assert method.embedding_layer.pivots == set(OPINION_WORDS)


def test_training_stops_after_its_patience_and_keeps_the_best_epoch(make_method):
    source, method = make_reviews(0), make_method(MLP, learning_rate=0.03, patience=3)
    source.labels[::2] = np.random.default_rng(0).integers(3, size=75)
    losses = [value for _, value, _ in fit_method(method, source).records]
    assert len(losses) == np.argmin(losses) + 1 + 3 < method.epochs
    held_out = source.take(select_random_holdout(source.texts, 0.1, np.random.default_rng(0)))
    label_probabilities = method.predict_proba(held_out)[np.arange(len(held_out)), held_out.labels]
    assert -np.log(label_probabilities).mean() == pytest.approx(min(losses), abs=1e-5)


def test_entry_records_the_embedding_file_and_its_digest(make_method):
    method = make_method(CNNAux, epochs=1)
    (entry,) = run_in_process("demo", [method], tasks=["books:dvd"], seeds=1).entries
    assert entry.configuration.pretrained.model == method.model
    assert entry.configuration.pretrained.revision.startswith("sha256:")


def test_training_failures_report_their_cause(make_method):
    Path("french.txt").write_text("1 2\nbon 1 2\n")
    with pytest.raises(InputError, match="no embedding for any word"):
        fit_method(CNN(model="french.txt"))
    with pytest.raises(InputError, match="2 distinct source texts, not 1"):
        fit_method(make_method(DANN), make_reviews(0).take([0, 0]))
    with pytest.raises(TrainingError, match="Lower learning_rate"):
        fit_method(make_method(AMN, learning_rate=1e30))
