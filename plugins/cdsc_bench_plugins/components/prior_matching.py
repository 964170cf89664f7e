"""Convert a linear model's scores to probabilities and pseudo-labels that match a class prior."""

from __future__ import annotations

from dataclasses import dataclass

from cdsc_bench.numerics import Array, np, scipy

INVERSE_TEMPERATURE = 5.0
"""Logits per standard deviation of the scores."""
MIN_SCORE_STD = 1e-3
SINKHORN_ITERATIONS = 100


@dataclass(frozen=True)
class Calibration:
    """The function `softmax(inverse_temperature * scores + offsets)`."""

    inverse_temperature: float
    offsets: Array

    @classmethod
    def match_prior(cls, scores: Array, prior: Array) -> Calibration:
        """Return the calibration under which the mean prediction on `scores` equals `prior`."""
        inverse_temperature = _compute_inverse_temperature(scores)
        offsets = -inverse_temperature * scores.mean(axis=0)
        kernel = cls(inverse_temperature, offsets).predict_proba(scores).clip(min=1e-100)
        factors = np.ones(len(prior))
        for _ in range(SINKHORN_ITERATIONS):
            factors = prior * len(scores) / (kernel.T @ (1 / (kernel @ factors)))
        return cls(inverse_temperature, offsets + np.log(factors))

    def predict_proba(self, scores: Array) -> Array:
        """Return the class probabilities for `scores`, of shape (documents, classes)."""
        logits = self.inverse_temperature * scores + self.offsets
        probabilities: Array = scipy.special.softmax(logits, axis=1)
        return probabilities


def reestimate_prior(scores: Array, prior: Array) -> Array:
    """Take one EM step on a class prior (Saerens et al. 2002).

    Args:
        scores: The scores of a classifier that was fitted with class-balanced weights.
        prior: The current estimate.

    Returns:
        The mean posterior under `prior`.
    """
    posterior = Calibration(_compute_inverse_temperature(scores), np.log(prior))
    mean: Array = posterior.predict_proba(scores).mean(axis=0)
    return mean


def select_by_prior(scores: Array, prior: Array, fraction: float) -> Array:
    """Pseudo-label the most confident rows of each class, in proportion to a class prior.

    Args:
        scores: Of shape (documents, classes).
        prior: The expected fraction of the rows in each class.
        fraction: The maximum fraction of each class's expected rows to select.

    Returns:
        One-hot rows for the selected documents, and zeros for the others.
    """
    probabilities = Calibration.match_prior(scores, prior).predict_proba(scores)
    predictions = probabilities.argmax(axis=1)
    pseudo_labels = np.zeros(scores.shape)
    for class_index, quota in enumerate(np.ceil(fraction * prior * len(scores)).astype(int)):
        rows = np.argsort(-probabilities[:, class_index], kind="stable")[:quota]
        pseudo_labels[rows, class_index] = predictions[rows] == class_index
    return pseudo_labels


def _compute_inverse_temperature(scores: Array) -> float:
    return INVERSE_TEMPERATURE / max(float(scores.std(axis=0).mean()), MIN_SCORE_STD)
