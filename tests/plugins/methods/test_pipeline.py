"""`PipelineMethod`, compared with the scikit-learn pipeline that it wraps."""

from dataclasses import dataclass

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from cdsc_bench import Context, fetch_dataset
from cdsc_bench_plugins.backends.cpu import CPU
from cdsc_bench_plugins.methods.pipeline import PipelineMethod


@pytest.fixture(scope="module")
def task():
    corpus = fetch_dataset("demo")
    source = corpus.get_labelled_documents(corpus.label_index.get_row_indices(["books"]))
    target = corpus.get_documents(corpus.label_index.get_row_indices(["dvd"]))
    return source, target


def build_forest_pipeline(seed):
    return make_pipeline(TfidfVectorizer(), RandomForestClassifier(5, random_state=seed))


def fit_predict_wrapped(pipeline, source, target, seed=0):
    @dataclass
    class Wrapper(PipelineMethod):
        def pipeline(self):
            return pipeline

    method = Wrapper()
    method.fit(source, target.take([]), Context(seed, CPU()))
    return method.predict_proba(target)


def test_job_seed_overrides_random_state_without_mutating_the_pipeline(task):
    source, target = task
    pipeline = build_forest_pipeline(42)
    expected = build_forest_pipeline(7).fit(source.texts, source.labels).predict_proba(target.texts)
    assert np.array_equal(fit_predict_wrapped(pipeline, source, target, seed=7), expected)
    assert pipeline[-1].random_state == 42
    assert not hasattr(pipeline[0], "vocabulary_")


def test_classifier_without_predict_proba_returns_one_hot_predictions(task):
    source, target = task
    svm = make_pipeline(TfidfVectorizer(), LinearSVC(random_state=0))
    probabilities = fit_predict_wrapped(svm, source, target)
    expected = svm.fit(source.texts, source.labels).predict(target.texts)
    assert np.array_equal(probabilities, np.c_[1 - expected, expected])


def test_class_absent_from_the_source_keeps_its_column(task):
    source, target = task
    probabilities = fit_predict_wrapped(
        build_forest_pipeline(0), source.take(source.labels == 1), target
    )
    assert probabilities.tolist() == [[0, 1]] * len(target)
