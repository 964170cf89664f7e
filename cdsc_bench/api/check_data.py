"""The synthetic corpus of `check`, and the scenarios in which a method is fitted on it."""

from __future__ import annotations

import random
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from functools import cache
from itertools import product

from cdsc_bench.contracts.backend import Backend
from cdsc_bench.contracts.dataset import Row
from cdsc_bench.contracts.documents import Documents, LabelledDocuments, TextIndex
from cdsc_bench.contracts.method import Method
from cdsc_bench.data.corpus import Corpus, build_corpus, encode_rows
from cdsc_bench.evaluation.fitting import clone_and_seed, open_fit_context, to_output_array
from cdsc_bench.numerics import Array

SOURCE_DOMAINS = ("north", "south")
TARGET_DOMAINS = ("east",)
UNSEEN_DOMAINS = ("west",)
DOCUMENTS_PER_DOMAIN = 60
SENTIMENT_WORDS = {
    "negative": ("bad", "poor", "awful", "dull"),
    "positive": ("good", "great", "lovely", "superb"),
    "neutral": ("fair", "average", "plain", "ordinary"),
}
EDGE_CASE_TEXTS = (
    "",
    "?!",
    "I",
    "Très déçu, ça ne marche pas",
    "这本书非常好看",
    "هذا الكتاب رائع",
    "Отличная книга",
    "👍👍",
    "on and " * 1000,
)


@dataclass(frozen=True)
class CheckScenario:
    """The inputs of one fit. Each check varies one of them.

    Attributes:
        method: The unfitted method.
        backend: The backend to compute on.
        target_domains: The domains whose texts are passed to `fit` as its target.
        seed: The seed of the fit.
        class_count: The number of classes, 2 or 3.
        has_edge_cases: Whether each domain also contains `EDGE_CASE_TEXTS`.
        swap_labels: Whether the source's first and last labels are exchanged.
        passes_source: Whether `fit` gets the source's documents, or only its classes.
    """

    method: Method
    backend: Backend
    target_domains: tuple[str, ...]
    seed: int = 0
    class_count: int = 2
    has_edge_cases: bool = False
    swap_labels: bool = False
    passes_source: bool = True

    def get_documents(self, domains: tuple[str, ...] = TARGET_DOMAINS) -> Documents:
        """Return a new copy of the unlabelled documents of `domains`."""
        corpus = _generate_corpus(self.class_count, self.has_edge_cases)
        return corpus.get_documents(corpus.label_index.get_row_indices(domains))

    def get_source(self) -> LabelledDocuments:
        """Return a new copy of the labelled source."""
        corpus = _generate_corpus(self.class_count, self.has_edge_cases)
        source = corpus.get_labelled_documents(corpus.label_index.get_row_indices(SOURCE_DOMAINS))
        if self.swap_labels:
            return replace(source, labels=self.class_count - 1 - source.labels)
        return source

    def get_fit_inputs(self) -> tuple[LabelledDocuments, Documents]:
        """Return new copies of the source and the target that `fit` gets."""
        source = self.get_source() if self.passes_source else self.get_source().take([])
        return source, self.get_documents(self.target_domains)

    def fit(self) -> FittedScenario:
        """Fit a copy of `method`. Unlike `fit_clone`, let it mutate its inputs, to detect that."""
        model = clone_and_seed(self.method, self.seed)
        source, target = self.get_fit_inputs()
        with open_fit_context(self.seed, self.backend) as context:
            model.fit(source, target, context)
        return FittedScenario(self, model, source, target)

    def fit_predict(self) -> Array:
        """Fit a copy of `method`, and return its probabilities on `TARGET_DOMAINS`."""
        return self.fit().predict()


@dataclass(frozen=True)
class FittedScenario:
    """A fitted `model`, with the `source` and `target` objects that were passed to its `fit`."""

    scenario: CheckScenario
    model: Method
    source: LabelledDocuments
    target: Documents

    def predict(self, documents: Documents | None = None) -> Array:
        """Return a copy of the output on `documents`, by default those of `TARGET_DOMAINS`.

        Raises:
            InputError: The output is not finite, or has the wrong shape.
        """
        if documents is None:
            documents = self.scenario.get_documents()
        document_count = len(documents)
        with redirect_stdout(sys.stderr):
            output = self.model.predict_proba(documents)
        return to_output_array(output, document_count, self.scenario.class_count).copy()


@cache
def _generate_corpus(class_count: int, has_edge_cases: bool) -> Corpus:
    labels = list(SENTIMENT_WORDS)[:class_count]
    corpus = build_corpus(encode_rows(_generate_rows(labels, has_edge_cases)))
    # The features of a text index without a digest are not cached on disk.
    return replace(corpus, text_index=TextIndex(corpus.text_index.texts))


def _generate_rows(labels: list[str], has_edge_cases: bool) -> Iterator[Row]:
    """Yield noisy rows, since probabilities that saturate at 0 or 1 would hide differences."""
    rng = random.Random(0)
    vocabulary = list(map("".join, product("bdklmnprst", "aeiou", "lmnr", "aio")))
    zipf_weights = [1 / rank for rank in range(1, len(vocabulary) + 1)]
    # A topic is a frequency ranking of the vocabulary. Each domain has one, and samples the others.
    domains = SOURCE_DOMAINS + TARGET_DOMAINS + UNSEEN_DOMAINS
    topics = {domain: rng.sample(vocabulary, len(vocabulary)) for domain in domains}
    for domain, domain_topic in topics.items():
        for label in labels * (DOCUMENTS_PER_DOMAIN // len(labels)):
            sentiments = rng.choices([label, label, *labels], k=3)
            words = [rng.choice(SENTIMENT_WORDS[sentiment]) for sentiment in sentiments]
            topic = rng.choice([domain_topic, domain_topic, domain_topic, *topics.values()])
            for ranking in (vocabulary, topic):
                words += rng.choices(ranking, zipf_weights, k=rng.randint(3, 10))
            yield Row(" ".join(rng.sample(words, len(words))), label, domain)
        if has_edge_cases:
            for text in EDGE_CASE_TEXTS:
                yield Row(text, rng.choice(labels), domain)
