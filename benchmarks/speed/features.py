"""Every feature, through the command line and the Python API, on a small and a very large table.

    python benchmarks/speed/features.py [ROWS ...] [--only REGEX]

The table is that of scaling.py, with three domains, so 180,000 rows make a task ten times as large
as one of `amazon20`. A run takes one task and a study two, with one seed, a warm feature cache and
no MLflow. Only the `read` rows parse the table anew. The API is timed in a process that has already
imported its libraries.

A network gets one epoch, and a transformer 10 steps of a tiny model with random weights, so that
what shows is the cost around the matrix products. fine_tuning.py times those.
"""

import argparse
import logging
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from functools import partial
from pathlib import Path

import pandas as pd
import transformers
from scaling import write_table

import cdsc_bench
from cdsc_bench import DataFile, render
from cdsc_bench.analysis.choices import FORMATS

METHODS = [
    "no-adaptation",
    "kliep",
    "puiw",
    "puis",
    "ila",
    "mla",
    "kmm",
    "length-weighted",
    "logistic",
    "coral",
    "scl",
    "sfa",
    "self-training",
    *(f"{name}:epochs=1" for name in ("dann", "cmd", "cnn-aux", "amn", "hatn")),
    "damsda:epochs=1,features=1000",
    *(
        f"{name}:model=tiny-{{interface}},steps=10"
        for name in ("transformer", "masked-lm", "prompt")
    ),
    "frozen-encoder:model=tiny-{interface}",
]
STUDIES = {
    "few-shot": "no-adaptation",
    "steps": "ila:max_steps=2|5",
    "sensitivity": "puiw:alpha=0.01|0.1",
    "runtime": "no-adaptation",
    "transferability": "no-adaptation",
    "divergence": "ila",
}
ONE_TASK_ARGUMENTS = "--data t.csv --task shop0:shop1 --seeds 1 --no-mlflow"
ONE_TASK_OPTIONS = {"tasks": "shop0:shop1", "seeds": 1, "mlflow": False}


def list_features():
    """Yield each feature's name, its command line and the equivalent Python call."""
    data = DataFile("t.csv")
    two_tasks = ONE_TASK_OPTIONS | {"tasks": ["shop0:shop1", "shop2:shop1"]}

    def render_leaderboard(file, format="table"):
        return render(cdsc_bench.leaderboard(DataFile(file)), format)

    for name in METHODS:
        call = partial(cdsc_bench.run, data, name.format(interface="api"), **ONE_TASK_OPTIONS)
        yield (
            name.partition(":")[0],
            f"run {ONE_TASK_ARGUMENTS} --method {name.format(interface='cli')}",
            call,
        )
    for format in FORMATS:
        command = f"leaderboard --data t.csv --format {format}"
        yield f"leaderboard as {format}", command, partial(render_leaderboard, "t.csv", format)
    yield "audit", "data audit --data t.csv", lambda: render(cdsc_bench.audit(data))
    command = "compare ila mla --data t.csv"
    yield "compare", command, lambda: render(cdsc_bench.compare("ila", "mla", data))
    cdsc_bench.run(data, "no-adaptation", mlflow=False)
    cdsc_bench.submit("no-adaptation", data, to="board")
    yield "verify", "verify board --data t.csv", partial(cdsc_bench.verify, "board", suite=data)
    for name, method in STUDIES.items():
        command = f"study {name} {ONE_TASK_ARGUMENTS} --task shop2:shop1 --method {method}"
        yield f"study {name}", command, partial(cdsc_bench.study, name, data, method, **two_tasks)
    for suffix in "csv", "csv.gz", "jsonl", "parquet", "xlsx":
        yield (
            f"read {suffix}",
            f"leaderboard --data t.{suffix}",
            partial(render_leaderboard, f"t.{suffix}"),
        )


def write_tables(row_count):
    write_table(Path("t.csv"), row_count, domain_count=3)
    frame = pd.read_csv("t.csv")
    frame.to_csv("t.csv.gz", index=False)
    frame.to_json("t.jsonl", orient="records", lines=True)
    frame.to_parquet("t.parquet")
    frame.to_excel("t.xlsx", index=False, engine="xlsxwriter")


def write_model(directory):
    """Save a tiny BERT with new random weights, so that it shares no cached output."""
    tokenizer = transformers.AutoTokenizer.from_pretrained("google-bert/bert-base-uncased")
    tokenizer.save_pretrained(directory)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 1}
    config = transformers.BertConfig(num_hidden_layers=2, **sizes)
    transformers.BertForMaskedLM(config).save_pretrained(directory)


def time_call(function, is_cold):
    for cached_table in Path().glob("data/cache/table-*") if is_cold else ():
        shutil.rmtree(cached_table)
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def measure_features(row_count, name_pattern):
    """Print the seconds of each command and call, which use separate workspaces."""
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        write_tables(row_count)
        write_model("tiny-cli")
        write_model("tiny-api")
        os.environ.update(CDSC_BENCH_DATA=f"{directory}/data", CDSC_BENCH_HOME=f"{directory}/api")
        warm_up_methods = ["no-adaptation", "self-training:rounds=0"]
        cdsc_bench.run(DataFile("t.csv"), warm_up_methods, workspace="warm", **ONE_TASK_OPTIONS)
        for name, arguments, call in list_features():
            if not re.search(name_pattern, name):
                continue
            command = partial(
                subprocess.run,
                [sys.executable, "-m", "cdsc_bench", *arguments.split()],
                env=os.environ | {"CDSC_BENCH_HOME": "cli"},
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                check=True,
            )
            times = (
                f"{time_call(function, name.startswith('read')):.1f}"
                for function in (command, call)
            )
            print(f"| {name} | {row_count:,} | {' | '.join(times)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("rows", nargs="*", type=int, default=[1800, 180_000])
    parser.add_argument("--only", default="", help="compare needs ila and mla too")
    arguments = parser.parse_args()
    logging.getLogger("cdsc_bench").setLevel(logging.ERROR)
    print("| Feature | Rows | Command (s) | Call (s) |\n|---|--:|--:|--:|")
    for size in arguments.rows:
        measure_features(size, arguments.only)
