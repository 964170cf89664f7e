"""Select among the settings of a method without target labels.

Each rule holds out a fifth of the source's texts, and scores every setting on them:

    source      Source validation: the accuracy of a fit on the other texts.
    weighted    Importance-weighted validation: each text has the weight p_target(x) / p_source(x).
    reverse     Reverse validation: the accuracy of a second fit, on the first's pseudo-labelled
                target.

The first setting with the best score is then fitted on the whole source.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from cdsc_bench.contracts.documents import Documents, LabelledDocuments
from cdsc_bench.contracts.method import Context, Method
from cdsc_bench.data.splits import select_stratified_holdout
from cdsc_bench.errors import InputError
from cdsc_bench.evaluation.fitting import fit_clone, fit_predict, make_child_context
from cdsc_bench.features.ngrams import Vocabulary
from cdsc_bench.numerics import Array, Sparse, np, scipy
from cdsc_bench.registry.method_spec import entry_name

VALIDATION_FOLD_COUNT = 5
"""The reciprocal of the fraction of source texts that is held out for validation."""


class SelectedMethod(Method):
    """A method whose `fit` selects one of `settings` by a label-free `rule`, and fits it."""

    def __init__(self, settings: Sequence[Method], rule: str) -> None:
        self.settings = tuple(settings)
        self.rule = rule

    def fit(self, source: LabelledDocuments, target: Documents, context: Context) -> None:
        scores = self.score_settings(source, target, context)
        for index, score in enumerate(scores):
            context.log("validation_accuracy", score, index)
        self.chosen_setting = self.settings[np.argmax(scores)]
        final_context = replace(make_child_context(context, "chosen"), records=context.records)
        self.fitted_method = fit_clone(self.chosen_setting, source, target, final_context)

    def predict_proba(self, documents: Documents) -> Array:
        return self.fitted_method.predict_proba(documents)

    def score_settings(
        self, source: LabelledDocuments, target: Documents, context: Context
    ) -> list[float]:
        """Return the validation accuracy of each setting under `rule`.

        Raises:
            InputError: No class of `source` has two distinct texts.
        """
        is_held_out = select_stratified_holdout(
            source.texts, source.labels, VALIDATION_FOLD_COUNT, context.seed
        )
        if not is_held_out.any():
            raise InputError(
                f"The source is too small for the rule {self.rule!r}: it has only one distinct "
                "text per class, so none can be held out."
            )
        train, validation = source.take(~is_held_out), source.take(is_held_out)
        weights = None
        if self.rule == "weighted":
            weights = estimate_density_ratio(train, target, validation)
        scores = []
        for index in range(len(self.settings)):
            predicted = self._predict_validation(
                index, train, target, _drop_labels(validation), context
            )
            scores.append(float(np.average(predicted == validation.labels, weights=weights)))
        return scores

    def _predict_validation(
        self,
        index: int,
        train: LabelledDocuments,
        target: Documents,
        validation: Documents,
        context: Context,
    ) -> Array:
        """Return the class indices that `settings[index]` predicts for `validation`."""
        setting = self.settings[index]
        forward_context = make_child_context(context, f"forward-{index}")
        if self.rule == "reverse":
            pseudo_labelled = LabelledDocuments(
                list(target.texts),
                fit_predict(setting, train, target, target, forward_context).argmax(axis=1),
                domains=np.full(len(target), "target"),
                classes=train.classes,
                text_index_key=target.text_index_key,
            )
            backward_context = make_child_context(context, f"backward-{index}")
            probabilities = fit_predict(
                setting, pseudo_labelled, _drop_labels(train), validation, backward_context
            )
        else:
            probabilities = fit_predict(setting, train, target, validation, forward_context)
        predicted: Array = probabilities.argmax(axis=1)
        return predicted


def get_chosen_name(model: Method) -> str | None:
    """Return the entry name of the setting that a fitted `model` selected, if it selects one."""
    return entry_name(model.chosen_setting) if isinstance(model, SelectedMethod) else None


def estimate_density_ratio(source: Documents, target: Documents, documents: Documents) -> Array:
    """Return p_target(x) / p_source(x) for each of `documents`.

    The estimate is the odds of a class-balanced logistic regression of `target` against `source`,
    with an L2 penalty of 1/2, on binary unigram features of unit norm.
    """
    from sklearn.linear_model import LogisticRegression

    vocabulary = Vocabulary.fit(source, target, longest=1, min_count=2)

    def build_features(batch: Documents) -> Sparse:
        features = vocabulary.transform(batch, binary=True)
        term_counts = np.diff(features.indptr)
        features.data /= np.sqrt(np.repeat(term_counts, term_counts))
        return features

    features = scipy.sparse.vstack([build_features(source), build_features(target)])
    domain_labels = np.repeat([0, 1], [len(source), len(target)])
    classifier = LogisticRegression(class_weight="balanced", tol=1e-8, max_iter=1000)
    classifier.fit(features, domain_labels)
    ratios: Array = np.exp(classifier.decision_function(build_features(documents)))
    return ratios


def _drop_labels(documents: Documents) -> Documents:
    return Documents(documents.texts, text_index_key=documents.text_index_key)
