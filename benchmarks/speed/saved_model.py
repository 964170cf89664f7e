"""Time `train`, and a saved n-gram model against a scikit-learn pipeline with the same features.

    python benchmarks/speed/saved_model.py [--scale N]

Needs `amazon-dev` and `amazon5`. `train` gets the 8,000 reviews of amazon-dev, with software as the
target, an empty cache and its defaults. The models then label new reviews from amazon5.
`--scale 10` trains on ten times the rows instead: further copies with their sentences shuffled.
"""

import argparse
import csv
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

import cdsc_bench

TEXT_COUNTS = (3_000, 30_000)
FILE_ROW_COUNTS = (1, 30_000, 300_000)
TRAIN_COMMAND = "train --data reviews.csv --target-domain software"
# A child's peak memory starts at its parent's, so a small process must launch the command.
LAUNCHER = """import os, subprocess, sys, time
start_time = time.perf_counter()
process = subprocess.Popen([sys.executable, "-m", "cdsc_bench", *sys.argv[1:]], stdout=sys.stderr)
_, status, usage = os.wait4(process.pid, 0)
megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
print(f"{time.perf_counter() - start_time:.2f} s, {usage.ru_utime + usage.ru_stime:.2f} CPU s, "
      f"{megabytes:,.0f} MB")
sys.exit(status != 0)"""


def read_rows(dataset: str) -> list[cdsc_bench.Row]:
    corpus = cdsc_bench.fetch_dataset(dataset)
    documents = corpus.get_labelled_documents(np.arange(len(corpus.label_index.label)))
    labels = [documents.classes[label] for label in documents.labels]
    return list(map(cdsc_bench.Row, documents.texts, labels, documents.domains.tolist()))


def shuffle_sentences(row: cdsc_bench.Row, copy_index: int) -> cdsc_bench.Row:
    sentences = row.text.split(" . ")
    random.Random(f"{copy_index}{row.text}").shuffle(sentences)
    return row._replace(text=f"{' . '.join(sentences)} copy{copy_index}")


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])


def measure_command(command: str, directory: Path) -> str:
    """Return the wall-clock time, the CPU time and the largest process's peak memory."""
    environment = {"CDSC_BENCH_HOME": str(directory), "CDSC_BENCH_DATA": str(directory)}
    process = subprocess.run(
        [sys.executable, "-c", LAUNCHER, *command.split()],
        cwd=directory,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    if process.returncode:
        sys.exit(process.stderr)
    return process.stdout.strip()


def measure_call(predict: Callable, texts: list[str]) -> tuple[float, np.ndarray]:
    """Return the CPU seconds of `predict`, and its class indices."""
    start_time = time.process_time()
    probabilities = predict(texts)
    return time.process_time() - start_time, probabilities.argmax(axis=1)


def compare_with_pipeline(rows: list[cdsc_bench.Row], texts: list[str], directory: Path) -> None:
    """Compare naive Bayes on the same vocabulary. Each timing has a newly loaded model."""
    measure_command(
        f"{TRAIN_COMMAND} --output bayes --method no-adaptation --debug --no-mlflow", directory
    )
    source_texts, labels, _ = zip(*(row for row in rows if row.domain != "software"), strict=True)
    terms = cdsc_bench.Vocabulary.fit(cdsc_bench.Documents(list(source_texts)), min_count=4).terms
    vectorizer = CountVectorizer(vocabulary=terms, ngram_range=(1, 2), binary=True)
    pipeline = make_pipeline(vectorizer, MultinomialNB()).fit(source_texts, labels)
    for text_count in TEXT_COUNTS:
        model = cdsc_bench.load_model(directory / "bayes")
        seconds, predicted = measure_call(model.predict_proba, texts[:text_count])
        pipeline_seconds, expected = measure_call(pipeline.predict_proba, texts[:text_count])
        print(
            f"{text_count:,} texts: {text_count / seconds:,.0f} a second, "
            f"{pipeline_seconds / seconds:.1f}x scikit-learn's; "
            f"{np.sum(predicted != expected)} labels differ",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--scale", type=int, default=1, help="copies of the training data")
    scale = parser.parse_args().scale
    rows = read_rows("amazon-dev")
    rows += [shuffle_sentences(row, index) for index in range(1, scale) for row in rows]
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        write_csv(directory / "reviews.csv", cdsc_bench.Row._fields, rows)
        usage = measure_command(f"{TRAIN_COMMAND} --output model", directory)
        method = cdsc_bench.load_model(directory / "model").method
        print(f"train on {len(rows):,} rows, which chose {method}: {usage}", flush=True)
        texts = [row.text for row in read_rows("amazon5")]
        for row_count in FILE_ROW_COUNTS if scale == 1 else FILE_ROW_COUNTS[:1]:
            new_rows = ([texts[index % len(texts)]] for index in range(row_count))
            write_csv(directory / "new.csv", ["text"], new_rows)
            command = "predict --model model --target new.csv --output out.csv"
            print(f"predict {row_count:,} rows: {measure_command(command, directory)}", flush=True)
        if scale == 1:
            compare_with_pipeline(rows, texts, directory)


if __name__ == "__main__":
    main()
