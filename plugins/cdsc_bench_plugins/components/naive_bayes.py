"""Multinomial naive Bayes with weighted documents."""

from __future__ import annotations

from dataclasses import dataclass

from cdsc_bench.numerics import Array, Sparse, np, scipy


@dataclass(frozen=True)
class NaiveBayes:
    """The parameters of a fitted multinomial naive Bayes classifier."""

    log_prior: Array
    log_likelihood: Array
    """log p(feature | class), of shape (features, classes)."""

    @classmethod
    def fit(cls, x: Sparse, membership: Array, smoothing: float = 1.0) -> NaiveBayes:
        """Fit a classifier to weighted documents.

        Args:
            x: Feature counts, of shape (documents, features).
            membership: The weight of each document in each class, of shape (documents, classes).
            smoothing: Pseudo-count added to each feature in each class.

        Returns:
            The fitted classifier.
        """
        return cls.from_counts(x.T @ membership, membership.sum(axis=0), smoothing)

    @classmethod
    def from_counts(cls, counts: Array, class_weights: Array, smoothing: float = 1.0) -> NaiveBayes:
        """Build a classifier from sufficient statistics.

        Args:
            counts: Weighted feature counts, of shape (features, classes).
            class_weights: The total document weight of each class.
            smoothing: Pseudo-count added to each element of `counts`.

        Returns:
            The fitted classifier.
        """
        counts = counts + smoothing
        class_weights = class_weights.clip(min=1e-100)
        return cls(np.log(class_weights / class_weights.sum()), np.log(counts / counts.sum(axis=0)))

    def predict_joint_log_proba(self, x: Sparse) -> Array:
        """Return log p(document, class) for each row of `x`, of shape (documents, classes)."""
        log_joint: Array = x @ self.log_likelihood + self.log_prior
        return log_joint

    def predict_proba(self, x: Sparse) -> Array:
        """Return p(class | document) for each row of `x`, of shape (documents, classes)."""
        probabilities: Array = scipy.special.softmax(self.predict_joint_log_proba(x), axis=1)
        return probabilities
