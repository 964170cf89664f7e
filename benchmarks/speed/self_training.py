"""CPU seconds of one `self-training` run of one task, with 2, 6 and 50 classes.

Usage: python benchmarks/speed/self_training.py

It uses only the public API, so the interpreter of another release can run it for comparison. The
n-gram counts are cached before the timing starts. No score is printed.
"""

import csv
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

import cdsc_bench

WORD_COUNT = 20_000
WORDS_PER_TEXT = 18
CLASS_WORD_FRACTION = 0.2
DOMAIN_SIZES = {"source": 5000, "target": 900}
"""Those of a task of crisis-dev7."""


def write_short_texts(path: Path, class_count: int) -> cdsc_bench.DataFile:
    """Write texts of Zipf-distributed words, some of which depend on the class."""
    rng = np.random.default_rng(0)
    frequencies = 1 / np.arange(1, WORD_COUNT + 1)
    with path.open("w", newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow(["text", "label", "domain"])
        for domain, size in DOMAIN_SIZES.items():
            labels = rng.integers(class_count, size=size)
            ranks = rng.choice(
                WORD_COUNT, (size, WORDS_PER_TEXT), p=frequencies / frequencies.sum()
            )
            is_class_word = rng.random(ranks.shape) < CLASS_WORD_FRACTION
            word_ids = np.where(is_class_word, ranks + 100 * (labels[:, None] + 1), ranks)
            for label, row in zip(labels, word_ids, strict=True):
                writer.writerow([" ".join(f"w{word_id}" for word_id in row), f"c{label}", domain])
    return cdsc_bench.DataFile(str(path))


def measure_cpu_seconds(suite: str | cdsc_bench.DataFile, task: str) -> float:
    """Return the CPU seconds of an in-process run, after one of its baseline."""
    with tempfile.TemporaryDirectory() as workspace:
        run = partial(
            cdsc_bench.run,
            suite,
            tasks=[task],
            seeds=1,
            debug=True,
            mlflow=False,
            workspace=workspace,
        )
        run(["self-training:rounds=0"])
        start_time = time.process_time()
        run(["self-training"])
        return time.process_time() - start_time


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        cases = {"amazon20, books->electronics": ("amazon20", "books:electronics")}
        for class_count in (6, 50):
            data_file = write_short_texts(Path(directory, f"{class_count}.csv"), class_count)
            cases[f"{class_count} classes, short texts"] = (data_file, "source:target")
        for name, (suite, task) in cases.items():
            print(f"{name}: {measure_cpu_seconds(suite, task):.2f} s", flush=True)


if __name__ == "__main__":
    main()
