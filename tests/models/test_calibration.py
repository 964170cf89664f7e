import numpy as np
import pytest
from scipy.special import softmax

from cdsc_bench.models.calibration import Calibration


@pytest.mark.parametrize("temperature", [0.2, 1, 8])
def test_fit_recovers_a_known_temperature(temperature):
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(5000, 3))
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    calibration = Calibration.fit([(softmax(temperature * logits, axis=1), labels)])
    assert calibration.temperature == pytest.approx(temperature, rel=0.06)


@pytest.mark.parametrize("error_count", [0, 20])
def test_hard_labels_get_their_smoothed_accuracy(error_count):
    probabilities = np.tile([1.0, 0.0], (100, 1))
    labels = (np.arange(100) < error_count).astype(int)
    calibrated_probabilities = Calibration.fit([(probabilities, labels)]).apply(probabilities)
    assert calibrated_probabilities[0, 0] == pytest.approx((100.5 - error_count) / 101, abs=1e-4)


@pytest.mark.parametrize(("accuracy", "expected"), [(0.7, 0.7), (0.1, 0.5), (1, 1)])
def test_mean_confidence_matches_an_attainable_accuracy(accuracy, expected):
    probabilities = np.array([[0.99, 0.01], [0.2, 0.8]])
    calibrated_probabilities = Calibration.match_accuracy(probabilities, accuracy).apply(
        probabilities
    )
    assert calibrated_probabilities.max(axis=1).mean() == pytest.approx(expected, abs=1e-3)
