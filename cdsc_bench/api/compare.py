"""Test whether two entries differ."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Unpack

from msgspec.structs import replace

from cdsc_bench.analysis.comparison import (
    Comparison,
    run_paired_tests,
    run_t_test,
    sample_disagreements,
)
from cdsc_bench.analysis.labels import resolve_label
from cdsc_bench.api.entry_loading import load_entry_sets, resolve_entry_sources
from cdsc_bench.data.benchmark import Benchmark, ProtocolOverrides, SuiteLike
from cdsc_bench.errors import InputError
from cdsc_bench.registry.discovery import Registry
from cdsc_bench.results.workspace import Workspace
from cdsc_bench.system.paths import StrPath


def compare(
    a: str,
    b: str,
    suite: SuiteLike,
    *,
    tasks: Iterable[str] = (),
    leave_one_out: bool = False,
    metric: str | None = None,
    examples: int = 0,
    places: Iterable[str] = (),
    experiment: str | None = None,
    plugins: Iterable[StrPath] = (),
    workspace: StrPath | None = None,
    **overrides: Unpack[ProtocolOverrides],
) -> Comparison:
    """Test two measured entries against each other, on the tasks and seeds that both have.

    Args:
        a: The name or the title of the first entry. Differences are `a - b`.
        b: The name or the title of the second entry.
        suite: The name of a suite, the path of its TOML file, or a `DataFile`.
        tasks: Tasks of the suite, or any others on its dataset, such as `"a+b:c"`. By default,
            those of the suite.
        leave_one_out: Whether to hold out each domain in turn, with all others as the source.
        metric: The name of the metric to test. By default, the suite's `rank_by`.
        examples: The number of documents to list on which the entries disagree. Only a positive
            value needs the corpus.
        places: Where to read entries: any of "workspace", "mlflow" and "shipped". Empty means all.
        experiment: The MLflow experiment to read, or None for the default.
        plugins: Plugin files to load, in addition to the installed plugins.
        workspace: The workspace directory. The default is `$CDSC_BENCH_HOME`, if it is set.
        **overrides: Changes to the suite's protocol: `source_size`, `source_draw`, `target_size`
            and `target_split`.

    Returns:
        The difference with its 95% interval and p-value, for each task and for the mean.

    Raises:
        InputError: `a` or `b` is unknown, ambiguous or a published result, or the two have no
            results in common, or `metric` is unknown or needs probabilities that one lacks.
    """
    registry = Registry(plugins)
    benchmark = Benchmark.open(suite, registry, **overrides)
    benchmark = benchmark.select_metrics([metric] if metric else [], registry)
    (entry_set,) = load_entry_sets(
        [benchmark],
        registry,
        Workspace(workspace),
        resolve_entry_sources(places),
        experiment,
        tasks=tasks,
        leave_one_out=leave_one_out,
    )
    published_names = {result.name for result in benchmark.suite.published}
    for name in a, b:
        if name in published_names and name not in entry_set.summaries:
            raise InputError(
                f"{name!r} is a published result, which has no predictions to compare."
            )
    a, b = (resolve_label(name, entry_set.titles, registry.methods) for name in (a, b))
    comparison = run_paired_tests(entry_set, a, b)
    staleness_caveats = [
        f"The code, a library or an input file of {label} has changed since it ran. Run it again."
        for label in dict.fromkeys([a, b])
        if entry_set.check_version(
            entry_set.summaries[label], entry_set.entry_sources[label]
        ).is_stale
    ]
    comparison = replace(
        comparison,
        caveats=comparison.caveats + staleness_caveats,
        t_test=run_t_test([task.estimate.value for task in comparison.tasks.values()]),
    )
    if examples <= 0:
        return comparison
    texts = _load_texts(entry_set.benchmark)
    return replace(
        comparison, examples=sample_disagreements(entry_set, comparison, texts, examples)
    )


def _load_texts(benchmark: Benchmark) -> Sequence[str]:
    local_digest = benchmark.load().protocol.digest
    if local_digest != benchmark.protocol.digest:
        raise InputError(
            f"The entries have the data digest {benchmark.protocol.digest}, but the local corpus "
            f"has {local_digest}. Omit --examples."
        )
    return benchmark.corpus.text_index.texts
