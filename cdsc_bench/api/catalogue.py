"""List and describe the registered methods, datasets, suites, backends and metrics."""

from __future__ import annotations

import ast
import inspect
import textwrap
import tomllib
import typing
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import MISSING, Field, dataclass
from itertools import pairwise
from pathlib import Path
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Any

from cdsc_bench.contracts.backend import Backend
from cdsc_bench.contracts.dataset import Dataset
from cdsc_bench.contracts.method import Method
from cdsc_bench.contracts.metric import Metric
from cdsc_bench.data.suite import load_suite
from cdsc_bench.errors import InputError, format_exception, make_unknown_name_error
from cdsc_bench.registry.discovery import ComponentRegistry, Registry
from cdsc_bench.registry.method_spec import (
    format_value,
    get_field_default,
    get_field_type,
    get_parameter_fields,
)

if TYPE_CHECKING:
    from cdsc_bench.system.paths import StrPath

BOUND_OPERATORS = {"gt": ">", "ge": ">=", "lt": "<", "le": "<="}


@dataclass(frozen=True)
class Catalogue:
    """The result of `catalogue`."""

    summaries: dict[str, dict[str, str]]
    """For each component type, such as `"methods"`, a one-line summary per registered name."""
    load_errors: dict[str, str]
    """The error message of each plugin that failed to load."""


@dataclass(frozen=True)
class Parameter:
    """The description of one method parameter."""

    name: str
    default: str | None
    """The default in command-line syntax, or `None` if the parameter is required."""
    accepted_values: str
    docstring: str


@dataclass(frozen=True)
class Description:
    """The result of `describe`."""

    name: str
    docstring: str
    facts: dict[str, str]
    """Properties by heading, such as `"Citation"`, or `"Available"` for a backend."""
    parameters: tuple[Parameter, ...] = ()


def catalogue(*, plugins: Iterable[StrPath] = ()) -> Catalogue:
    """List the registered components, as `cdsc-bench list` does.

    Args:
        plugins: Plugin files to load in addition to the installed plugins.

    Returns:
        A summary of each component, and the errors of plugins that failed to load.

    Raises:
        InputError: A file in `plugins` does not exist.
    """
    registry = Registry(plugins)
    summaries = {
        component_type: {
            name: _summarize_component(components, name) for name in components.get_names()
        }
        for component_type, components in registry.registries.items()
    }
    return Catalogue(summaries, registry.load_errors)


def describe(kind: str, name: str, *, plugins: Iterable[StrPath] = ()) -> Description:
    """Describe one registered component, as `cdsc-bench list KIND NAME` does.

    Args:
        kind: `"methods"`, `"datasets"`, `"suites"`, `"backends"` or `"metrics"`.
        name: The component's registered name.
        plugins: Plugin files to load in addition to the installed plugins.

    Returns:
        The component's docstring and properties and, for a method, its parameters.

    Raises:
        InputError: `kind` or `name` is unknown, or the component can't be loaded.
    """
    registry = Registry(plugins)
    if kind not in registry.registries:
        raise make_unknown_name_error("kind", kind, registry.registries)
    if kind == "suites":
        return _describe_suite(name, registry.suites)
    component = registry.registries[kind][name]
    properties = _get_properties(component) | {
        "Class": f"{component.__name__} in {inspect.getfile(component)}"
    }
    parameters = describe_parameters(component) if kind == "methods" else ()
    return Description(name, get_docstring(component), _format_properties(properties), parameters)


def _summarize_component(components: ComponentRegistry[Any], name: str) -> str:
    try:
        component = components[name]
        if isinstance(component, Path):
            return str(tomllib.loads(component.read_text("utf-8-sig")).get("description", ""))
    except (InputError, OSError, ValueError) as error:
        return f"Unusable: {error}"
    return get_docstring(component).partition("\n")[0]


def get_docstring(component: type) -> str:
    """Return the docstring of a component's class, or an empty string if it has none."""
    docstring = inspect.cleandoc(component.__doc__ or "")
    # `dataclass` uses the class signature as the default docstring.
    return "" if docstring.startswith(f"{component.__name__}(") else docstring


def _describe_suite(name: str, suites: ComponentRegistry[Path]) -> Description:
    suite = load_suite(name, suites)
    properties = {
        "Dataset": suite.dataset,
        "Version": suite.version,
        "Tasks": ", ".join(task.name for task in suite.tasks),
        "Default methods": ", ".join(suite.methods),
        "Seeds": suite.seeds,
        "Source size": suite.source_size,
        "Ranked by": suite.rank_by,
        "Published figures": "; ".join(sorted({row.citation for row in suite.published})),
    }
    return Description(suite.name, suite.description, _format_properties(properties))


def _get_properties(component: type[Method | Dataset | Backend | Metric]) -> dict[str, object]:
    if issubclass(component, Method):
        return {
            "Citation": component.citation,
            "Uses the source": component.uses_source,
            "Uses the target": component.uses_target,
            "Uses the seed": component.uses_seed,
            "Uses the backend": component.uses_backend,
        }
    if issubclass(component, Dataset):
        return {
            "Citation": component.citation,
            "Documents": component.size,
            "Synthetic": component.synthetic,
            "Files": ", ".join(component.layout),
            "Digest": component.digest,
        }
    if issubclass(component, Metric):
        return {
            "Better": "higher" if component.higher_is_better else "lower",
            "Range": "{:g} to {:g}".format(*component.bounds),
            "Uses probabilities": component.uses_probabilities,
        }
    try:
        backend = component.detect()
    except Exception as error:
        return {"Priority": component.priority, "Available": f"no. {format_exception(error)}"}
    return {"Priority": component.priority, "Available": True, "Precision": backend.precision}


def _format_properties(properties: dict[str, Any]) -> dict[str, str]:
    return {
        key: ("yes" if value else "no") if isinstance(value, bool) else str(value)
        for key, value in properties.items()
        if value not in (None, "")
    }


def describe_parameters(method_class: type[Method]) -> tuple[Parameter, ...]:
    """Return the default, the accepted values and the docstring of each parameter."""
    docstrings: dict[str, str] = {}
    for base in reversed(method_class.__mro__):
        with suppress(OSError, TypeError):  # The class has no source file.
            docstrings |= _read_field_docstrings(base)
    return tuple(
        Parameter(
            field.name,
            _format_default(field),
            _format_field_type(method_class, field),
            docstrings.get(field.name, ""),
        )
        for field in get_parameter_fields(method_class)
    )


def _format_default(field: Field[Any]) -> str | None:
    default = get_field_default(field)
    if default is MISSING:
        return None
    return format_value(default) or '""'


def _read_field_docstrings(component_class: type) -> dict[str, str]:
    """Read attribute docstrings from the source, as Python discards them at compile time."""
    # Inside an `if` block, a nested class parses at any indentation.
    tree = ast.parse("if True:\n" + textwrap.indent(inspect.getsource(component_class), " "))
    definition = next(node for node in ast.walk(tree) if isinstance(node, ast.ClassDef))
    docstrings = {}
    for statements in pairwise(definition.body):
        match statements:
            case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(docstring))):
                docstrings[name] = " ".join(docstring.split())
    return docstrings


def _format_field_type(method_class: type[Method], field: Field[Any]) -> str:
    try:
        return _format_annotation(get_field_type(method_class, field.name))
    except NameError:  # An annotation uses a name imported under TYPE_CHECKING.
        return str(field.type)


def _format_annotation(annotation: Any) -> str:
    origin, type_arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Annotated:
        limits = [
            (operator, getattr(type_arguments[1], key, None))
            for key, operator in BOUND_OPERATORS.items()
        ]
        bounds = " and ".join(
            f"{operator} {limit}" for operator, limit in limits if limit is not None
        )
        return f"{_format_annotation(type_arguments[0])} {bounds}".rstrip()
    if origin in (typing.Union, UnionType):
        return ", or ".join(map(_format_annotation, type_arguments))
    if origin is typing.Literal:
        return " or ".join(map(format_value, type_arguments))
    return "null" if annotation is NoneType else inspect.formatannotation(annotation)
