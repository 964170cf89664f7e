"""The probe's features against plain transformers, and its head against scikit-learn."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from cdsc_bench import Context, Documents, InputError, LabelledDocuments, fetch_dataset
from cdsc_bench_plugins.backends.cpu import CPU
from cdsc_bench_plugins.methods.frozen_encoder import FrozenEncoder
from cdsc_bench_plugins.methods.probe import Probe
from cdsc_bench_plugins.neural.transformer.linear_probe import ProbeTrainer

from support.golden import BERT
from support.helpers import run_in_process
from support.sentence_models import save_sentence_model
from support.tiny_models import save_tiny_model

BACKEND = CPU("float32")
CONTEXT = Context(0, BACKEND)
MEAN_POOLING = {"pooling_mode_cls_token": False, "pooling_mode_mean_tokens": True}


def build_features(method):
    return method.build_features(method.pretrained(), BACKEND)


@torch.no_grad()
def compute_reference_states(directory, text):
    ids = transformers.AutoTokenizer.from_pretrained(directory)(text, return_tensors="pt").input_ids
    output = transformers.AutoModel.from_pretrained(directory)(ids, output_hidden_states=True)
    return [states[0].numpy() for states in output.hidden_states]


@pytest.mark.parametrize("model_type", ["roberta", "distilbert"])
def test_cloze_features_are_the_mask_and_mean_states_at_five_sixths_depth(model_type, tmp_path):
    depth = {"n_layers" if model_type == "distilbert" else "num_hidden_layers": 6}
    directory = save_tiny_model(model_type, tmp_path / "tiny", initializer_range=0.3, **depth)
    texts = [fetch_dataset("demo").text_index.texts[0], ""]
    features = build_features(Probe(directory, max_length=256))
    for text, actual in zip(texts, features.transform(Documents(texts)), strict=True):
        states = compute_reference_states(directory, f"It was <mask>. {text}")[5]
        np.testing.assert_allclose(actual, np.r_[states[3], states.mean(axis=0)], atol=1e-4)
    assert not any(".layer.5." in name for name, _ in features._encoder.named_parameters())


@pytest.mark.parametrize(
    ("pooling", "last_module"), [(MEAN_POOLING, "Normalize"), ({"pooling_mode": "cls"}, None)]
)
def test_sentence_model_uses_its_own_pooling_and_length(pooling, last_module, tmp_path):
    directory = save_sentence_model(BERT, tmp_path / "model", pooling, last_module, max_length=6)
    documents = Documents(["great battery the the the bad plot"])
    (actual,) = build_features(Probe(directory)).transform(documents)
    states = compute_reference_states(directory, "great battery bad plot")[-1]
    mean = states.mean(axis=0)
    expected = mean / np.linalg.norm(mean) if last_module else states[0]
    np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("pooling", "last_module", "template", "message"),
    [
        (MEAN_POOLING, "Dense", None, "modules Transformer, Pooling, Dense"),
        ({"pooling_mode_max_tokens": True}, None, None, "pooling mode 'max_tokens'"),
        (MEAN_POOLING, None, "{mask} {text}", "must contain {text} once, and no other"),
    ],
)
def test_unsupported_sentence_model_is_rejected(pooling, last_module, template, message, tmp_path):
    directory = save_sentence_model(BERT, tmp_path / "model", pooling, last_module)
    with pytest.raises(InputError, match=message):
        build_features(Probe(directory, template=template))


@pytest.mark.parametrize("class_count", [2, 3])
def test_warm_started_head_matches_a_fresh_fit(class_count):
    rng = np.random.default_rng(0)
    labels = np.arange(90) % class_count
    features = 5 + rng.normal(labels[:, None], 2, (90, 6))
    pseudo_labels = np.eye(class_count)[labels[60:]]
    trainer = ProbeTrainer(features[:60], labels[:60], 0.1)
    trainer.fit_pseudo_labels(features[60:], pseudo_labels[:, ::-1])
    pseudo_labels[20:] = 0
    actual = trainer.fit_pseudo_labels(features[60:], pseudo_labels).predict_proba(features)
    standardized_features = StandardScaler().fit(features[:60]).transform(features)
    reference = LogisticRegression(alpha=10, tol=1e-9).fit(standardized_features[:80], labels[:80])
    np.testing.assert_allclose(actual, reference.predict_proba(standardized_features), atol=2e-3)


class NumericFeatures:
    """Reads each text as the numbers that it lists, and records the texts."""

    def __init__(self):
        self.texts = set()

    def transform(self, documents):
        self.texts.update(documents.texts)
        return np.array([text.split() for text in documents.texts], float)


def fit_on_numbers(source_rows, labels, target_rows, **parameters):
    method = Probe(str(BERT), c=0.01, **parameters)
    method.build_features = lambda *_: NumericFeatures()
    source_texts, target_texts = (
        [" ".join(map(str, row)) for row in rows] for rows in (source_rows, target_rows)
    )
    source = LabelledDocuments(source_texts, labels, np.zeros(len(labels)), ("a", "b"))
    method.fit(source, Documents(target_texts), CONTEXT)
    return method, Documents(target_texts)


def test_rounds_learn_features_that_are_informative_only_in_the_target():
    rng = np.random.default_rng(0)
    source_labels, target_labels = np.arange(300) % 2, (np.arange(600) < 480).astype(int)
    source, target = rng.normal(size=(300, 9)), rng.normal(size=(600, 9))
    source[:, 0] += 2 * source_labels - 1
    target += 2 * target_labels[:, None] - 1
    accuracies = []
    for rounds in 0, 4:
        method, documents = fit_on_numbers(source, source_labels, target, rounds=rounds)
        accuracies.append(np.mean(method.predict_proba(documents).argmax(axis=1) == target_labels))
    assert accuracies[0] < 0.9 < 0.97 < accuracies[1]


def test_balance_keeps_a_weak_probe_from_collapsing_to_one_class():
    rng = np.random.default_rng(0)
    labels = np.arange(300) % 2
    source, target = rng.normal(size=(2, 300, 9))
    source[:, 0] += labels
    target[:, 0] += labels + 0.5
    target[:, 1:] += 1
    accuracies = []
    for balance in False, True:
        method, documents = fit_on_numbers(source, labels, target, balance=balance)
        accuracies.append(np.mean(method.predict_proba(documents).argmax(axis=1) == labels))
    assert accuracies[0] < 0.55 < 0.65 < accuracies[1]


@pytest.mark.parametrize(("target_size", "expected_count"), [(0, 0), (1, 1), (50, 7)])
def test_at_most_max_target_texts_are_encoded(target_size, expected_count):
    rows = np.random.default_rng(0).normal(size=(70, 2))
    target = rows[20 : 20 + target_size]
    method, _ = fit_on_numbers(rows[:20], np.arange(20) % 2, target, max_target_texts=7)
    assert len(method.features.texts) == 20 + expected_count


def test_baseline_has_no_rounds_and_is_fitted_once_per_source():
    method = Probe(str(BERT), c=0.1, rounds=2, fraction=0.5, max_target_texts=9)
    assert method.baseline == f"probe:model={BERT},c=0.1,rounds=0"
    outcome = run_in_process("demo", [method, method.baseline], seeds=2, dry_run=True)
    baseline_jobs = [job for job in outcome.jobs if job.entry.name == method.baseline]
    assert len(baseline_jobs) == len({task.source for task in outcome.suite.tasks})
    assert len(outcome.jobs) - len(baseline_jobs) == 2 * len(outcome.suite.tasks)
    assert not baseline_jobs[0].entry.configuration.uses_target


@pytest.mark.parametrize("method_class", [Probe, FrozenEncoder])
def test_loaded_state_predicts_the_same_and_caches_nothing(
    method_class, source, tmp_path, monkeypatch
):
    directory = shutil.copytree(BERT, tmp_path / "model")
    method = method_class(str(directory))
    method.fit(source, source, CONTEXT)
    state, expected = method.save_state(), method.predict_proba(source)
    monkeypatch.setenv("CDSC_BENCH_DATA", str(tmp_path / "unused"))
    loaded_method = replace(method)
    loaded_method.load_state(state, BACKEND)
    np.testing.assert_allclose(loaded_method.predict_proba(source), expected, atol=1e-5)
    assert not (tmp_path / "unused").exists()

    (directory / "README.md").write_text("Another revision.")
    with pytest.raises(InputError, match="the saved model was trained on sha256:"):
        replace(method).load_state(state, BACKEND)
