"""Time the small form of `probe` on one task of `dev12`: with an empty cache, and with a full one.

Needs `amazon-dev`, and downloads a model of 90 MB.
"""

import os
import tempfile
import time

from cdsc_bench import Context, fetch_dataset
from cdsc_bench_plugins.backends.cpu import CPU
from cdsc_bench_plugins.methods.probe import Probe

DOCUMENTS_PER_DOMAIN = 1000

corpus = fetch_dataset("amazon-dev")
source, target = (
    corpus.get_labelled_documents(corpus.label_index.get_row_indices([name])[:DOCUMENTS_PER_DOMAIN])
    for name in ("apparel", "music")
)
method = Probe("sentence-transformers/all-MiniLM-L6-v2", max_length=128, c=0.003)
with tempfile.TemporaryDirectory() as directory:
    os.environ["CDSC_BENCH_DATA"] = directory
    for cache_state in "empty", "full":
        start_time = time.perf_counter()
        method.fit(source, target, Context(0, CPU.detect()))
        method.predict_proba(target)
        print(f"{cache_state} cache: {time.perf_counter() - start_time:.1f} s")
