"""Log the estimated usage of metered services by a run's jobs, before any of them starts."""

from __future__ import annotations

import copy
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from cdsc_bench.contracts.method import Context, is_metered
from cdsc_bench.data.corpus import Corpus
from cdsc_bench.errors import logger
from cdsc_bench.evaluation.fitting import get_visible_source
from cdsc_bench.execution.job import Job
from cdsc_bench.numerics import np


def log_usage_estimates(jobs: Sequence[Job], corpus: Corpus) -> None:
    """Log each entry's total of `Method.estimate_usage` over `jobs`, if its method defines that."""
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    for job in jobs:
        # The number of fits and predictions under a rule depends on its validation splits.
        if job.spec.rule is None and is_metered(job.spec.method_class):
            totals[job.entry.name].update(_estimate_job_usage(job, corpus))
    for name, total in totals.items():
        if amounts := [f"{amount:,.0f} {unit}" for unit, amount in total.items() if amount]:
            logger.info(f"{name} will use about {' and '.join(amounts)}.")


def _estimate_job_usage(job: Job, corpus: Corpus) -> Mapping[str, float]:
    method, seed = copy.deepcopy(job.spec.build_method()), job.seed or 0
    protocol, label_index = job.entry.protocol, corpus.label_index
    source_rows = protocol.get_source_rows(label_index, job.tasks[0], seed)
    source = get_visible_source(method, corpus.get_labelled_documents(source_rows))
    target_rows = [protocol.get_target_rows(label_index, task) for task in job.tasks]
    documents = corpus.get_documents(np.unique(np.concatenate(target_rows)))
    return method.estimate_usage(source, documents, Context(seed, job.backend))
