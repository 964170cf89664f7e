"""Time the ranking of amazon20 by each metric, and measure the size of stored probabilities."""

import tempfile
import time

import cdsc_bench

SUITE = "amazon20"
METHODS = ["no-adaptation", "logistic"]


def main() -> None:
    with tempfile.TemporaryDirectory() as workspace:
        outcome = cdsc_bench.run(SUITE, METHODS, mlflow=False, workspace=workspace)
        for entry in outcome.entries:
            results = entry.cells().values()
            size = sum(len(result.probabilities.data) for result in results if result.probabilities)
            count = sum(result.predictions.count for result in results)
            print(f"{entry.name:20} {size / count:5.2f} bytes per prediction")
        for metric in cdsc_bench.catalogue().summaries["metrics"]:
            start_time = time.process_time()
            cdsc_bench.leaderboard(SUITE, metrics=[metric], workspace=workspace)
            print(f"{metric:20} {time.process_time() - start_time:5.2f} s of CPU")


if __name__ == "__main__":
    main()
