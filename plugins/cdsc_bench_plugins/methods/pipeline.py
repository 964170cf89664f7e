"""Base class for methods that wrap a scikit-learn text pipeline."""

from __future__ import annotations

import copy
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

from cdsc_bench import Context, Documents, LabelledDocuments, Method
from cdsc_bench.numerics import Array, np


@dataclass
class PipelineMethod(Method):
    """A scikit-learn pipeline, fitted on the source's texts. The target is not used."""

    uses_target: ClassVar[bool] = False
    uses_backend: ClassVar[bool] = False
    libraries = ("sklearn",)

    @abstractmethod
    def pipeline(self) -> Any:
        """Build the estimator.

        Returns:
            An unfitted scikit-learn estimator from raw texts to classes. The job's seed replaces
            every `random_state` in it.
        """

    def fit(self, source: LabelledDocuments, target: Documents, context: Context) -> None:
        # Copy it, because `pipeline` may return the same object for every fit.
        self.model = copy.deepcopy(self.pipeline())
        seed_parameters = [
            name for name in self.model.get_params() if name.split("__")[-1] == "random_state"
        ]
        self.model.set_params(**dict.fromkeys(seed_parameters, context.seed))
        self.model.fit(source.texts, source.labels)
        self.one_hot = np.eye(len(source.classes))

    def predict_proba(self, documents: Documents) -> Array:
        if not hasattr(self.model, "predict_proba"):
            # Decision values are not probabilities, and their argmax can differ from `predict`.
            return np.asarray(self.one_hot[self.model.predict(documents.texts)])
        class_columns = self.one_hot[self.model.classes_]
        return np.asarray(self.model.predict_proba(documents.texts) @ class_columns)
