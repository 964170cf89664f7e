"""How the time and memory of `run --data` and `predict` grow with the rows of a table.

    python benchmarks/speed/scaling.py [ROWS ...]

Each command runs in one process, with an empty cache and no MLflow. The table is synthetic: four
domains, two classes, and 20 to 100 words per text from a Zipf vocabulary of 100,000.
"""

import csv
import os
import random
import subprocess
import sys
import tempfile
import time
from itertools import accumulate
from pathlib import Path

WORDS = [f"w{rank}" for rank in range(1, 100_001)]
ZIPF_CUMULATIVE_WEIGHTS = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))
COMMANDS = {
    "leaderboard": "leaderboard --data table.csv",
    "run no-adaptation": "run --data table.csv --method no-adaptation --debug --no-mlflow",
    "run ila": "run --data table.csv --method ila --debug --no-mlflow",
    "predict": "predict --method no-adaptation --source table.csv --target table.csv "
    "--output out.csv",
}


def write_table(file: Path, row_count: int, domain_count: int = 4) -> None:
    rng = random.Random(0)
    with file.open("w", newline="") as output:
        writer = csv.writer(output)
        writer.writerow(["text", "label", "domain"])
        for _ in range(row_count):
            label, domain = rng.choice(["good", "bad"]), f"shop{rng.randrange(domain_count)}"
            words = rng.choices(WORDS, cum_weights=ZIPF_CUMULATIVE_WEIGHTS, k=rng.randint(20, 100))
            indicator_words = [f"{prefix}{rng.randrange(50)}" for prefix in (label, domain)]
            writer.writerow([" ".join(words + indicator_words), label, domain])


def measure_command(command: str, directory: Path) -> tuple[float, float, float]:
    """Return the wall-clock seconds, CPU seconds and peak memory in MB of `command`."""
    with tempfile.TemporaryDirectory() as data_directory, tempfile.TemporaryFile("w+") as log:
        start_time = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, "-m", "cdsc_bench", *command.split()],
            cwd=directory,
            env={
                **os.environ,
                "CDSC_BENCH_HOME": data_directory,
                "CDSC_BENCH_DATA": data_directory,
            },
            stdout=log,
            stderr=log,
        )
        _, status, usage = os.wait4(process.pid, 0)
        wall_seconds = time.perf_counter() - start_time
        if status:
            log.seek(0)
            sys.exit(log.read())
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return wall_seconds, usage.ru_utime + usage.ru_stime, peak_bytes / 1e6


def main(row_counts: list[int]) -> None:
    print("| Command | Rows | Wall (s) | CPU (s) | Peak memory (MB) |\n|---|--:|--:|--:|--:|")
    for row_count in row_counts:
        with tempfile.TemporaryDirectory() as directory:
            write_table(Path(directory, "table.csv"), row_count)
            for name, command in COMMANDS.items():
                wall_seconds, cpu_seconds, peak_memory_mb = measure_command(
                    command, Path(directory)
                )
                print(
                    f"| {name} | {row_count:,} | {wall_seconds:.1f} | "
                    f"{cpu_seconds:.1f} | {peak_memory_mb:,.0f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [30_000, 300_000])
