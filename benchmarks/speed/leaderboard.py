"""Time `cdsc-bench leaderboard` on the shipped entries, and on a thousand more.

The thousand are copies of the shipped `mla` on amazon20, the largest suite, under other names.
Each is read, summarised and tested against the leader like any other.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time

from msgspec.structs import replace

import cdsc_bench
from cdsc_bench.results.serialization import encode_entry
from cdsc_bench.results.workspace import Workspace
from cdsc_bench.system.file_io import write_atomic

SUITE = "amazon20"


def fill_workspace(workspace: Workspace, entries: int, seeds: int) -> None:
    summary = cdsc_bench.leaderboard(SUITE, places=["shipped"]).entry_set.summaries["mla"]
    entry = summary.entry.filter_results(summary.results, range(seeds))
    for index in range(entries):
        name = f"mla:copy={index}"
        copy = replace(entry, configuration=replace(entry.configuration, name=name))
        write_atomic(workspace.get_entry_path(copy), encode_entry(copy))


def time_leaderboard(workspace: str) -> tuple[float, float]:
    """Return the wall-clock and CPU seconds of the command."""
    command = [sys.executable, "-m", "cdsc_bench", "leaderboard", "--suite", SUITE]
    start_usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    start_time = time.perf_counter()
    subprocess.run([*command, "--workspace", workspace], check=True, stdout=subprocess.DEVNULL)
    wall_seconds = time.perf_counter() - start_time
    end_usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    user_seconds = end_usage.ru_utime - start_usage.ru_utime
    return wall_seconds, user_seconds + end_usage.ru_stime - start_usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeat_count = parser.parse_args().repeats
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    for entries, seeds in [(0, 0), (1000, 3), (1000, 10)]:
        with tempfile.TemporaryDirectory() as directory:
            fill_workspace(Workspace(directory), entries, seeds)
            wall_seconds, cpu_seconds = sorted(
                time_leaderboard(directory) for _ in range(repeat_count)
            )[repeat_count // 2]
        case = f"{entries:,} more, {seeds} seeds each" if entries else "the shipped entries"
        print(f"{case:28} {wall_seconds:5.2f} s  ({cpu_seconds:.2f} s of CPU)")


if __name__ == "__main__":
    main()
