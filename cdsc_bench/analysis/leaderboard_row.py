"""A row of a leaderboard, for a measured entry or a published result."""

from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import asdict

from cdsc_bench.analysis.entry_set import EntrySet
from cdsc_bench.data.benchmark import Benchmark
from cdsc_bench.data.suite import PublishedResult
from cdsc_bench.errors import InputError
from cdsc_bench.registry.model_cards import Contamination
from cdsc_bench.results.summary import Summary, pair_seeds

MetricValues = dict[str, float | None]


class PublishedComparison(Struct, frozen=True):
    """The published result that a measured entry reproduces."""

    name: str
    citation: str
    accuracy: float
    difference: float
    """The entry's accuracy minus the paper's."""
    gain: float | None
    """The paper's accuracy minus its accuracy for the entry's baseline."""
    protocol: str | None
    """How the protocols differ, if they do."""


class LeaderboardRow(Struct, frozen=True, kw_only=True):
    """One row of a leaderboard. Scores are fractions, and unknown values are None.

    `margin`, `gain` and `tied` refer to the ranking metric. A positive `gain` is an improvement.
    """

    name: str
    label: str
    """The name, with a suffix if other rows share it."""
    origin: Literal["measured", "published"]
    rank: int | None = None
    tied: bool | None = None
    """Whether the entry is not significantly different from the leader. None for the leader."""
    complete: bool
    unranked: str | None = None
    stale: bool = False
    """Whether the code, a library or an input file has changed since the entry ran."""
    accuracy: float
    margin: float | None = None
    """Half the width of the 95% interval."""
    spread: float | None = None
    """The standard deviation of the accuracy over seeds."""
    clean_accuracy: float | None = None
    macro_f1: float | None = None
    baseline: str | None = None
    gain: float | None = None
    paper: PublishedComparison | None = None
    seeds: int | None = None
    seeded: bool | None = None
    """False if every seed gives the same result."""
    seconds: float | None = None
    seconds_per_seed: float | None = None
    seconds_is_lower_bound: bool | None = None
    """True if both times may omit the cost of cached features."""
    peak_memory_mb: float | None = None
    backend: str | None = None
    device: str | None = None
    cores: int | None = None
    precision: str | None = None
    source_labels: int | None = None
    uses_target: bool | None
    pretrained: str | None = None
    revision: str | None = None
    parameters: dict[str, Any] | None = None
    code: str | None = None
    versions: dict[str, str] | None = None
    places: Sequence[str] = ()
    command: str | None = None
    citation: str | None = None
    protocol: str | None = None
    tasks: dict[str, MetricValues]
    metrics: MetricValues
    """By name, the stored metrics, such as `log_loss`, and the requested ones."""
    title: str
    """A short name for display, which no other row has."""
    pretrained_title: str | None = None
    uses_only_word_embeddings: bool = False
    training_data: str | None = None
    """What the pretrained model was trained on."""
    contamination: Contamination | None = None
    """Whether the pretrained model was trained on the suite's dataset."""
    external: bool = False
    """Whether the predictions were made outside the harness, and passed to `score`."""
    usage: dict[str, int] = {}
    """The replies and tokens of a language model, summed over all tasks and seeds."""


def build_measured_row(
    entry_set: EntrySet, label: str, baselines: Sequence[Summary]
) -> LeaderboardRow:
    """Build the row of a measured entry, without its rank and interval.

    Args:
        entry_set: The set that contains the entry.
        label: The entry's label in `entry_set`.
        baselines: The gain is measured against the first of these that has all the entry's tasks.

    Returns:
        The row.
    """
    benchmark, summary = entry_set.benchmark, entry_set.summaries[label]
    configuration = summary.entry.configuration
    pretrained = configuration.pretrained
    gains = (_compute_gain(entry_set, summary, baseline) for baseline in baselines)
    metrics, task_metrics = _collect_metrics(entry_set, summary)
    return LeaderboardRow(
        name=configuration.name,
        label=label,
        origin="measured",
        complete=summary.complete,
        unranked=configuration.unranked,
        stale=bool(entry_set.versions[label].is_stale),
        **asdict(summary.scores),
        spread=summary.seed_std,
        baseline=configuration.baseline,
        gain=next((gain for gain in gains if gain is not None), None),
        paper=_compare_with_published(benchmark, summary),
        seeds=summary.seed_count,
        seeded=summary.seeded,
        seconds=summary.seconds,
        seconds_per_seed=summary.seconds_per_seed,
        seconds_is_lower_bound=summary.seconds_is_lower_bound,
        peak_memory_mb=summary.peak_memory_mb,
        backend=configuration.backend or None,
        device=summary.device,
        cores=summary.cores,
        precision=configuration.precision or None,
        source_labels=summary.source_labels,
        uses_target=configuration.uses_target,
        pretrained=pretrained.model if pretrained else None,
        revision=(pretrained and pretrained.revision) or None,
        parameters=configuration.parameters,
        code=configuration.code,
        versions=summary.versions,
        places=entry_set.entry_sources[label],
        command=None if configuration.external else _format_run_command(entry_set, summary),
        external=configuration.external,
        usage=summary.sum_usage(),
        tasks=task_metrics,
        metrics=metrics,
        title=entry_set.titles.by_label[label],
        uses_only_word_embeddings=_uses_only_word_embeddings(entry_set, configuration.method),
        **_describe_model(entry_set, pretrained.model if pretrained else None),
    )


def build_published_rows(entry_set: EntrySet) -> list[LeaderboardRow]:
    """Return the published rows, best first. A non-standard benchmark has none."""
    results = _get_published_results(entry_set.benchmark)
    name_counts = Counter(result.name for result in results)
    return [
        LeaderboardRow(
            name=result.name,
            label=result.name,
            origin="published",
            complete=True,
            accuracy=_to_fraction(result.accuracy),
            metrics=dict.fromkeys(entry_set.scorers) | {"accuracy": _to_fraction(result.accuracy)},
            uses_target=result.uses_target,
            pretrained=result.pretrained,
            citation=result.citation,
            protocol=result.protocol,
            tasks={name: {"accuracy": _to_fraction(value)} for name, value in result.tasks.items()},
            title=f"{result.name} ({result.citation})"
            if name_counts[result.name] > 1
            else result.name,
            uses_only_word_embeddings=_uses_only_word_embeddings(
                entry_set, (result.method or "").partition(":")[0]
            ),
            **_describe_model(entry_set, result.pretrained),
        )
        for result in sorted(results, key=lambda result: -result.accuracy)
    ]


def _uses_only_word_embeddings(entry_set: EntrySet, method: str) -> bool:
    try:
        return entry_set.registry.methods[method].uses_only_word_embeddings
    except InputError:
        return False


def _describe_model(entry_set: EntrySet, model: str | None) -> dict[str, Any]:
    """Return the fields of a row that the cards of its pretrained `model` determine."""
    if model is None:
        return {}
    cards, benchmark = entry_set.registry.model_cards, entry_set.benchmark
    contamination: Contamination
    if benchmark.dataset.synthetic:
        contamination = "unseen"
    elif benchmark.suite.data:  # A file may happen to have the name of a dataset.
        contamination = "unknown"
    else:
        contamination = cards.get_contamination(model, benchmark.dataset.name)
    return {
        "pretrained_title": cards.get_title(model),
        "training_data": cards.get_training_data(model),
        "contamination": contamination,
    }


def _format_run_command(entry_set: EntrySet, summary: Summary) -> str:
    configuration = summary.entry.configuration
    command = ["cdsc-bench", "run", *entry_set.cli_arguments, "--method", configuration.name]
    if configuration.oracle_score not in (None, entry_set.benchmark.default_metric):
        command += ["--metric", str(configuration.oracle_score)]
    if summary.seeded:
        command += ["--seeds", str(summary.seed_count)]
    return shlex.join([*command, "--backend", configuration.backend])


def _get_published_results(benchmark: Benchmark) -> Sequence[PublishedResult]:
    published_results = benchmark.suite.published
    return published_results if published_results and benchmark.is_standard else ()


def _collect_metrics(
    entry_set: EntrySet, summary: Summary
) -> tuple[MetricValues, dict[str, MetricValues]]:
    """Return the entry's value of each metric, and the same by task name."""
    metrics, task_metrics = asdict(summary.scores), summary.average_stored_values()
    for name, scorer in entry_set.scorers.items():
        if name in metrics:
            continue
        metrics[name], task_scores = scorer.summarize_entry(summary, task_metrics)
        if name in entry_set.task_metric_names:
            for values, score in zip(task_metrics.values(), task_scores, strict=True):
                values[name] = score
    return metrics, task_metrics


def _compute_gain(entry_set: EntrySet, summary: Summary, baseline: Summary) -> float | None:
    """Return the mean improvement over `baseline` on the entry's tasks, with paired seeds."""
    tasks, metric = list(summary.results), entry_set.ranking_metric
    if not all(task in baseline.results for task in tasks):
        return None
    scorer = entry_set.scorers[metric.name]
    scores = scorer.score_entry(summary).get_scores_by_seed(tasks)
    baseline_scores = scorer.score_entry(baseline).get_scores_by_seed(tasks)
    if not (scores and baseline_scores):
        return None
    values, baseline_values = list(scores.values()), list(baseline_scores.values())
    index_pairs = zip(*pair_seeds(list(scores), list(baseline_scores)), strict=True)
    gains = [metric.sign * (values[left] - baseline_values[right]) for left, right in index_pairs]
    return sum(gains) / len(gains)


def _compare_with_published(benchmark: Benchmark, summary: Summary) -> PublishedComparison | None:
    configuration, results = summary.entry.configuration, _get_published_results(benchmark)
    paper = next((result for result in results if result.method == configuration.name), None)
    if paper is None or not summary.complete:
        return None
    gains = (
        _to_fraction(paper.accuracy - result.accuracy)
        for result in results
        if result.method
        and (result.method, result.citation) == (configuration.baseline, paper.citation)
    )
    differences = [paper.protocol] if paper.protocol else []
    if paper.pretrained != (configuration.pretrained and configuration.pretrained.model):
        differences.append(f"{paper.name} used {paper.pretrained or 'no pretrained model'}.")
    accuracy = _to_fraction(paper.accuracy)
    return PublishedComparison(
        name=paper.name,
        citation=paper.citation,
        accuracy=accuracy,
        difference=summary.scores.accuracy - accuracy,
        gain=next(gains, None),
        protocol=" ".join(differences) or None,
    )


def _to_fraction(percent: float) -> float:
    return round(percent / 100, 6)
