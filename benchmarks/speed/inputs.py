"""Time the reading of each input layout, and a streamed copy of a target, at two sizes."""

import argparse
import logging
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from cdsc_bench import DataFile
from cdsc_bench.data.tabular.parsed_file import parse_data
from cdsc_bench.data.tabular.target_chunks import read_target_chunks
from cdsc_bench.data.tabular.writers import open_table_writer

WORDS_PER_TEXT = 50


def generate_frame(row_count: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    words = np.array([f"word{index}" for index in range(5000)], object)
    return pd.DataFrame(
        {
            "text": list(map(" ".join, rng.choice(words, (row_count, WORDS_PER_TEXT)))),
            "label": rng.choice(["negative", "positive"], row_count),
            "domain": rng.choice(["books", "dvd", "kitchen"], row_count),
        }
    )


def write_layouts(frame: pd.DataFrame, directory: Path) -> None:
    frame.to_csv(directory / "reviews.csv", index=False)
    frame.to_parquet(directory / "reviews.parquet")
    frame.to_json(directory / "reviews.json", orient="records")
    frame.to_json(directory / "reviews.jsonl", orient="records", lines=True)
    (directory / "tables").mkdir()
    for domain, rows in frame.groupby("domain"):
        rows[["text", "label"]].to_csv(directory / "tables" / f"{domain}.csv", index=False)
    for index, text, label, domain in frame.itertuples():
        path = directory / "documents" / domain / label / f"{index}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def copy_target(path: Path) -> None:
    with open_table_writer(path.with_stem("copy"), ["text", "label", "domain"]) as write_rows:
        for chunk in read_target_chunks(DataFile(path)):
            write_rows(chunk.rows)


def measure_cpu_seconds(function: Callable[[], object]) -> float:
    start_time = time.process_time()
    function()
    return time.process_time() - start_time


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[10_000, 100_000])
    logging.disable(logging.WARNING)
    for row_count in parser.parse_args().rows:
        frame = generate_frame(row_count)
        with tempfile.TemporaryDirectory() as directory_name:
            directory = Path(directory_name)
            write_layouts(frame, directory)
            cases = {"read DataFrame": partial(parse_data, DataFile(frame))}
            for path in sorted(directory.iterdir()):
                cases[f"read {path.name}"] = partial(parse_data, DataFile(path))
            for name in "reviews.csv", "reviews.jsonl", "reviews.parquet":
                cases[f"stream {name}"] = partial(copy_target, directory / name)
            for name, function in cases.items():
                print(f"{row_count:>9,} rows  {name:<24}{measure_cpu_seconds(function):6.2f} s")


if __name__ == "__main__":
    main()
