"""Merge labels or domains that are different notations of one number, such as `4.5` and `4.50`."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from decimal import Decimal

# A leading zero marks a code (`01.5`), and three digits after a comma may be thousands.
DECIMAL = re.compile(r"[+-]?((0|[1-9]\d*)(\.\d+|,\d\d?)?|\.\d+)", re.ASCII)
PLAIN_DECIMAL = re.compile(r"-?\d+(\.\d+)?")


def find_number_aliases(names: Iterable[str]) -> dict[str, str]:
    """Map each name that equals another as a number to the simplest notation among `names`.

    A number with a single notation is omitted, so its name and the corpus digest do not change.
    """
    names_by_value = defaultdict(list)
    for name in filter(DECIMAL.fullmatch, names):
        names_by_value[Decimal(name.replace(",", "."))].append(name)
    aliases = {}
    for equal_names in names_by_value.values():
        simplest_name, *other_names = sorted(
            equal_names, key=lambda name: (not PLAIN_DECIMAL.fullmatch(name), len(name), name)
        )
        aliases.update(dict.fromkeys(other_names, simplest_name))
    return aliases


def are_versions(aliases: Iterable[str], names: Collection[str]) -> bool:
    """Return whether `aliases` are version numbers among `names`, like `3.10` with `3.1`."""
    if any(re.fullmatch(r"\d+(\.\d+){2,}", name) for name in names):
        return True
    return all(_is_minor_version(alias, names) for alias in aliases)


def _is_minor_version(name: str, names: Collection[str]) -> bool:
    """Return whether `name` has the minor version 10, or `names` has an adjacent version."""
    if not (match := re.fullmatch(r"(\d+)\.([1-9]\d*0)", name)):
        return False
    major, minor = match[1], int(match[2])
    return minor == 10 or f"{major}.{minor - 1}" in names or f"{major}.{minor + 1}" in names
