"""Self-training of a linear model, with pseudo-labels that match the target's class prior.

Each round calibrates the target's scores to that prior, then refits on the source and the most
confident pseudo-labels of each class. Scores are computed out of fold, so that a wrong pseudo-label
cannot reinforce itself. Duplicate texts count once, because they would bias the prior's estimate.

A known prior, or a reliable estimate from domain-invariant n-grams, stays fixed. Otherwise the
prior follows the classifier's own predictions, since a wrong fixed prior reduces accuracy more
than pseudo-labelling increases it.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from typing import Annotated, ClassVar

from msgspec import Meta

from cdsc_bench import (
    Context,
    Documents,
    InputError,
    LabelledDocuments,
    Method,
    ModelState,
    NgramState,
    Vocabulary,
    entry_name,
    hookimpl,
)
from cdsc_bench.numerics import Array, np, scipy
from cdsc_bench_plugins.components.class_prior import (
    clip_prior,
    estimate_class_prior,
    shrink_to_source_prior,
)
from cdsc_bench_plugins.components.prior_matching import (
    Calibration,
    reestimate_prior,
    select_by_prior,
)
from cdsc_bench_plugins.components.pseudo_labels import cross_fit_scores
from cdsc_bench_plugins.components.scaled_ridge import NormalizedLinearModel, ScaledRidge
from cdsc_bench_plugins.methods.ranges import Positive, PositiveInt

FOLD_COUNT = 4
INITIAL_PSEUDO_LABEL_FRACTION = 0.3
FINAL_PSEUDO_LABEL_FRACTION = 0.9
SCORE_MOMENTUM = 0.5
PRIOR_UPDATE_RATE = 0.25
"""The weight of each round's new estimate, in a class prior that is not fixed."""
MIN_RELATIVE_UPDATED_PRIOR = 0.02
"""Lower bound on such a prior, relative to uniform. Document weights are divided by it."""
MIN_TARGET_SIZE_KNOWN_PRIOR = 50
"""A smaller target is not pseudo-labelled."""
MIN_TARGET_SIZE_ESTIMATED_PRIOR = 500
"""The same limit when the class prior must be estimated. Chosen on dev12."""
MIN_DOCUMENT_COUNT_FOR_PRUNING = 1000
"""With at least this many documents, the vocabulary's `min_count` is 3 instead of 2."""


@dataclass
class SelfTraining(Method):
    """A linear model that is refitted on its most confident pseudo-labels of the target."""

    name = "self-training"
    entry_title = "Self-training"
    behavior_version: ClassVar[int] = 2
    default_candidate = True
    uses_backend = False

    ratio: str = "estimate"
    """The target's class prior if known, such as 15/85, in the classes' alphabetical order."""
    rounds: Annotated[int, Meta(ge=0)] = 8
    """Number of pseudo-labelling rounds. 0 trains on the source's labels only."""
    longest: PositiveInt = 3
    """Maximum n-gram length, in words."""
    penalty: Positive = 0.5
    """L2 penalty of the ridge regression."""

    def __post_init__(self) -> None:
        self._known_prior = _parse_class_prior(self.ratio)

    def fit(self, source: LabelledDocuments, target: Documents, context: Context) -> None:
        source = source.take(_find_first_indices(zip(source.texts, source.labels, strict=True)))
        if self._known_prior:
            # A known prior describes all rows of the target, so duplicates stay.
            is_small_target = len(target) < MIN_TARGET_SIZE_KNOWN_PRIOR
        else:
            target = target.take(_find_first_indices(target.texts))
            is_small_target = len(target) < MIN_TARGET_SIZE_ESTIMATED_PRIOR
        min_count = 3 if len(source) + len(target) >= MIN_DOCUMENT_COUNT_FOR_PRUNING else 2
        self.vocabulary = Vocabulary.fit(source, target, longest=self.longest, min_count=min_count)
        x_source = self.vocabulary.transform(source, binary=True)
        x_target = self.vocabulary.transform(target, binary=True)
        x = scipy.sparse.vstack([x_source, x_target], format="csr", dtype=np.float32)
        trainer = _Trainer(ScaledRidge(x, len(source.classes), self.penalty), source.labels)
        self.model = trainer.fit_model(np.zeros((len(target), len(source.classes))))
        scores = self.model.predict_scores(x_target)

        if self._known_prior:
            trainer.target_prior = self._validate_known_prior(source.classes)
        elif not is_small_target:
            estimate = estimate_class_prior(x_source, source.labels, x_target)
            trainer.initialize_prior(estimate, scores)

        if is_small_target:
            # Calibrate on the source, then correct the offsets for a known label shift.
            source_scores = self.model.predict_scores(x_source)
            calibration = Calibration.match_prior(source_scores, trainer.source_prior)
            offsets = calibration.offsets + np.log(trainer.target_prior / trainer.source_prior)
            self.calibration = replace(calibration, offsets=offsets)
        else:
            if self.rounds:
                self.model = trainer.run_rounds(scores, self.rounds, context.seed)
                scores = self.model.predict_scores(x_target)
            self.calibration = Calibration.match_prior(scores, trainer.target_prior)
        for class_name, fraction in zip(source.classes, trainer.target_prior, strict=True):
            context.log(f"share of {class_name}", fraction)

    def predict_proba(self, documents: Documents) -> Array:
        x = self.vocabulary.transform(documents, binary=True)
        return self.calibration.predict_proba(self.model.predict_scores(x))

    def save_state(self) -> ModelState:
        return NgramState.from_terms(
            self.vocabulary.terms,
            self.calibration.inverse_temperature * self.model.coefficients,
            self.calibration.offsets,
            feature_scale=self.model.feature_scale,
        )

    @property
    def baseline(self) -> str | None:
        return entry_name(replace(self, rounds=0)) if self.rounds else None

    def _validate_known_prior(self, classes: tuple[str, ...]) -> Array:
        if len(self._known_prior) != len(classes):
            raise InputError(
                f"ratio={self.ratio} has {len(self._known_prior)} values, but needs one for each "
                f"of {', '.join(classes)}."
            )
        return np.array(self._known_prior)


class _Trainer:
    """Fits on the source and the target's pseudo-labels, with class-balanced weights in each."""

    def __init__(self, ridge: ScaledRidge, source_labels: Array) -> None:
        self._ridge = ridge
        self._source_labels = source_labels
        self._is_prior_fixed = True
        self.source_prior = np.bincount(source_labels) / len(source_labels)
        self.target_prior = self.source_prior

    def initialize_prior(self, estimate: Array | None, scores: Array) -> None:
        """Set the target's prior from `estimate`, or from the target's `scores` if it is None."""
        if estimate is None:
            self._is_prior_fixed = False
            estimate = clip_prior(reestimate_prior(scores, self.source_prior))
        self.target_prior = shrink_to_source_prior(estimate, self.source_prior)

    def fit_model(self, pseudo_labels: Array) -> NormalizedLinearModel:
        return self._ridge.fit(*self._build_training_set(pseudo_labels))

    def run_rounds(self, scores: Array, round_count: int, seed: int) -> NormalizedLinearModel:
        """Pseudo-label the target, starting from its `scores`, and return the final model."""
        scores = cross_fit_scores(
            scores,
            self._select_labels,
            self._score_out_of_fold,
            fractions=np.linspace(
                INITIAL_PSEUDO_LABEL_FRACTION, FINAL_PSEUDO_LABEL_FRACTION, round_count
            ),
            fold_count=FOLD_COUNT,
            rng=np.random.default_rng(seed),
            momentum=SCORE_MOMENTUM,
        )
        return self.fit_model(self._select_labels(scores, FINAL_PSEUDO_LABEL_FRACTION))

    def _select_labels(self, scores: Array, fraction: float) -> Array:
        """Update the target's prior unless it is fixed, and return pseudo-labels that match it."""
        if not self._is_prior_fixed:
            change = reestimate_prior(scores, self.target_prior) - self.target_prior
            prior = self.target_prior + PRIOR_UPDATE_RATE * change
            self.target_prior = clip_prior(prior, MIN_RELATIVE_UPDATED_PRIOR)
        return select_by_prior(scores, self.target_prior, fraction)

    def _score_out_of_fold(self, pseudo_labels: Array, folds: Array) -> Array:
        labels, weights = self._build_training_set(pseudo_labels)
        target_rows = np.arange(len(self._source_labels), len(labels))
        weightings = np.repeat(weights[:, None], FOLD_COUNT, axis=1)
        weightings[target_rows, folds] = 0
        scores: Array = self._ridge.fit_predict(labels, weightings)[target_rows, folds]
        return scores

    def _build_training_set(self, pseudo_labels: Array) -> tuple[Array, Array]:
        """Return the label and the weight of each source and target document."""
        labels = np.concatenate([self._source_labels, pseudo_labels.argmax(axis=1)])
        source_weights = 1 / self.source_prior[self._source_labels]
        weights = np.concatenate([source_weights, pseudo_labels @ (1 / self.target_prior)])
        return labels, weights / len(self.source_prior)


def _parse_class_prior(ratio: str) -> list[float]:
    """Return the fractions that `ratio` specifies, or an empty list for "estimate"."""
    if ratio == "estimate":
        return []
    try:
        values = [float(value) for value in ratio.split("/")]
    except ValueError:
        values = []
    if len(values) < 2 or not all(0 < value < float("inf") for value in values):
        raise InputError(
            f"ratio must be 'estimate' or positive numbers, such as 15/85, not {ratio!r}."
        )
    return [value / sum(values) for value in values]


def _find_first_indices(rows: Iterable[Hashable]) -> Array:
    """Return the index of the first occurrence of each distinct row."""
    first_indices: dict[Hashable, int] = {}
    for index, row in enumerate(rows):
        first_indices.setdefault(row, index)
    return np.array(list(first_indices.values()), int)


@hookimpl
def register_methods(register: Callable[[type[Method]], None]) -> None:
    register(SelfTraining)
