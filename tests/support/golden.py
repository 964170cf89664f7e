"""Golden probabilities of the built-in methods, on the demo corpus and tiny models.

After raising a method's `behavior_version`, record it again: python tests/support/golden.py NAME
"""

import sys
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from cdsc_bench import fetch_dataset
from cdsc_bench.evaluation.entry_spec import resolve_entry_specs
from cdsc_bench.evaluation.fitting import fit_clone, open_fit_context, predict_probabilities
from cdsc_bench.execution.job_inputs import compute_code_digest
from cdsc_bench.registry.discovery import Registry
from cdsc_bench_plugins.backends.cpu import CPU

FIXTURES = Path(__file__).parents[1] / "fixtures"
BERT, XLNET = FIXTURES / "models" / "bert", FIXTURES / "models" / "xlnet"
LLAMA = FIXTURES / "models" / "llama"
CLASS_COUNT = 2
WORD_MODEL = f"model={BERT},epochs=2"
FINE_TUNING = "steps=6,batch_size=8,learning_rate=3e-3,max_length=32"
CASES = {
    "no-adaptation": "no-adaptation",
    "kliep": "kliep",
    "puiw": "puiw",
    "puis": "puis",
    "ila": "ila",
    "mla": "mla",
    "kmm": "kmm",
    "length-weighted": "length-weighted",
    "self-training": "self-training",
    "logistic": "logistic",
    "scl": "scl",
    "sfa": "sfa",
    "coral": "coral",
    "select-source": "ila:effective=0.5|0.9@source",
    "select-weighted": "ila:effective=0.5|0.9@weighted",
    "select-reverse": "ila:effective=0.5|0.9@reverse",
    "mlp": "mlp:epochs=2",
    "dann": "dann:epochs=2",
    "cmd": "cmd:epochs=2",
    "damsda": "damsda:epochs=2,features=100",
    "cnn": f"cnn:{WORD_MODEL}",
    "cnn-aux": f"cnn-aux:{WORD_MODEL}",
    "memory-network": f"memory-network:{WORD_MODEL}",
    "amn": f"amn:{WORD_MODEL}",
    "han": f"han:{WORD_MODEL}",
    "hatn": f"hatn:{WORD_MODEL}",
    "frozen-encoder": f"frozen-encoder:model={BERT}",
    "probe": f"probe:model={BERT},depth=0.5,max_target_texts=200",
    "zero-shot": f"zero-shot:model={LLAMA},max_length=32",
    "llm": "llm:model=mock,endpoint=http://127.0.0.1,shots=1,max_characters=200",
    "transformer": f"transformer:model={BERT},{FINE_TUNING}",
    "bert": f"bert:model={BERT},{FINE_TUNING},frozen=0.5,tail=0.5",
    "xlnet": f"xlnet:model={XLNET},{FINE_TUNING}",
    "masked-lm": f"masked-lm:model={BERT},{FINE_TUNING}",
    "prompt": f"prompt:model={BERT},{FINE_TUNING},unsure=0.5",
}


def configure_case(case):
    (spec,) = resolve_entry_specs([CASES[case]], Registry().methods)
    return spec


@contextmanager
def fit_case(spec):
    """Fit on 200 book reviews and adapt to 800 others. Yield the model, and 100 of the latter."""
    corpus = fetch_dataset("demo")
    source = corpus.get_labelled_documents(corpus.label_index.get_row_indices(["books"])[:200])
    target = corpus.get_documents(corpus.label_index.get_row_indices(["electronics", "kitchen"]))
    method = spec.build_method()
    with open_fit_context(0, CPU("float32")) as context, ExitStack() as stack:
        if hasattr(method, "endpoint"):
            from support.chat_server import start_chat_server

            method = replace(method, endpoint=stack.enter_context(start_chat_server()).endpoint)
        yield fit_clone(method, source, target, context), target.take(np.arange(100))


def compute_probabilities(spec):
    with fit_case(spec) as (model, documents):
        return predict_probabilities(model, documents, CLASS_COUNT)


def get_golden_path(case):
    return FIXTURES / "golden" / f"{case}.npz"


def get_code_digest(spec):
    return compute_code_digest(spec.method_class, CPU).digest


def record_case(case):
    spec, path = configure_case(case), get_golden_path(case)
    code = get_code_digest(spec)
    if path.exists() and np.load(path)["code"] == code:
        sys.exit(
            f"{case} is recorded for this behaviour version. Increment `behavior_version` first."
        )
    np.savez(path, probabilities=compute_probabilities(spec), code=code)


if __name__ == "__main__":
    sys.path.append(str(FIXTURES.parent))
    for case in sys.argv[1:]:
        record_case(case)
