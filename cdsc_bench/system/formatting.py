"""Format durations, percentages, counts and CSV cells as text."""

import re

FORMULA_PREFIX = re.compile(r"[\t\r]|\s*[=+\-@]")


def escape_formula(text: str) -> str:
    """Prefix `text` with an apostrophe if a spreadsheet would evaluate it as a formula."""
    return f"'{text}" if FORMULA_PREFIX.match(text) else text


def duration(seconds: float) -> str:
    """Format a duration in the unit that suits its magnitude.

    Args:
        seconds: The duration in seconds.

    Returns:
        Text such as "4.2 s", "61 min", "3.5 h" or "6 days".
    """
    if seconds < 100:
        return f"{seconds:.1f} s"
    if seconds < 100 * 60:
        return f"{seconds / 60:.0f} min"
    if seconds < 48 * 3600:
        return f"{seconds / 3600:.1f} h"
    return f"{seconds / 86_400:.0f} days"


def format_percent(fraction: float | None, sign: str = "") -> str:
    """Format `fraction` in percentage points with two decimals, or None as an empty string.

    Pass `sign="+"` to show the sign of positive values.
    """
    return "" if fraction is None else f"{100 * fraction:{sign}z.2f}"


def pluralize(noun: str, count: int) -> str:
    """Return a regular English `noun` in the grammatical number that agrees with `count`."""
    if count == 1:
        return noun
    if re.search(r"[^aeiou]y$", noun):
        return f"{noun[:-1]}ies"
    return f"{noun}es" if noun.endswith(("s", "x", "ch", "sh")) else f"{noun}s"


def format_count(count: int, noun: str) -> str:
    """Format `count` with its `noun`, as in "1 class" or "1,200 entries"."""
    return f"{count:,} {pluralize(noun, count)}"
