"""A linear classifier on frozen encoder features."""

from __future__ import annotations

from dataclasses import dataclass

from cdsc_bench.numerics import Array, np, scipy


@dataclass(frozen=True)
class LinearProbe:
    """The classifier softmax(features @ weights + bias), on features that are not standardized."""

    weights: Array
    """An array of shape (dimensions, classes)."""
    bias: Array

    def predict_proba(self, features: Array) -> Array:
        """Return a row of class probabilities for each row of `features`."""
        probabilities: Array = scipy.special.softmax(features @ self.weights + self.bias, axis=1)
        return probabilities


class ProbeTrainer:
    """Fits logistic regression on features that are standardized with the source's statistics.

    Each fit starts from the previous solution. The loss is convex, so that only saves iterations.

    Args:
        features: The source's features, with the shape (documents, dimensions).
        labels: The class index of each source document.
        c: The inverse of the L2 penalty.
        balance: Whether all classes have equal weight, both in the source and in the pseudo-labels.
    """

    def __init__(self, features: Array, labels: Array, c: float, balance: bool = False) -> None:
        from sklearn.linear_model import LogisticRegression
        from sklearn.preprocessing import StandardScaler

        self._scaler = StandardScaler()
        self._features = self._scaler.fit_transform(features)
        self._labels = labels
        self._balance = balance
        self._classifier = LogisticRegression(alpha=1 / c, max_iter=1000, warm_start=True)

    def fit_source(self, weights: Array | None = None) -> LinearProbe:
        """Return the probe of the source, whose documents have the sample weights `weights`."""
        if self._balance:
            class_weights = _balance_classes(self._labels)
            weights = class_weights if weights is None else weights * class_weights
        self._classifier.fit(self._features, self._labels, sample_weight=weights)
        return self._export_probe()

    def fit_pseudo_labels(self, features: Array, pseudo_labels: Array) -> LinearProbe:
        """Return the probe of the source together with pseudo-labelled documents.

        Args:
            features: The features of unlabelled documents.
            pseudo_labels: A one-hot row for each of them, or a row of zeros to omit it.
        """
        rows, labels = np.nonzero(pseudo_labels)
        dtype = self._features.dtype
        mean, scale = self._scaler.mean_.astype(dtype), self._scaler.scale_.astype(dtype)
        standardized_features = (features[rows] - mean) / scale
        weights = None
        if self._balance:
            weights = np.r_[_balance_classes(self._labels), _balance_classes(labels)]
        self._classifier.fit(
            np.vstack([self._features, standardized_features]), np.r_[self._labels, labels], weights
        )
        return self._export_probe()

    def _export_probe(self) -> LinearProbe:
        """Fold the standardization into the weights, in float64."""
        weights = self._classifier.coef_.T.astype(float) / self._scaler.scale_[:, None]
        bias = self._classifier.intercept_ - self._scaler.mean_ @ weights
        if len(bias) == 1:  # For two classes, scikit-learn stores only the logit of the second.
            weights, bias = np.pad(weights, ((0, 0), (1, 0))), np.pad(bias, (1, 0))
        return LinearProbe(weights, bias)


def _balance_classes(labels: Array) -> Array:
    """Return sample weights of mean 1 that give each class among `labels` the same total."""
    counts = np.bincount(labels)
    weights: Array = len(labels) / (np.count_nonzero(counts) * counts[labels])
    return weights
