"""Give each entry a short, readable and unique title.

A title is computed from the stored configuration, so no method is instantiated and no model is
loaded.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from cdsc_bench.contracts.method import Method
from cdsc_bench.errors import InputError, format_exception, logger
from cdsc_bench.evaluation.rules import RULES, SELECTION_RULES
from cdsc_bench.registry.discovery import Registry
from cdsc_bench.registry.method_spec import format_value, get_field_default, get_parameter_fields
from cdsc_bench.results.entry import Configuration

MAX_TITLE_LENGTH = 40
"""A title that would be longer has "modified" instead of listing the changed parameters."""
MODEL_PLACEHOLDER = "{model}"
SEPARATOR = ", "


@dataclass(frozen=True)
class EntryTitles:
    """The titles of several entries."""

    by_label: dict[str, str]
    _base_titles: dict[str, str]
    _qualifiers: dict[str, dict[str, str]]

    @classmethod
    def from_configurations(
        cls,
        configurations: Mapping[str, Configuration],
        registry: Registry,
        reserved_titles: Collection[str] = (),
    ) -> EntryTitles:
        """Build each title, and append qualifiers to those that would be equal.

        Args:
            configurations: The entries' configurations, by label.
            registry: The installed methods and model cards.
            reserved_titles: The names of published results, which no entry may have as its title.

        Returns:
            Distinct titles, none of which is the label of another entry.
        """
        base_titles, qualifiers = {}, {}
        labels_by_title = defaultdict(list)
        for label, configuration in configurations.items():
            base_titles[label] = _format_base_title(configuration, registry)
            qualifiers[label] = _format_qualifiers(label, configuration)
            labels_by_title[base_titles[label]].append(label)
        titles = {}
        for base_title, labels in labels_by_title.items():
            keys = _select_distinguishing_keys([qualifiers[label] for label in labels])
            for label in labels:
                suffixes = [qualifiers[label][key] for key in keys if key in qualifiers[label]]
                title = SEPARATOR.join([base_title, *suffixes])
                titles[label] = f"{title} (measured)" if title in reserved_titles else title
        counts = Counter(titles.values())
        by_label = {
            label: label if counts[title] > 1 or title in titles else title
            for label, title in titles.items()
        }
        return cls(by_label, base_titles, qualifiers)

    def find_labels(self, title: str) -> list[str]:
        """Return the label that has `title`, or else all that could have it among other entries."""
        exact_matches = [label for label, other in self.by_label.items() if other == title]
        return exact_matches or [
            label for label in self.by_label if self._is_possible_title(label, title)
        ]

    def _is_possible_title(self, label: str, title: str) -> bool:
        prefix, title = self._base_titles[label] + SEPARATOR, title + SEPARATOR
        suffixes = set(title.removeprefix(prefix).split(SEPARATOR)) - {""}
        return title.startswith(prefix) and suffixes <= set(self._qualifiers[label].values())


def _format_base_title(configuration: Configuration, registry: Registry) -> str:
    """Return the title that the entry has unless another entry would share it."""
    name, pretrained = configuration.name, configuration.pretrained
    if configuration.external:  # Its name is the user's choice, and may be that of a method.
        return name
    method_class = _find_titled_class(configuration.method, registry)
    match = re.fullmatch(
        rf"{re.escape(configuration.method)}(?::(.+?))?(?:@({'|'.join(RULES)}))?", name
    )
    if not match or (method_class is None and len(name) <= MAX_TITLE_LENGTH):
        return name
    settings, rule = match.groups()
    changes = re.split(r",(?=\w+=)", settings) if settings else []
    model_title = registry.model_cards.get_title(pretrained.model) if pretrained else ""

    title = None
    if method_class and rule not in SELECTION_RULES:  # A sweep has several values per parameter.
        title = _get_custom_title(method_class, configuration)
    if not title:
        template = (method_class and method_class.entry_title) or configuration.method
        title = _append_changes(template, changes, model_title)
    title = title.replace(MODEL_PLACEHOLDER, model_title or configuration.method)
    return f"{title}@{rule}" if rule else title


def _find_titled_class(method: str, registry: Registry) -> type[Method] | None:
    """Return the installed class of `method`, unless its title is that of a parent method."""
    try:
        method_class = registry.methods[method]
    except InputError:
        return None
    for base in method_class.__mro__:
        if vars(base).keys() & {"entry_title", "format_entry_title"}:
            return method_class
        if "name" in vars(base):
            break
    return None


def _get_custom_title(method_class: type[Method], configuration: Configuration) -> str | None:
    """Call `format_entry_title`. A parameter that is newer than the entry gets its default."""
    try:
        fields = get_parameter_fields(method_class)
        defaults = {field.name: get_field_default(field) for field in fields}
        title = method_class.format_entry_title(defaults | configuration.parameters)
        if not isinstance(title, str | None):
            raise TypeError(f"expected a string or None, not {title!r}")
    except Exception as error:
        logger.warning(
            f"format_entry_title failed for {configuration.name!r}: {format_exception(error)}"
        )
        return None
    return title


def _append_changes(template: str, changes: Sequence[str], model_title: str) -> str:
    """Return `template` followed by the non-default parameters, with the model abbreviated."""
    if model_title and any(change.startswith("model=") for change in changes):
        changes = [change for change in changes if not change.startswith("model=")]
        if MODEL_PLACEHOLDER not in template:
            template += SEPARATOR + MODEL_PLACEHOLDER
    stem = template.replace(MODEL_PLACEHOLDER, model_title) or template
    title = SEPARATOR.join([stem, *changes])
    return f"{stem}{SEPARATOR}modified" if changes and len(title) > MAX_TITLE_LENGTH else title


def _format_qualifiers(label: str, configuration: Configuration) -> dict[str, str]:
    """Return the phrases that can distinguish two entries, in order of preference."""
    qualifiers = {" method": configuration.method}  # The space avoids a key collision.
    for name, value in configuration.parameters.items():
        qualifiers[name] = f"{name}={format_value(value)}"
    if entry_source := label.removeprefix(configuration.name):
        qualifiers[" source"] = entry_source
    return qualifiers


def _select_distinguishing_keys(qualifiers: Sequence[Mapping[str, str]]) -> list[str]:
    """Greedily choose few keys, so that the items of `qualifiers` differ in their values."""
    candidates = list(dict.fromkeys(key for item in qualifiers for key in item))
    keys: list[str] = []

    def count_groups(*extra_keys: str) -> int:
        return len({tuple(map(item.get, [*keys, *extra_keys])) for item in qualifiers})

    while count_groups(best_key := max(candidates, key=count_groups)) > count_groups():
        keys.append(best_key)
    return sorted(keys, key=candidates.index)
