"""A deterministic generator of synthetic reviews."""

import random
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from cdsc_bench import Dataset, Row, hookimpl

LABELS = ("negative", "positive")
OPPOSITE_LABELS = {"negative": "positive", "positive": "negative"}
REVIEWS_PER_CLASS = 200
LABEL_AGREEMENT_RATE = 0.85
"""Probability that an opinion word's polarity equals the review's label."""


class Lexicon(NamedTuple):
    """The space-separated words of one domain."""

    products: str
    aspects: str
    negative: str
    positive: str


SHARED_LEXICON = Lexicon(
    "", "", "awful poor disappointing terrible bad", "great excellent lovely good superb"
)
DOMAIN_LEXICONS = {
    "books": Lexicon(
        "novel memoir thriller biography",
        "plot ending prose dialogue opening",
        "dull predictable wordy shallow tedious",
        "gripping moving witty vivid insightful",
    ),
    "dvd": Lexicon(
        "film series documentary comedy",
        "plot ending acting soundtrack picture",
        "dull predictable wooden grainy overlong",
        "gripping moving hilarious stunning sharp",
    ),
    "electronics": Lexicon(
        "camera speaker router tablet",
        "battery screen casing cable design",
        "flimsy unreliable noisy glitchy sluggish",
        "sturdy reliable crisp responsive predictable",
    ),
    "kitchen": Lexicon(
        "blender kettle toaster skillet",
        "handle lid blade finish design",
        "flimsy unreliable noisy leaky rusty",
        "sturdy reliable sharp spotless handy",
    ),
}
OPENING_TEMPLATES = (
    "I bought this {product} last month.",
    "This {product} was a present from my sister.",
    "A friend told me about this {product}.",
    "I have had the {product} for a week now.",
)
OPINION_TEMPLATES = (
    "The {aspect} is {word}.",
    "I found the {aspect} rather {word}.",
    "To be honest, its {aspect} seemed {word} to me.",
    "Everyone at home calls the {aspect} {word}.",
)


class Demo(Dataset):
    """Synthetic reviews in four domains, 400 each. Needs no download.

    Half of the opinion words are domain-independent and half are domain-specific. The polarity of
    "predictable" depends on the domain.
    """

    name = "demo"
    synthetic = True

    def read(self, directory: Path) -> Iterator[Row]:
        rng = random.Random(0)
        for domain, lexicon in DOMAIN_LEXICONS.items():
            for label in LABELS * REVIEWS_PER_CLASS:
                yield Row(_generate_review(rng, lexicon, label), label, domain)


def _generate_review(rng: random.Random, lexicon: Lexicon, label: str) -> str:
    sentences = [rng.choice(OPENING_TEMPLATES).format(product=rng.choice(lexicon.products.split()))]
    for aspect in rng.sample(lexicon.aspects.split(), rng.randint(3, 5)):
        polarity = label if rng.random() < LABEL_AGREEMENT_RATE else OPPOSITE_LABELS[label]
        opinion_words = getattr(rng.choice([SHARED_LEXICON, lexicon]), polarity).split()
        word = rng.choice(opinion_words)
        sentences.append(rng.choice(OPINION_TEMPLATES).format(aspect=aspect, word=word))
    return " ".join(sentences)


@hookimpl
def register_datasets(register: Callable[[type[Dataset]], None]) -> None:
    register(Demo)
