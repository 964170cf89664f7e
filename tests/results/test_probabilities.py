"""Stored probabilities and their metrics, against scikit-learn."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from scipy.special import softmax
from sklearn import metrics as reference

from cdsc_bench import CorruptFileError
from cdsc_bench.data.suite import Task
from cdsc_bench.registry.discovery import Registry
from cdsc_bench.results.entry import TaskResult
from cdsc_bench.results.metrics import GroundTruth, get_stored_metrics

TASK = Task.from_domains(["a"], ["b"])
METRICS = get_stored_metrics(Registry())


def build_result(labels, probabilities):
    classes, ids = tuple("abcdef"[: probabilities.shape[1]]), np.arange(len(labels))
    truth = GroundTruth(classes, labels, ids, ids, np.ones(len(labels)), 2)
    return TaskResult.from_probabilities(TASK, truth, probabilities, METRICS)


def simulate_output(seed, document_count, class_count, scale):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(document_count) % class_count
    logits = rng.normal(size=(document_count, class_count)) + np.eye(class_count)[labels]
    return labels, softmax(scale * logits, axis=1)


def compute_reference_metrics(labels, probabilities):
    is_binary = probabilities.shape[1] == 2
    scores = probabilities[:, 1] if is_binary else probabilities
    confidences, is_correct = probabilities.max(axis=1), probabilities.argmax(axis=1) == labels
    bins = [(15 * confidences > index) & (15 * confidences <= index + 1) for index in range(15)]
    return {
        "log_loss": reference.log_loss(labels, probabilities),
        "brier": reference.brier_score_loss(labels, scores),
        "auroc": reference.roc_auc_score(labels, scores, multi_class="ovr"),
        "ece": sum(
            rows.mean() * abs(confidences[rows].mean() - is_correct[rows].mean())
            for rows in bins
            if rows.any()
        ),
    }


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 1000),
    document_count=st.sampled_from([6, 50, 2000]),
    class_count=st.sampled_from([2, 3, 6]),
    scale=st.sampled_from([0, 1e-9, 0.1, 1, 30, 300, 1e5]),
)
def test_metrics_are_exact_and_preserved_by_quantization(seed, document_count, class_count, scale):
    labels, probabilities = simulate_output(seed, document_count, class_count, scale)
    result = build_result(labels, probabilities)
    expected, decoded_probabilities = (
        compute_reference_metrics(labels, probabilities),
        result.unpack_probabilities(),
    )
    assert result.metrics == pytest.approx(expected, abs=1e-12)
    assert compute_reference_metrics(labels, decoded_probabilities) == pytest.approx(
        expected, abs=0.001
    )
    assert (decoded_probabilities.argmax(axis=1) == probabilities.argmax(axis=1)).all()
    assert (result.predictions.unpack() == probabilities.argmax(axis=1)).all()
    assert np.abs(decoded_probabilities - probabilities).max() < 0.02


@pytest.mark.parametrize("scale", [1, 30])
def test_two_class_probabilities_take_about_a_byte(scale):
    result = build_result(*simulate_output(0, 6000, 2, scale))
    assert len(result.probabilities.data) < 1.5 * 6000


def test_auroc_is_undefined_on_one_class():
    result = build_result(np.zeros(3, int), np.array([[0.9, 0.1]] * 3))
    assert result.metrics["auroc"] is None
    assert result.metrics["log_loss"] == pytest.approx(-np.log(0.9))


@pytest.mark.parametrize("changes", [{"data": "AAAA"}, {"data": "?"}, {"class_count": 3}])
def test_corrupt_probabilities_are_rejected(changes):
    result = build_result(*simulate_output(0, 50, 2, 1))
    corrupt_result = replace(result, probabilities=replace(result.probabilities, **changes))
    with pytest.raises(CorruptFileError, match="probabilities are corrupt"):
        corrupt_result.unpack_probabilities()
