"""Source-only logistic regression, and the base class that SCL and SFA build on it."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from cdsc_bench import (
    Context,
    Documents,
    LabelledDocuments,
    Method,
    ModelState,
    NgramState,
    Vocabulary,
    hookimpl,
)
from cdsc_bench.numerics import Array, Sparse, np, scipy
from cdsc_bench_plugins.components.baseline import source_only_baseline
from cdsc_bench_plugins.components.sparse_features import fit_source_vocabulary
from cdsc_bench_plugins.methods.ranges import Positive, PositiveInt

MAX_PROJECTED_FEATURES = 250_000
"""Limits memory use: the projection has a dense row per n-gram."""


@source_only_baseline
@dataclass
class Logistic(Method):
    """Logistic regression on source unigrams and bigrams: the baseline of scl, sfa and coral."""

    name: ClassVar[str] = "logistic"
    entry_title: ClassVar[str] = "Logistic regression"
    uses_target: ClassVar[bool] = False
    uses_seed = uses_backend = False
    default_candidate = True
    libraries = ("sklearn",)

    min_count: PositiveInt = 4
    """Minimum number of occurrences of an n-gram."""
    c: Positive = 0.3
    """Inverse of the L2 regularisation strength."""

    def fit(self, source: LabelledDocuments, target: Documents, context: Context) -> None:
        from sklearn.linear_model import LogisticRegression

        self.vocabulary = fit_source_vocabulary(source, self.min_count)
        self.classifier = LogisticRegression(alpha=1 / self.c, solver="newton-cg")
        self.classifier.fit(self._extract_training_features(source, target), source.labels)
        self.class_columns = np.eye(len(source.classes))[self.classifier.classes_]

    def _extract_training_features(self, source: Documents, target: Documents) -> Sparse:
        return self._extract_features(source)

    def _extract_features(self, documents: Documents) -> Sparse:
        return self.vocabulary.transform(documents, binary=True)

    def predict_proba(self, documents: Documents) -> Array:
        probabilities = self.classifier.predict_proba(self._extract_features(documents))
        return np.asarray(probabilities @ self.class_columns)

    def save_state(self) -> ModelState:
        weights, bias = self.classifier.coef_.T, self.classifier.intercept_
        if len(bias) == 1:  # A binary classifier stores only the logit of its second class.
            weights, bias = np.pad(weights, ((0, 0), (1, 0))), np.pad(bias, (1, 0))
        terms, weights = self._get_term_weights(weights)
        is_known_class = self.class_columns.any(axis=0)
        bias = np.where(is_known_class, bias @ self.class_columns, -np.inf)
        return NgramState.from_terms(terms, weights @ self.class_columns, bias)

    def _get_term_weights(self, feature_weights: Array) -> tuple[list[str], Array]:
        """Return n-grams, and weights for them that are equivalent to `feature_weights`."""
        return self.vocabulary.terms, feature_weights


@dataclass
class ProjectionMethod(Logistic):
    """Classifies [x, x P], with a projection P that is learnt from both domains."""

    uses_target: ClassVar[bool] = True
    memory_gb = 3.0

    @abstractmethod
    def fit_projection(
        self, x_source: Sparse, x_target: Sparse, labels: Array, terms: list[str]
    ) -> Array:
        """Learn P.

        Args:
            x_source: Binary features of the source.
            x_target: The same features of the target.
            labels: Class index of each source document.
            terms: The n-gram of each feature.

        Returns:
            An array of shape (features, dimensions).
        """

    def fit(self, source: LabelledDocuments, target: Documents, context: Context) -> None:
        self.joint_vocabulary = Vocabulary.fit(
            source, target, min_count=self.min_count, limit=MAX_PROJECTED_FEATURES
        )
        x_source, x_target = (
            self.joint_vocabulary.transform(documents, binary=True)
            for documents in (source, target)
        )
        self.projection = self.fit_projection(
            x_source, x_target, source.labels, self.joint_vocabulary.terms
        )
        context.log("dimensions", self.projection.shape[1])
        super().fit(source, target, context)

    def _extract_features(self, documents: Documents) -> Sparse:
        projected = self.joint_vocabulary.transform(documents, binary=True) @ self.projection
        blocks = [super()._extract_features(documents), scipy.sparse.csr_array(projected)]
        return scipy.sparse.hstack(blocks, format="csr")

    def _get_term_weights(self, feature_weights: Array) -> tuple[list[str], Array]:
        source_terms, joint_terms = self.vocabulary.terms, self.joint_vocabulary.terms
        terms = sorted({*source_terms, *joint_terms})
        row_by_term = {term: row for row, term in enumerate(terms)}
        source_weights, projected_weights = np.split(feature_weights, [len(source_terms)])
        weights = np.zeros((len(terms), feature_weights.shape[1]))
        weights[[row_by_term[term] for term in source_terms]] = source_weights
        weights[[row_by_term[term] for term in joint_terms]] += self.projection @ projected_weights
        return terms, weights


def compute_left_singular_vectors(matrix: Array, count: int) -> Array:
    """Compute the leading left singular vectors of a tall matrix from its Gram matrix.

    Args:
        matrix: An array with more rows than columns.
        count: Maximum number of vectors. The rank of `matrix` also limits it.

    Returns:
        The vectors as columns, by descending singular value.
    """
    eigenvalues, eigenvectors = np.linalg.eigh(matrix.T @ matrix)
    indices = np.flatnonzero(eigenvalues > 1e-10 * eigenvalues.max(initial=0))[::-1][:count]
    return np.asarray(matrix @ (eigenvectors[:, indices] / np.sqrt(eigenvalues[indices])))


@hookimpl
def register_methods(register: Callable[[type[Method]], None]) -> None:
    register(Logistic)
