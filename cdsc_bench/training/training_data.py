"""Separate a user's data into labelled sources and the texts of one target."""

from __future__ import annotations

import hashlib
import heapq
from collections.abc import Iterable
from dataclasses import dataclass

from cdsc_bench.contracts.dataset import Row
from cdsc_bench.data.corpus import normalize_whitespace
from cdsc_bench.data.tabular.data_file import DataFile, DataLike, to_data_file
from cdsc_bench.data.tabular.names import normalize_name
from cdsc_bench.data.tabular.parsed_file import ParsedFile, parse_data
from cdsc_bench.data.tabular.target_chunks import read_target_chunks
from cdsc_bench.errors import InputError, logger, make_unknown_name_error

MAX_TARGET_TEXTS = 100_000


@dataclass(frozen=True, eq=False)
class TrainingData:
    """The inputs of a fit. It holds no label of the target.

    Attributes:
        source_rows: The rows of the labelled domains, including their unlabelled rows.
        display_names: The spelling in the data of each normalized class name.
        text_column: The name of the column that a target of this data has by default.
        target_name: The target's domain or file.
        target_texts: The target's non-empty texts.
    """

    source_rows: list[Row]
    display_names: dict[str, str]
    text_column: str
    target_name: str
    target_texts: list[str]


def read_training_data(
    data_file: DataFile, target_domain: str | None, target: DataLike | None
) -> TrainingData:
    """Read `data_file`, with `target_domain`, `target` or its unlabelled domain as the target.

    Raises:
        InputError: A file is invalid, or the target is unknown, ambiguous or empty.
    """
    if target_domain is not None and target is not None:
        raise InputError("Pass either --target-domain or --target, not both.")
    ignored_domains = [] if target_domain is None else [normalize_name(str(target_domain))]
    parsed_file = parse_data(
        data_file, require_domain=target is None, unlabelled_domains=ignored_domains
    )
    unused_domains = set(parsed_file.unlabelled_domains)
    text_column = str(data_file.get_target_options().get("text_column", "text"))
    texts: Iterable[str]
    if target is None:
        target_name = _select_target_domain(parsed_file, data_file, ignored_domains)
        unused_domains.remove(target_name)
        texts = (
            normalize_whitespace(row.text) for row in parsed_file.rows if row.domain == target_name
        )
    else:
        target_file = to_data_file(target, text_column=text_column)
        target_name = target_file.description
        texts = (text for chunk in read_target_chunks(target_file) for text in chunk.texts)
    if unused_domains:
        logger.warning(f"Skipped the unlabelled domains {', '.join(sorted(unused_domains))}.")
    source_domains = set(parsed_file.domains)
    source_rows = [row for row in parsed_file.rows if row.domain in source_domains]
    return TrainingData(
        source_rows,
        parsed_file.display_names,
        text_column,
        target_name,
        _sample_texts(texts, target_name),
    )


def _select_target_domain(
    parsed_file: ParsedFile, data_file: DataFile, requested_domains: list[str]
) -> str:
    candidates = requested_domains or parsed_file.unlabelled_domains
    if len(candidates) != 1:
        raise InputError(
            f"{data_file.description} has {len(candidates)} unlabelled domains, not 1. Pass "
            f"--target FILE, or --target-domain with one of: "
            f"{', '.join(candidates or parsed_file.domains)}."
        )
    if candidates[0] not in parsed_file.unlabelled_domains:
        all_domains = [*parsed_file.domains, *parsed_file.unlabelled_domains]
        raise make_unknown_name_error("target domain", candidates[0], all_domains)
    return candidates[0]


def _sample_texts(texts: Iterable[str], target_name: str) -> list[str]:
    """Return at most `MAX_TARGET_TEXTS` non-empty `texts`, whatever their order."""
    sample = heapq.nsmallest(
        MAX_TARGET_TEXTS + 1,
        filter(None, texts),
        key=lambda text: hashlib.sha256(text.encode()).digest(),
    )
    if not sample:
        raise InputError(f"The target {target_name} has no text.")
    if len(sample) > MAX_TARGET_TEXTS:
        logger.warning(f"Adapting to a sample of {MAX_TARGET_TEXTS:,} texts of {target_name}.")
    return sample[:MAX_TARGET_TEXTS]
