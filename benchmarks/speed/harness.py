"""Time whole commands, with MLflow, against a plain scikit-learn script. Needs `amazon5`."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from cdsc_bench.system.paths import get_data_directory

COMMAND = [str(Path(sys.executable).with_name("cdsc-bench"))]
AMAZON20 = [*COMMAND, "run", "--suite=amazon20"]
TRIVIAL_PLUGIN = """
import numpy as np
from cdsc_bench import Method, hookimpl

class Trivial(Method):
    name = "trivial"
    def fit(self, source, target, context): pass
    def predict_proba(self, documents): return np.full((len(documents), 2), 0.5)

@hookimpl
def register_methods(register): register(Trivial)
"""


def time_command(command, **environment):
    start_time = time.perf_counter()
    subprocess.run(command, env=os.environ | environment, check=True, capture_output=True)
    return time.perf_counter() - start_time


def measure_peak_gb(command):
    """The largest sum of the resident memory of all the command's processes."""
    process, peak = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL), 0
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            processes = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in processes))
        time.sleep(0.1)
    return peak / 1e9


def measure_median(measure, *arguments):
    return statistics.median(measure(*arguments) for _ in range(5))


def main(scratch_directory):
    corpus = get_data_directory() / "corpora" / "amazon5"
    shutil.copytree(corpus, scratch_directory / "data/corpora/amazon5")
    os.environ.update(
        CDSC_BENCH_DATA=str(scratch_directory / "data"),
        CDSC_BENCH_HOME=str(scratch_directory / "home"),
    )
    time_command([*COMMAND, "run", "--suite=demo", "--method=no-adaptation"])

    def time_from_scratch(command, *directories, **environment):
        for directory in ("home/results", *directories):
            shutil.rmtree(scratch_directory / directory, ignore_errors=True)
        return time_command(command, **environment)

    peer_script = Path(__file__).with_name("plain_sklearn.py")
    peer_seconds = time_command([sys.executable, peer_script, corpus / "raw_data"])

    def report_speedup(name, seconds):
        print(f"{name:32}{seconds:7.2f} s   {peer_seconds / seconds:.2f}x as fast as the script")

    def report_seconds(name, seconds):
        print(f"{name:32}{seconds:7.2f} s")

    report_seconds("scikit-learn script", peer_seconds)
    baseline_command = [*AMAZON20, "--method=no-adaptation"]
    for name, directories in ("cold", ["data/cache"]), ("warm", []):
        seconds = measure_median(time_from_scratch, baseline_command, *directories)
        report_speedup(f"no-adaptation, {name} cache", seconds)
    report_speedup("five methods", time_from_scratch(AMAZON20))
    report_seconds("the same with nothing to do", measure_median(time_command, AMAZON20))
    serial_seconds = time_from_scratch([*AMAZON20, "--jobs=1"], OMP_NUM_THREADS="1")
    report_speedup("one single-threaded worker", serial_seconds)
    for directory in "home/results", "data/cache":
        shutil.rmtree(scratch_directory / directory)
    print(f"{'peak memory, cold cache':32}{measure_peak_gb(AMAZON20):7.2f} GB")

    (plugin := scratch_directory / "trivial.py").write_text(TRIVIAL_PLUGIN)
    trivial_command = [*COMMAND, "run", "--suite=demo", "--method=trivial", "--plugin", plugin]
    seconds_per_job = time_command([*trivial_command, "--seeds=834"]) / (12 * 834)
    print(f"{'10,008 trivial jobs':32}{1000 * seconds_per_job:7.2f} ms each")
    for argument in "--help", "list":
        report_seconds(argument, measure_median(time_command, [*COMMAND, argument]))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(Path(directory))
