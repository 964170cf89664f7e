"""How the scaling of the selector's rows affects ILA and MLA, and how much of that is length.

Rows are divided by their L2 norm to the power `norm_power`: 1 is `ila` and `mla`, 0 is unscaled.
All rows are then multiplied by one constant, to a mean squared norm of 1, so that `rate` suits
every power. The script prints the mean over the tasks of a tuning suite, for seed 0, of:

- the gain in accuracy over `no-adaptation`, in points, with its standard error over the tasks;
- the correlation between a source document's log weight and its log length;
- the gain of the weights' linear regression on log length, and of its residual (both in logs).

Usage: python benchmarks/statistics/row_scaling.py [SUITE]
"""

import sys
import tomllib
from collections import defaultdict
from dataclasses import dataclass
from importlib.resources import files

import numpy as np
from scipy import sparse, stats

from cdsc_bench import Context, fetch_dataset
from cdsc_bench_plugins.backends.cpu import CPU
from cdsc_bench_plugins.methods.ila import ILA
from cdsc_bench_plugins.methods.length_weighted import LengthWeighted
from cdsc_bench_plugins.methods.mla import MLA
from cdsc_bench_plugins.methods.pu import PUIW
from cdsc_bench_plugins.methods.weighting import InstanceWeighting

NORM_POWERS = (1, 0.5, 0)


@dataclass
class ScaledILA(ILA):
    norm_power: float = 1

    def _select_features(self, x_source, x_target):
        matrices = super()._select_features(x_source, x_target)
        if self.norm_power == 1:
            return matrices
        # The rows are binary and normalised, so their former norm is the root of their size.
        matrices = [
            sparse.diags_array(np.sqrt(np.diff(x.indptr)) ** (1 - self.norm_power)) @ x
            for x in matrices
        ]
        scale = np.sqrt(sparse.vstack(matrices).power(2).sum(axis=1).mean())
        return tuple(x / scale for x in matrices)


@dataclass
class ScaledMLA(ScaledILA, MLA):
    pass


@dataclass
class FixedWeighting(InstanceWeighting):
    log_weights: np.ndarray | None = None

    def weights(self, source, target, context):
        return np.exp(self.log_weights)


def load_tasks(suite_name):
    """Yield the source and the target of each task of a built-in suite."""
    suite = tomllib.loads((files("cdsc_bench_suites") / f"{suite_name}.toml").read_text())
    corpus = fetch_dataset(suite["dataset"])
    for task in suite["tasks"]:
        yield [
            corpus.get_labelled_documents(corpus.label_index.get_row_indices(domains.split("+")))
            for domains in task.split("->")
        ]


def measure_task(methods, source, target):
    """Yield each method's name, and its correlation with length and its three gains."""
    context = Context(0, CPU())

    def measure_accuracy(log_weights):
        method = FixedWeighting(log_weights=log_weights)
        method.fit(source, target, context)
        return 100 * (method.predict_proba(target).argmax(axis=1) == target.labels).mean()

    baseline_accuracy = measure_accuracy(np.zeros(len(source)))
    log_lengths = -np.log(LengthWeighted(exponent=1).weights(source, target, context))
    for name, method in methods.items():
        log_weights = np.log(method.weights(source, target, context))
        regression = stats.linregress(log_lengths, log_weights)
        fitted = regression.slope * log_lengths
        parts = log_weights, fitted, log_weights - fitted
        gains = [measure_accuracy(part) - baseline_accuracy for part in parts]
        yield name, [regression.rvalue, *gains]


def main(suite_name="dev-multi12"):
    methods = {"length-weighted": LengthWeighted(), "puiw": PUIW()}
    for name, method_class in {"ila": ScaledILA, "mla": ScaledMLA}.items():
        for power in NORM_POWERS:
            methods[f"{name}, norm_power={power}"] = method_class(norm_power=power)
    rows_by_name = defaultdict(list)
    for source, target in load_tasks(suite_name):
        for name, row in measure_task(methods, source, target):
            rows_by_name[name].append(row)
    print(f"{suite_name:<22}{'correlation':>15}{'gain':>15}{'length only':>15}{'residual':>15}")
    for name, rows in rows_by_name.items():
        cells = map("{:+9.2f} ±{:.2f}".format, np.mean(rows, axis=0), stats.sem(rows))
        print(f"{name:<22}{''.join(cells)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
