"""Simulate the type I error, coverage and power of the leaderboard's intervals and tests.

    python benchmarks/statistics/simulation.py [--max-trials N]

A method is correct on a text when a latent Gaussian variable, the sum of a text effect, a seed
effect and their interaction, is below a threshold. The true accuracy is therefore known. With one
seed there is no seed effect, since one fit gives no estimate of it.
"""

import argparse
from dataclasses import dataclass
from itertools import product
from statistics import NormalDist
from types import SimpleNamespace

import numpy as np

from cdsc_bench.analysis.inference import ScoreSample
from cdsc_bench.analysis.significance import InfluenceCalculator
from cdsc_bench.data.corpus import LabelIndex
from cdsc_bench.data.protocol import Protocol
from cdsc_bench.data.suite import Task
from cdsc_bench.registry.discovery import Registry
from cdsc_bench.results.entry import TaskResult
from cdsc_bench.results.summary import Summary

METRICS = Registry().metrics
PROTOCOL = Protocol("simulation", 1, "simulation", "")
TASK = Task.parse("source:target")
DOCUMENT_COUNTS = (1, 4, 24, 200, 6000)
SEED_COUNTS = (1, 2, 3, 10)
MAX_TYPE_I_ERROR = 0.07
MIN_COVERAGE = 0.92
BATCH_SIZE = 100


@dataclass(frozen=True)
class Scenario:
    score: str
    accuracy: float
    seed_std: float = 0.0
    interaction_std: float = 0.5
    minority_fraction: float = 0.5
    max_copies: int = 1


SCENARIOS = {
    "No seed effect": Scenario("accuracy", 0.8),
    "Small seed effect": Scenario("accuracy", 0.8, seed_std=0.1),
    "Large seed effect": Scenario("accuracy", 0.7, seed_std=0.4),
    "Rare errors": Scenario("accuracy", 0.98, seed_std=0.05),
    "Repeated texts": Scenario("clean_accuracy", 0.8, seed_std=0.1, max_copies=4),
    "Macro-F1, 20% minority": Scenario("macro_f1", 0.85, seed_std=0.1, minority_fraction=0.2),
}


@dataclass(frozen=True)
class Rates:
    type_i_error: float
    score_coverage: float
    difference_coverage: float
    power: float
    trial_count: int

    def is_conclusive(self) -> bool:
        """Return whether each error rate is two standard errors below its limit."""
        rates = np.array([self.type_i_error, 1 - self.score_coverage, 1 - self.difference_coverage])
        limits = np.array([MAX_TYPE_I_ERROR, 1 - MIN_COVERAGE, 1 - MIN_COVERAGE])
        return bool(all(rates + 2 * np.sqrt(limits * (1 - limits) / self.trial_count) < limits))


def compute_true_score(scenario: Scenario, accuracy: float) -> float:
    """Return the population score of a method that has `accuracy` on both classes."""
    if scenario.score != "macro_f1":
        return accuracy
    priors = np.array([scenario.minority_fraction, 1 - scenario.minority_fraction])
    return float(np.mean(2 * priors * accuracy / (2 * priors * accuracy + 1 - accuracy)))


def sample_label_index(
    rng: np.random.Generator, scenario: Scenario, document_count: int
) -> LabelIndex:
    """Return a label index with two source rows and `document_count` target rows."""
    copy_counts = rng.integers(1, scenario.max_copies + 1, document_count)
    text_ids = np.repeat(np.arange(document_count), copy_counts)[:document_count]
    labels = (rng.random(document_count) < scenario.minority_fraction)[text_ids]
    return LabelIndex(
        "",
        ("majority", "minority"),
        ("source", "target"),
        label=np.concatenate([[0, 1], labels]),
        domain=np.repeat([0, 1], [2, document_count]),
        text=np.concatenate([[0, 1], text_ids + 2]),
    )


def simulate_scores(
    rng: np.random.Generator,
    scenario: Scenario,
    calculator: InfluenceCalculator,
    accuracy: float,
    seed_count: int,
) -> ScoreSample:
    """Simulate a method with the true `accuracy`, and score it as the leaderboard does."""
    truth = calculator.get_ground_truth(TASK)
    seed_std = scenario.seed_std if seed_count > 1 else 0
    text_count = truth.text_ids.max() + 1
    latent = (
        rng.normal(size=text_count)
        + seed_std * rng.normal(size=(seed_count, 1))
        + scenario.interaction_std * rng.normal(size=(seed_count, text_count))
    )
    total_std = (1 + seed_std**2 + scenario.interaction_std**2) ** 0.5
    is_wrong = latent[:, truth.text_ids] > NormalDist(0, total_std).inv_cdf(accuracy)
    fits = [
        SimpleNamespace(seed=seed, results=[TaskResult.from_predictions(TASK, truth, predicted)])
        for seed, predicted in enumerate(truth.labels ^ is_wrong)
    ]
    return calculator.compute_influence(
        Summary.from_entry(SimpleNamespace(fits=fits), [TASK]), [TASK]
    )


def simulate_rates(
    scenario: Scenario, document_count: int, seed_count: int, max_trial_count: int
) -> Rates:
    """Compare a method with an equal one, and with one that is 3 points less accurate.

    Batches of trials run until all rates are clearly within their limits, or `max_trial_count`.
    """
    rng = np.random.default_rng([document_count, seed_count])
    accuracies = scenario.accuracy, scenario.accuracy, scenario.accuracy - 0.03
    true_score = compute_true_score(scenario, accuracies[0])
    true_difference = true_score - compute_true_score(scenario, accuracies[2])
    outcomes = []
    while True:
        calculator = InfluenceCalculator(
            sample_label_index(rng, scenario, document_count), PROTOCOL, METRICS[scenario.score]()
        )
        method_sample, equal_sample, worse_sample = (
            simulate_scores(rng, scenario, calculator, accuracy, seed_count)
            for accuracy in accuracies
        )
        score, difference = (
            method_sample.compute_estimate(),
            (method_sample - worse_sample).compute_estimate(),
        )
        outcomes.append(
            (
                (method_sample - equal_sample).compute_estimate().significant,
                score.low <= true_score <= score.high,
                difference.low <= true_difference <= difference.high,
                difference.significant and difference.value > 0,
            )
        )
        if len(outcomes) % BATCH_SIZE == 0:
            rates = Rates(*np.mean(outcomes, axis=0), len(outcomes))
            if rates.is_conclusive() or len(outcomes) >= max_trial_count:
                return rates


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--max-trials", type=int, default=2000, help="Limit for each cell.")
    max_trial_count = parser.parse_args().max_trials
    print("scenario", "document_count", "seed_count", *Rates.__annotations__, sep="\t")
    for document_count, name, seed_count in product(DOCUMENT_COUNTS, SCENARIOS, SEED_COUNTS):
        rates = simulate_rates(SCENARIOS[name], document_count, seed_count, max_trial_count)
        cells = (f"{value:.4g}" for value in vars(rates).values())
        print(name, document_count, seed_count, *cells, sep="\t", flush=True)


if __name__ == "__main__":
    main()
