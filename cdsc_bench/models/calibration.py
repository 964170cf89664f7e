"""Temperature scaling (Guo et al. 2017) of a method's probabilities. It changes no label."""

from __future__ import annotations

import zlib
from collections.abc import Sequence

from msgspec import Struct

from cdsc_bench.numerics import Array, np, scipy

MIN_PROBABILITY = 1e-30
MAX_LOG_TEMPERATURE = 7.0
CHECKSUM_TYPE = "<u4"


class Calibration(Struct, frozen=True):
    """Maps probabilities p to `softmax(log(max(p, min_probability)) / temperature)`."""

    temperature: float
    min_probability: float

    @classmethod
    def fit(cls, folds: Sequence[tuple[Array, Array]]) -> Calibration:
        """Minimize the mean of the folds' log losses.

        Args:
            folds: For each fold, its held-out probabilities and their true class indices.
        """

        def compute_loss(log_temperature: float) -> float:
            calibration = cls._from_log_temperature(log_temperature)
            return sum(calibration._compute_log_loss(*fold) for fold in folds)

        bounds = -MAX_LOG_TEMPERATURE, MAX_LOG_TEMPERATURE
        result = scipy.optimize.minimize_scalar(compute_loss, bounds=bounds)
        return cls._from_log_temperature(result.x)

    @classmethod
    def match_accuracy(cls, probabilities: Array, accuracy: float) -> Calibration:
        """Make the mean probability of the predicted classes as near to `accuracy` as possible."""
        lower, upper = -MAX_LOG_TEMPERATURE, MAX_LOG_TEMPERATURE

        def compute_excess(log_temperature: float) -> float:
            calibrated_probabilities = cls._from_log_temperature(log_temperature).apply(
                probabilities
            )
            return float(calibrated_probabilities.max(axis=1).mean() - accuracy)

        if compute_excess(lower) <= 0:
            return cls._from_log_temperature(lower)
        if compute_excess(upper) >= 0:
            return cls._from_log_temperature(upper)
        return cls._from_log_temperature(scipy.optimize.brentq(compute_excess, lower, upper))

    @classmethod
    def _from_log_temperature(cls, log_temperature: float) -> Calibration:
        return cls(float(np.exp(log_temperature)), MIN_PROBABILITY)

    def apply(self, probabilities: Array) -> Array:
        """Return the calibrated form of each row of `probabilities`."""
        return compute_softmax(self._compute_logits(probabilities))

    def _compute_logits(self, probabilities: Array) -> Array:
        logits: Array = np.log(probabilities.clip(min=self.min_probability)) / self.temperature
        return logits

    def _compute_log_loss(self, probabilities: Array, labels: Array) -> float:
        log_probabilities = scipy.special.log_softmax(self._compute_logits(probabilities), axis=1)
        true_log_probabilities = log_probabilities[np.arange(len(labels)), labels]
        # One pseudo-document with a uniform label keeps a fold without errors from fitting 0 and 1.
        return -float(true_log_probabilities.sum() + log_probabilities.mean()) / (len(labels) + 1)


class TargetCalibration(Struct, frozen=True):
    """The calibration of the texts that a method was adapted to.

    A method that trains on pseudo-labels is more confident about those texts than about new ones,
    without being more accurate, so one temperature can't suit both.
    """

    calibration: Calibration
    checksums: bytes
    """The sorted, distinct results of `compute_checksums` for those texts."""

    @classmethod
    def fit(cls, texts: Sequence[str], probabilities: Array, accuracy: float) -> TargetCalibration:
        """Calibrate the `probabilities` of `texts` to their estimated `accuracy`."""
        checksums = np.unique(compute_checksums(texts)).tobytes()
        return cls(Calibration.match_accuracy(probabilities, accuracy), checksums)

    def find_rows(self, texts: Sequence[str]) -> Array:
        """Return the indices of those `texts` that the method was adapted to."""
        known_checksums, checksums = (
            np.frombuffer(self.checksums, CHECKSUM_TYPE),
            compute_checksums(texts),
        )
        indices = np.searchsorted(known_checksums, checksums).clip(max=len(known_checksums) - 1)
        return np.flatnonzero(known_checksums[indices] == checksums)


def compute_checksums(texts: Sequence[str]) -> Array:
    """Return the CRC-32 of each text without its white space. A rare collision is harmless."""
    contents = ("".join(text.split()).encode(errors="replace") for text in texts)
    return np.fromiter(map(zlib.crc32, contents), CHECKSUM_TYPE)


def compute_softmax(logits: Array) -> Array:
    """Return the softmax of each row. Importing SciPy's would double a model's start-up time."""
    exponentials = np.exp(logits - logits.max(axis=1, keepdims=True))
    probabilities: Array = exponentials / exponentials.sum(axis=1, keepdims=True)
    return probabilities
