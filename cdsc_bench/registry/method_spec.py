"""Parse and format method specifications of the form `method:key=value,key=value`."""

from __future__ import annotations

import copy
import dataclasses
import math
import re
import typing
from collections.abc import Iterable, Sequence
from itertools import pairwise, product
from typing import TYPE_CHECKING, Any, NoReturn

import msgspec

from cdsc_bench.contracts.method import Method
from cdsc_bench.errors import InputError, format_exception, make_unknown_name_error
from cdsc_bench.identity.modules import is_versioned

if TYPE_CHECKING:
    from cdsc_bench.registry.discovery import ComponentRegistry

MethodLike = str | Method | type[Method]
MAX_SETTINGS = 1000
QUOTED_STRING = r'"(?:\\.|[^"\\])*"'


def configure_method(request: MethodLike, methods: ComponentRegistry[type[Method]]) -> Method:
    """Build the single method that `request` specifies, as `expand_sweep` does.

    Raises:
        InputError: `request` is invalid, or specifies several settings.
    """
    method, *other_settings = expand_sweep(request, methods)
    if other_settings:
        raise InputError(f"{request} has several settings. Specify one value per parameter.")
    return method


def expand_sweep(request: MethodLike, methods: ComponentRegistry[type[Method]]) -> list[Method]:
    """Build a method for each combination of the parameter values in `request`.

    Args:
        request: A specification such as `mla:clusters=2|3`, a method class or an instance.
        methods: The registry in which to look up the method's name.

    Returns:
        The methods, with validated parameters.

    Raises:
        InputError: The name, a parameter or a value is invalid, or the sweep is too large.
    """
    if isinstance(request, Method):
        method_class = type(request)
        values = {key: [value] for key, value in get_parameters(request).items()}
    elif isinstance(request, str):
        method_class, values = (
            methods[request.partition(":")[0].strip()],
            _parse_parameters(request),
        )
    elif isinstance(request, type) and issubclass(request, Method):
        method_class, values = request, {}
    else:
        raise InputError(f"{request!r} is neither a method's name nor a cdsc_bench.Method.")
    _check_defaults(method_class)
    strict = not isinstance(request, str)
    grid = {key: _validate_values(method_class, key, values[key], strict=strict) for key in values}
    if (setting_count := math.prod(map(len, grid.values()))) > MAX_SETTINGS:
        raise InputError(
            f"The sweep of {method_class.name} has {setting_count:,} settings. "
            f"The limit is {MAX_SETTINGS:,}."
        )
    # Use field order, as the sweep's name does, because selection breaks ties by position.
    keys = [field.name for field in get_parameter_fields(method_class) if field.name in grid]
    combinations = product(*(grid[key] for key in keys))
    try:
        if isinstance(request, Method):
            return [_copy_with_parameters(request, {key: grid[key][0] for key in keys})]
        return [method_class(**dict(zip(keys, row, strict=True))) for row in combinations]
    except Exception as error:
        raise InputError(
            f"Can't construct {method_class.name}: {format_exception(error)}"
        ) from None


def get_parameters(method: Method) -> dict[str, Any]:
    """Return every parameter of `method` by name, including those with default values."""
    fields = get_parameter_fields(type(method))
    return {field.name: _to_builtin(getattr(method, field.name)) for field in fields}


def _copy_with_parameters(method: Method, values: dict[str, Any]) -> Method:
    """Copy an instance with its validated parameters, and with its other attributes."""
    method_class = type(method)
    if is_versioned(method_class.__module__):
        return method_class(**values)
    clone = copy.copy(method)
    vars(clone).update(values)
    # A parameter may have been assigned after construction, which leaves derived attributes stale.
    if values and hasattr(clone, "__post_init__"):
        derived_attributes = vars(dataclasses.replace(clone))
        vars(clone).update(
            {name: derived_attributes[name] for name in derived_attributes if name.startswith("_")}
        )
    return clone


def _to_builtin(value: Any) -> Any:
    """Convert NumPy scalars and arrays, also inside containers, to the Python values they hold."""
    if type(value) in (list, tuple):
        return type(value)(map(_to_builtin, value))
    if type(value) is dict:
        return {_to_builtin(key): _to_builtin(item) for key, item in value.items()}
    return value.tolist() if hasattr(value, "tolist") else value


def get_sweep_values(settings: Sequence[Method]) -> dict[str, list[Any]]:
    """Return the distinct values of each parameter among `settings`."""
    all_values = list(map(get_parameters, settings))
    return {key: _deduplicate_values(values[key] for values in all_values) for key in all_values[0]}


def entry_name(method: Method, *other_settings: Method) -> str:
    """Format the name of a configured method, or of a sweep.

    Args:
        method: The configured method.
        *other_settings: Further settings of the same class, which form a sweep with `method`.

    Returns:
        The method's name with the parameters that differ from their defaults, such as
        `mla:clusters=2|3`.
    """
    values = get_sweep_values([method, *other_settings])
    changed = [
        f"{field.name}={'|'.join(map(format_value, values[field.name]))}"
        for field in get_parameter_fields(type(method))
        if values[field.name] != [get_field_default(field)]
    ]
    return f"{method.name}:{','.join(changed)}" if changed else method.name


def _check_defaults(method_class: type[Method]) -> None:
    """Reject an unannotated override of an inherited field, which a dataclass would ignore."""
    for field in get_parameter_fields(method_class):
        value = getattr(method_class, field.name, field.default)
        is_descriptor = hasattr(value, "__get__")  # A slot, for example.
        if field.default is dataclasses.MISSING or is_descriptor:
            continue
        if _to_builtin(value) != _to_builtin(field.default):
            raise InputError(
                f"In {method_class.__name__}, {field.name} = {value!r} has no effect: the default "
                f"stays {field.default!r}. Write {field.name}: {type(value).__name__} = {value!r} "
                "under @dataclass."
            )


def _parse_parameters(request: str) -> dict[str, list[Any]]:
    """Return the unconverted values of each parameter in `request`."""
    name, _, settings = request.partition(":")
    parameters: dict[str, list[Any]] = {}
    # A comma is a separator only before another `key=`, so that values may contain commas.
    for setting in _split_unquoted(settings, r",(?=\s*[\w-]+\s*=)") if settings else ():
        key, equals, values = (part.strip() for part in setting.partition("="))
        key = key.replace("-", "_")
        if not equals or key in parameters:
            raise InputError(f"Can't parse {request!r}. Write {name}:key=value, each key once.")
        parameters[key] = [value.strip() for value in _split_unquoted(values, r"\|")]
    return parameters


def _split_unquoted(text: str, separator: str) -> list[str]:
    """Split `text` at unquoted matches of `separator`, a pattern that matches one character."""
    offsets = [
        match.start() for match in re.finditer(f"{QUOTED_STRING}|({separator})", text) if match[1]
    ]
    return [text[start + 1 : end] for start, end in pairwise([-1, *offsets, len(text)])]


def _validate_values(
    method_class: type[Method], key: str, raw_values: list[Any], *, strict: bool
) -> list[Any]:
    """Convert `raw_values` to the type of the parameter `key`, and drop duplicates."""
    if key not in (keys := [field.name for field in get_parameter_fields(method_class)]):
        raise make_unknown_name_error(f"{method_class.name} parameter", key, keys)
    values = []
    for value in raw_values:
        try:
            values.append(_convert_value(value, get_field_type(method_class, key), strict=strict))
        except (ValueError, TypeError, NameError) as error:
            raise InputError(
                f"{method_class.name} does not accept {key}={value}: {error}."
            ) from None
    return _deduplicate_values(values)


def _deduplicate_values(values: Iterable[Any]) -> list[Any]:
    return list({repr(value): value for value in values}.values())


def _convert_value(value: Any, annotation: Any, *, strict: bool) -> Any:
    if strict:
        value = msgspec.to_builtins(value, enc_hook=_reject_parameter)
    elif re.fullmatch(QUOTED_STRING, value) or (
        value.startswith(("[", "{")) and annotation is not str
    ):
        value = msgspec.json.decode(value)
    elif value.lower() in ("none", "null") and type(None) in typing.get_args(annotation):
        return None
    elif re.fullmatch(r"-?\.\d+", value) and annotation is not str:
        value = float(value)
    value = msgspec.convert(value, annotation, strict=strict)
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError("expected a finite number")
    return value


def _reject_parameter(_: object) -> NoReturn:
    raise TypeError("a parameter must be a number, a string, a boolean or a list of these")


def get_field_type(method_class: type[Method], key: str) -> Any:
    """Return the resolved annotation of the parameter `key`, with its constraints."""
    return typing.get_type_hints(method_class, include_extras=True)[key]


def get_parameter_fields(method_class: type[Method]) -> list[dataclasses.Field[Any]]:
    """Return the dataclass fields that the constructor accepts."""
    return [field for field in dataclasses.fields(method_class) if field.init]


def get_field_default(field: dataclasses.Field[Any]) -> Any:
    """Return the default of `field` as a built-in value, or `dataclasses.MISSING`."""
    return _to_builtin(
        field.default_factory() if callable(field.default_factory) else field.default
    )


def format_value(value: Any) -> str:
    """Format `value` as JSON, but leave a string unquoted unless it contains a separator."""
    is_unambiguous = isinstance(value, str) and not re.search(
        r'["|]|@[a-z-]+$|,\s*[\w-]+\s*=', value
    )
    return str(value) if is_unambiguous else msgspec.json.encode(value).decode()
