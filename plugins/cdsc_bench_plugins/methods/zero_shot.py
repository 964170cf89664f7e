"""Zero-shot classification with a local model, from the class names alone."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from cdsc_bench import (
    Backend,
    Context,
    Documents,
    InputError,
    LabelledDocuments,
    Method,
    ModelState,
    Pretrained,
    hookimpl,
)
from cdsc_bench.numerics import Array, np, scipy
from cdsc_bench_plugins.components.instructions import DEFAULT_QUESTION, Instruction
from cdsc_bench_plugins.methods.ranges import SequenceLength
from cdsc_bench_plugins.methods.transformer import EncoderMethod
from cdsc_bench_plugins.neural.features import CachedOutputs, SentenceEmbeddings
from cdsc_bench_plugins.neural.sentence_model import read_sentence_model

if TYPE_CHECKING:
    from cdsc_bench_plugins.neural.transformer.answer_scorer import AnswerScorer

SIMILARITY_SCALE = 20
"""The factor from cosine similarities to logits, with which most sentence models are trained."""


@dataclass(frozen=True)
class AnswerProbabilities(CachedOutputs):
    """The probability that a language model answers `instruction` with each class name."""

    progress_description = "Classifying texts"

    instruction: Instruction
    max_length: int

    @cached_property
    def _scorer(self) -> AnswerScorer:
        from cdsc_bench_plugins.neural.transformer.answer_scorer import AnswerScorer

        return AnswerScorer(self.pretrained, self.backend, self.instruction, self.max_length)

    def _encode_texts(self, texts: list[str]) -> Array:
        return self._scorer.predict_proba(texts)


@dataclass
class ZeroShot(EncoderMethod):
    """Classify with a local language model or sentence-embedding model, without any labels.

    A causal or sequence-to-sequence model is asked `question`, and may answer only with a class
    name. A sentence-embedding model compares each text with each class's description.
    """

    name = "zero-shot"
    entry_title = "{model} zero-shot"
    uses_source = uses_target = uses_seed = False

    model: str = "Qwen/Qwen2.5-1.5B-Instruct"
    """An instruction-tuned model or a sentence-embedding model, on the hub or in a directory."""
    max_length: SequenceLength = 384
    """A longer text keeps this many tokens, half from each end."""
    question: str = DEFAULT_QUESTION
    """What a language model is asked about each text."""
    descriptions: dict[str, str] | None = None
    """Descriptions by class name, as JSON: {"spam": "An unsolicited advertisement"}."""

    def fit(self, source: LabelledDocuments, target: Documents, context: Context) -> None:
        self._prepare_outputs(source.classes, self.pretrained(), context.backend)

    def save_state(self) -> ModelState:
        return ModelState({}, {**self.export_pretrained(), "classes": self._classes})

    def load_state(self, state: ModelState, backend: Backend) -> None:
        pretrained = self.restore_pretrained(state.values)
        self._prepare_outputs(tuple(state.values["classes"]), pretrained, backend)
        self._outputs: CachedOutputs = replace(self._outputs, use_cache=False)

    def _prepare_outputs(
        self, classes: tuple[str, ...], pretrained: Pretrained, backend: Backend
    ) -> None:
        instruction = Instruction.from_parameters(self.question, classes, self.descriptions)
        self._classes = classes
        self._class_embeddings: Array | None = None
        config = read_sentence_model(pretrained)
        if config is None:
            self._outputs = AnswerProbabilities(pretrained, backend, instruction, self.max_length)
            return
        if self.question != type(self).question:
            raise InputError(
                f"`question` has no effect on the sentence-embedding model {self.model}. "
                "Use `descriptions`."
            )
        self._outputs = SentenceEmbeddings(pretrained, backend, config, self.max_length)
        class_texts = [
            description or re.sub(r"\b-\b|_", " ", name)
            for name, description in zip(classes, instruction.descriptions, strict=True)
        ]
        self._class_embeddings = _normalize_rows(self._outputs.transform(Documents(class_texts)))

    def predict_proba(self, documents: Documents) -> Array:
        outputs = self._outputs.transform(documents)
        if self._class_embeddings is None:
            return outputs
        similarities = _normalize_rows(outputs) @ self._class_embeddings.T
        probabilities: Array = scipy.special.softmax(SIMILARITY_SCALE * similarities, axis=1)
        return probabilities


def _normalize_rows(rows: Array) -> Array:
    normalized_rows: Array = rows / np.linalg.norm(rows.astype(float), axis=1, keepdims=True)
    return normalized_rows


@hookimpl
def register_methods(register: Callable[[type[Method]], None]) -> None:
    register(ZeroShot)
