"""Time the built-in KLIEP against that of `adapt`, which must be installed.

Needs `amazon5`. Both get books and kitchen as 6,000 rows of 5,000 features, one sigma and the
same 100 centres.
"""

import time

import numpy as np
from adapt.instance_based import KLIEP
from scipy import sparse

from cdsc_bench import fetch_dataset
from cdsc_bench_plugins.components.sparse_features import build_binary_features, compute_tf_idf
from cdsc_bench_plugins.methods import kliep

corpus = fetch_dataset("amazon5")
source, target = (
    corpus.get_documents(corpus.label_index.get_row_indices([name]))
    for name in ("books", "kitchen")
)
x_source, x_target = compute_tf_idf(*build_binary_features(source, target, 5000))
dense_source, dense_target = x_source.toarray(), x_target.toarray()
median_distance = np.sqrt(np.median(kliep.compute_squared_distances(x_target, x_target[:100])))

for width in 1 / 8, 1 / 4, 1 / 2:
    sigma = width * median_distance
    reference = KLIEP(gamma=1 / (2 * sigma**2), verbose=0, random_state=0)
    start_time = time.perf_counter()
    reference.fit_weights(dense_source, dense_target)
    adapt_seconds = time.perf_counter() - start_time

    centres = sparse.csr_array(reference.centers_)
    start_time = time.perf_counter()
    distances = (kliep.compute_squared_distances(x, centres) for x in (x_source, x_target))
    objective = kliep.estimate_log_density_ratio(*distances, sigma)[1].mean()
    builtin_seconds = time.perf_counter() - start_time
    print(
        f"sigma {width} of the median: adapt {adapt_seconds:.2f} s, "
        f"built-in {builtin_seconds:.2f} s, {adapt_seconds / builtin_seconds:.0f}x faster; "
        f"mean log w {objective:.4f} "
        f"against {np.log(reference.predict_weights(dense_target)).mean():.4f}"
    )
