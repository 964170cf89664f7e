"""Time `cdsc-bench score` on 120,000 rows of probabilities, and on ten times as many.

Usage: python benchmarks/speed/score.py [SUITE]
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import cdsc_bench


def write_predictions(test_rows: pd.DataFrame, seed_count: int, path: Path) -> int:
    """Write shuffled probabilities that are about 80% accurate, and return the row count."""
    rng = np.random.default_rng(0)
    first_class, second_class = sorted(test_rows.label.unique())
    table = pd.concat([test_rows.assign(seed=seed) for seed in range(seed_count)])
    logits = rng.normal(np.where(table.pop("label") == second_class, 1.5, -1.5), 1.8)
    table[f"probability_{first_class}"] = 1 / (1 + np.exp(logits))
    table[f"probability_{second_class}"] = 1 / (1 + np.exp(-logits))
    table.sample(frac=1, random_state=rng).to_csv(path, index=False)
    return len(table)


def get_child_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main(suite: str = "amazon20") -> None:
    documents = cdsc_bench.export_data(suite, seed=0)
    test_rows = documents.loc[documents.split == "test", ["task", "id", "label"]]
    for seed_count in 1, 10:
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "predictions.csv")
            row_count = write_predictions(test_rows, seed_count, path)
            command = [sys.executable, "-m", "cdsc_bench", "score", str(path), "--suite", suite]
            command += ["--name", "random", "--workspace", str(Path(directory, "workspace"))]
            start_cpu_seconds, start_time = get_child_cpu_seconds(), time.perf_counter()
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            wall_seconds = time.perf_counter() - start_time
            cpu_seconds = get_child_cpu_seconds() - start_cpu_seconds
        print(f"{row_count:>9,} rows: {cpu_seconds:5.2f} s of CPU, {wall_seconds:5.2f} s elapsed")


if __name__ == "__main__":
    main(*sys.argv[1:])
