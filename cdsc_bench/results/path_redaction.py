"""Remove local directories from content that is published."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path, PureWindowsPath

import msgspec

from cdsc_bench.results.entry import Configuration


def get_user_settings(configuration: Configuration) -> object:
    """Return, as plain data, the fields of `configuration` that can contain a user's path."""
    return msgspec.to_builtins([configuration.parameters, configuration.pretrained])


def redact_paths(value: object, user_settings: object) -> str:
    """Encode `value` as JSON, replacing each of the user's paths with `local/FILE_NAME`.

    Args:
        value: Any object that msgspec can encode.
        user_settings: Plain data. Its strings that are paths are redacted throughout `value`.

    Returns:
        The JSON text.
    """
    replacements: dict[str, str] = {}
    for path in filter(_is_path, set(_iterate_strings(user_settings))):
        file_name = PureWindowsPath(path).name
        redacted_path = (
            "local" if file_name in ("", "~", Path.home().name) else f"local/{file_name}"
        )
        for escaped_path, escaped_replacement in zip(
            _list_escaped_forms(path), _list_escaped_forms(redacted_path), strict=True
        ):
            replacements.setdefault(escaped_path, escaped_replacement)
    if replacements:
        alternatives = "|".join(map(re.escape, sorted(replacements, key=len, reverse=True)))
        pattern = re.compile(rf"(?<![\w/.-])(?:{alternatives})(?![\w/-]|\.\S)")
        redact_string = partial(pattern.sub, lambda match: replacements[match[0]])
        value = _map_strings(redact_string, msgspec.to_builtins(value, str_keys=True))
    return msgspec.json.encode(value).decode()


def _list_escaped_forms(path: str) -> list[str]:
    """Return `path` unescaped and JSON-escaped (as in entry names), then both shell-escaped."""
    escaped_paths = [path, msgspec.json.encode(path).decode()[1:-1]]
    return escaped_paths + [escaped_path.replace("'", "'\"'\"'") for escaped_path in escaped_paths]


def _map_strings(function: Callable[[str], str], value: object) -> object:
    """Apply `function` to each string in the plain data `value`, including dictionary keys."""
    if isinstance(value, str):
        return function(value)
    if isinstance(value, dict):
        return {function(key): _map_strings(function, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_map_strings(function, item) for item in value]
    return value


def _is_path(value: str) -> bool:
    if re.match(r"(~[^/\\]*|\.\.?|[A-Za-z]:)[/\\]|/\w|/[^/]+/\w|\\\\\w", value):
        return True
    return "/" in value.strip("/") and os.path.exists(value)  # noqa: PTH110


def _iterate_strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield from value.split("|")  # The separator of a sweep's values.
        if "|" in value and os.path.exists(value):  # noqa: PTH110
            yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _iterate_strings(item)
