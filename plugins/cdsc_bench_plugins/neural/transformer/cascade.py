"""Early-exit prediction: only low-confidence texts go through the fine-tuned layers."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from cdsc_bench import LabelledDocuments, Memo
from cdsc_bench.numerics import Array
from cdsc_bench_plugins.neural.batches import Batch
from cdsc_bench_plugins.neural.transformer.classifier import EncoderClassifier
from cdsc_bench_plugins.neural.transformer.cloze import ClozeClassifier
from cdsc_bench_plugins.neural.transformer.linear_probe import LinearProbe, ProbeTrainer

PROBE_INVERSE_PENALTY = 0.001


@dataclass(frozen=True, eq=False)
class Cascade:
    """A linear probe on the frozen layers, ensembled with a classifier below a confidence level.

    The threshold is fixed on the source, so a prediction does not depend on the other texts.
    """

    probed_classifier: ClozeClassifier
    """Its frozen layers provide the probe's features."""
    probe: LinearProbe
    threshold: float

    @classmethod
    def fit(
        cls,
        classifier: ClozeClassifier,
        source: LabelledDocuments,
        weights: Array | None,
        quantile: float,
    ) -> Cascade:
        """Fit the probe and its threshold.

        Args:
            classifier: The `probed_classifier`.
            source: The probe's training documents.
            weights: Their sample weights.
            quantile: The quantile of the probe's confidence on `source` that is the threshold.
        """
        compute_features = partial(_compute_features, classifier)
        features = Memo("Encoding the source", compute_features, None)(source.texts)
        probe = ProbeTrainer(features, source.labels, PROBE_INVERSE_PENALTY).fit_source(weights)
        threshold = np.quantile(probe.predict_proba(features).max(axis=1), quantile)
        return cls(classifier, probe, float(threshold))

    def predict_proba(self, texts: list[str], classifier: EncoderClassifier) -> Array:
        """Return a row of class probabilities for each text.

        Args:
            texts: The texts to classify.
            classifier: Below the threshold, the result is the normalized geometric mean of its
                probabilities and the probe's.
        """
        if not self.probed_classifier.get_frozen_parameters():
            # The layers were unfrozen or modified after the probe was fitted.
            return classifier.predict_proba(texts)
        probabilities = self.probe.predict_proba(_compute_features(self.probed_classifier, texts))
        uncertain_rows = np.flatnonzero(probabilities.max(axis=1) < self.threshold)
        if len(uncertain_rows):
            classifier_probabilities = classifier.predict_proba(
                [texts[row] for row in uncertain_rows]
            )
            ensemble = np.sqrt(probabilities[uncertain_rows] * classifier_probabilities)
            probabilities[uncertain_rows] = ensemble / ensemble.sum(axis=1, keepdims=True)
        return probabilities


def _compute_features(classifier: ClozeClassifier, texts: list[str]) -> Array:
    """Concatenate the last frozen layer's state at the mask position and its mean state."""

    def pool_states(batch: Batch) -> Tensor:
        assert classifier.frozen_layers
        rows = []
        for cached_states in classifier.frozen_layers.get_hidden_states(batch):
            states = cached_states.float()
            rows.append(torch.cat([states[classifier.template.mask_position], states.mean(dim=0)]))
        return torch.stack(rows)

    return classifier.encoder.map_batches(classifier.tokenize(texts), pool_states)
