"""The reference script: amazon20 in scikit-learn, with a new vectorizer and classifier per task."""

import sys
from itertools import permutations
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB


def read_domain(directory: Path) -> tuple[list[str], np.ndarray]:
    negative, positive = (
        (directory / f"review_{label}").read_text().split("\n")[:-1]
        for label in ("negative", "positive")
    )
    return negative + positive, np.repeat([0, 1], [len(negative), len(positive)])


domains = [read_domain(directory) for directory in sorted(Path(sys.argv[1]).iterdir())]
accuracies = []
for (source_texts, source_labels), (target_texts, target_labels) in permutations(domains, 2):
    vectorizer = CountVectorizer(ngram_range=(1, 2), min_df=4, binary=True)
    model = MultinomialNB().fit(vectorizer.fit_transform(source_texts), source_labels)
    accuracies.append(model.score(vectorizer.transform(target_texts), target_labels))
print(np.mean(accuracies))
