"""The built-in metrics.

They have scikit-learn's definitions, and are tested against it. They do not call it, since every
run computes them, and importing it takes longer than a short run.
"""

from collections.abc import Callable

from cdsc_bench import Metric, hookimpl
from cdsc_bench_plugins.metrics.labels import Accuracy, CleanAccuracy, MacroF1, WorstTaskAccuracy
from cdsc_bench_plugins.metrics.probabilities import Auroc, Brier, CalibrationError, LogLoss


@hookimpl
def register_metrics(register: Callable[[type[Metric]], None]) -> None:
    for metric in Accuracy, CleanAccuracy, MacroF1, WorstTaskAccuracy:
        register(metric)
    for probability_metric in LogLoss, Brier, CalibrationError, Auroc:
        register(probability_metric)
