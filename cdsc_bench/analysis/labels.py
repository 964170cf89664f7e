"""Resolve an entry's name or title to the label of a leaderboard row."""

from __future__ import annotations

import re
from collections.abc import Collection
from contextlib import suppress

from cdsc_bench.analysis.choices import ENTRY_SOURCES
from cdsc_bench.analysis.titles import EntryTitles
from cdsc_bench.contracts.method import Method
from cdsc_bench.errors import InputError, make_unknown_name_error
from cdsc_bench.evaluation.entry_spec import resolve_entry_specs
from cdsc_bench.registry.discovery import ComponentRegistry


def resolve_label(
    name: str,
    titles: EntryTitles,
    methods: ComponentRegistry[type[Method]],
    other_labels: Collection[str] = (),
) -> str:
    """Find the label that a name refers to.

    Args:
        name: A label, a title, or any equivalent method specification that `run` accepts.
        titles: The labels and titles of the measured entries.
        methods: The installed methods, with which `name` is normalized.
        other_labels: The labels of further rows, such as published results.

    Returns:
        A label of `titles`, or one of `other_labels`.

    Raises:
        InputError: `name` matches no label, or several.
    """
    labels = [*titles.by_label, *other_labels]
    if name in labels:
        return name
    candidates = titles.find_labels(name)
    if not candidates:
        with suppress(InputError, ValueError):
            (entry_spec,) = resolve_entry_specs([name], methods)
            name = entry_spec.name
        if name in labels:
            return name
        suffixed_name = re.compile(rf"{re.escape(name)}@({'|'.join(ENTRY_SOURCES)})")
        candidates = list(filter(suffixed_name.match, labels))
    if not candidates:
        raise make_unknown_name_error("entry", name, _list_suggestions(name, titles, labels))
    if len(candidates) > 1:
        raise InputError(f"The entry name {name!r} is ambiguous. Choose {' or '.join(candidates)}.")
    return candidates[0]


def _list_suggestions(name: str, titles: EntryTitles, labels: list[str]) -> list[str]:
    """Return the labels, and also the titles if `name` has a space or a capital, as titles do."""
    if " " in name or not name.islower():
        return [*labels, *titles.by_label.values()]
    return labels
