"""Arguments of the Python API that take one value or several."""

from collections.abc import Iterable
from typing import Any


def ensure_list(value: object) -> list[Any]:
    """Return the items of an iterable `value`, or `[value]` for a string or a scalar."""
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
