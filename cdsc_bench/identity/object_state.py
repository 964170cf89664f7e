"""A digest of live objects: attributes, class attributes, closures and the globals they use."""

from __future__ import annotations

import copyreg
import dis
import hashlib
import inspect
import logging
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from cdsc_bench.identity.source_code import ImportGraph, walk_code

PICKLE_PROTOCOL = 4
SCALAR_TYPES = (type(None), bool, int, float, complex, str)


class UncapturableError(Exception):
    """An object's state cannot be read, so results that depend on it cannot be reused."""


class StateHasher:
    """Hashes objects by value, following references through the user's own code.

    Args:
        graph: The modules whose source is hashed separately. A function that is in one of them
            contributes only the values that it refers to; any other contributes its bytecode too.
        directory: Paths are hashed relative to this, so that a plugin can be moved.
    """

    def __init__(self, graph: ImportGraph, directory: Path | None) -> None:
        self._graph = graph
        self._directory = directory
        self._digests: dict[int, tuple[object, str]] = {}
        self.module_names: set[str] = set()
        """The modules of the classes and functions that were reached."""

    def compute_digest(self, value: object) -> str:
        """Return a digest that is equal for equal states, in any process.

        Raises:
            UncapturableError: `value` refers to an object such as a lock or an open file.
        """
        if type(value) in SCALAR_TYPES:
            return repr(value)
        if id(value) not in self._digests:
            # The value is kept so that its id stays unique. The marker ends a reference cycle.
            self._digests[id(value)] = value, "cycle"
            try:
                content = (
                    value if type(value) is bytes else repr(self._describe_value(value)).encode()
                )
            except (UncapturableError, RecursionError):
                del self._digests[id(value)]
                raise
            self._digests[id(value)] = value, hashlib.sha256(content).hexdigest()
        return self._digests[id(value)][1]

    def _describe_value(self, value: Any) -> object:
        if type(value) in (list, tuple):
            return type(value).__name__, list(map(self.compute_digest, value))
        if type(value) in (set, frozenset):
            return "set", sorted(map(self.compute_digest, value))
        if type(value) is dict:
            # Sorted, since a dict that is built from a set has another order in each process.
            return sorted([*map(self.compute_digest, item)] for item in value.items())
        if isinstance(value, PurePath):
            return "path", self._make_relative(str(value))
        if isinstance(value, ModuleType | logging.Logger):
            return type(value).__name__
        if isinstance(value, type):
            return self._describe_class(value)
        if isinstance(value, FunctionType):
            return self._describe_function(value)
        if isinstance(value, CodeType):
            return self._describe_code(value)
        return self.compute_digest(_get_parts(value))

    def _describe_class(self, cls: type) -> object:
        self.module_names.add(cls.__module__)
        if not self._graph.is_user_module(cls.__module__):
            return cls.__name__
        members = self._hash_variables(_get_class_members(cls), cls.__module__)
        return cls.__qualname__, list(map(self.compute_digest, cls.__bases__)), members

    def _describe_function(self, function: FunctionType) -> object:
        module_name = str(function.__globals__.get("__name__"))
        self.module_names.add(module_name)
        if not self._graph.is_user_module(module_name):
            return function.__name__, self.compute_digest(vars(function).get("__wrapped__"))
        code = function.__code__
        source = self._graph.sources.get(module_name)
        is_in_source = source is not None and code in source.code_objects
        variables = dict(self._find_variables(function))
        return (
            code.co_qualname,
            None if is_in_source else self.compute_digest(code),
            self.compute_digest((function.__defaults__, function.__kwdefaults__)),
            self._hash_variables(variables, module_name),
        )

    def _describe_code(self, code: CodeType) -> object:
        """Return the instructions and their arguments, without line numbers or the docstring."""
        instructions = [
            (instruction.opname, instruction.argval)
            for instruction in dis.get_instructions(code)
            if instruction.opname != "NOP"
        ]
        return code.co_varnames, code.co_exceptiontable, self.compute_digest(instructions)

    def _find_variables(self, function: FunctionType) -> Iterator[tuple[str, object]]:
        """Yield the closure variables, globals and user-module attributes that `function` uses."""
        names = sorted({name for code in walk_code(function.__code__) for name in code.co_names})
        variables = {
            name: function.__globals__[name] for name in names if name in function.__globals__
        }
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            if cell != type(cell)():
                variables[name] = cell.cell_contents
        pending_items = [item for item in variables.items() if not _is_dunder(item[0])]
        visited_modules = set()
        while pending_items:
            path, value = pending_items.pop()
            if not isinstance(value, ModuleType):
                yield path, value
            elif value not in visited_modules and self._graph.is_user_module(value.__name__):
                visited_modules.add(value)
                members = vars(value)
                pending_items += [
                    (f"{path}.{name}", members[name]) for name in names if name in members
                ]

    def _hash_variables(self, variables: dict[str, object], module_name: str) -> Iterable[object]:
        digests = []
        for name in sorted(variables):
            value = variables[name]
            if isinstance(value, str):
                value = self._make_relative(value)
            try:
                digests.append((name, self.compute_digest(value)))
            except UncapturableError:
                # The module's source determines such an object. A notebook has no source.
                if module_name not in self._graph.sources:
                    raise
                digests.append((name, "uncapturable"))
        return digests

    def _make_relative(self, path: str) -> str:
        return path.replace(str(self._directory), "{directory}") if self._directory else path


def _get_class_members(cls: type) -> dict[str, object]:
    members = {}
    for name, value in vars(cls).items():
        is_descriptor = inspect.ismemberdescriptor(value) or inspect.isgetsetdescriptor(value)
        if name == "_abc_impl" or is_descriptor:
            continue
        if not _is_dunder(name) or _is_user_defined_method(name, value):
            members[name] = value
    return members


def _is_user_defined_method(name: str, value: object) -> bool:
    """Return false for the special methods that the compiler or `dataclass` generates."""
    if not isinstance(value, FunctionType) or name.startswith("__annotate"):
        return False
    return "__create_fn__" not in inspect.unwrap(value).__code__.co_qualname


def _is_dunder(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def _get_parts(value: Any) -> object:
    """Return the objects that `value` consists of, as pickle would store them."""
    if isinstance(value, property):
        return value.fget, value.fset
    if isinstance(value, cached_property):
        return value.func
    if isinstance(value, MethodType):
        return value.__func__, value.__self__
    try:
        if wrapped_function := getattr(value, "__wrapped__", None):
            return wrapped_function
        reducer = copyreg.dispatch_table.get(type(value))
        parts = reducer(value) if reducer else value.__reduce_ex__(PICKLE_PROTOCOL)
    except Exception as error:
        raise UncapturableError(f"an object of type {type(value).__name__}") from error
    if isinstance(parts, str):
        return parts
    return [list(part) if isinstance(part, Iterator) else part for part in parts]
