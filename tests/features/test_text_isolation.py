"""No text outside a method's inputs is reachable from those inputs."""

import copy
import gc
import pickle
from types import FunctionType, ModuleType

import numpy as np

from cdsc_bench import Method, Vocabulary, fetch_dataset
from cdsc_bench.contracts import documents as documents_module
from cdsc_bench_plugins.datasets.demo import Demo

from support.helpers import run_in_process


def collect_reachable_bytes(root):
    """Concatenate every string and array buffer that is reachable from `root`, code excepted."""
    visited, pending_objects, contents = {}, [root], []
    while pending_objects:
        node = pending_objects.pop()
        if id(node) in visited or isinstance(node, type | ModuleType | FunctionType):
            continue
        visited[id(node)] = node
        pending_objects += gc.get_referents(node)
        if isinstance(node, str):
            contents.append(node.encode())
        elif isinstance(node, np.ndarray):
            contents.append(node.tobytes())
            pending_objects.append(node.base)
    return b"\n".join(contents)


def test_no_attribute_path_leads_to_another_domain(monkeypatch):
    rows = [row._replace(text=f"{row.text} marker{row.domain}") for row in Demo().read(None)]
    monkeypatch.setattr(Demo, "read", lambda self, directory: rows)
    reachable = []

    class Inspector(Method):
        name = "inspector"
        uses_target = uses_seed = False

        def fit(self, source, target, context):
            self.vocabulary = Vocabulary.fit(source)
            self.inputs = source, target, context, self.vocabulary.transform(source)
            reachable.append(collect_reachable_bytes(self))

        def predict_proba(self, documents):
            features = self.vocabulary.transform(documents)
            assert b"markerdvd" not in collect_reachable_bytes([self, documents, features])
            return np.full((len(documents), 2), 0.5)

    result = run_in_process("demo", [Inspector], tasks=["books:kitchen"], target_split="holdout")
    assert not result.failures
    (content,) = reachable
    assert b"markerbooks" in content
    assert b"markerkitchen" not in content
    assert b"markerdvd" not in content


def test_copied_documents_and_vocabularies_work_without_their_corpus(monkeypatch):
    corpus = fetch_dataset("demo")
    source, target = (
        corpus.get_labelled_documents(np.arange(50)),
        corpus.get_documents(np.arange(50, 80)),
    )
    vocabulary = Vocabulary.fit(source)
    expected = vocabulary.transform(target).toarray()
    pickled_bytes = pickle.dumps((source, target, vocabulary))
    assert corpus.text_index.texts[-1].encode() not in pickled_bytes

    copies = [copy.deepcopy((source, target, vocabulary)), pickle.loads(pickled_bytes)]
    monkeypatch.setattr(documents_module, "_registered_indexes", {})
    for source, target, vocabulary in copies:
        np.testing.assert_array_equal(vocabulary.transform(target).toarray(), expected)
        np.testing.assert_array_equal(Vocabulary.fit(source).transform(target).toarray(), expected)
