"""The identity of the code behind some classes.

A package that declares `__behavior_version__` is identified by that number, and by the
`behavior_version` of any class that declares one. Other code is identified by its syntax tree and
by the values that it refers to.
"""

from __future__ import annotations

import dataclasses
import sys
import uuid
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import FunctionType
from typing import Any

from cdsc_bench.identity.libraries import get_library_versions
from cdsc_bench.identity.modules import (
    CORE_PACKAGE,
    find_module_file,
    get_package_name,
    get_package_version,
    is_library,
    is_versioned,
)
from cdsc_bench.identity.object_state import StateHasher, UncapturableError
from cdsc_bench.identity.source_code import ImportGraph
from cdsc_bench.system.hashing import compute_digest


@dataclass(frozen=True)
class CodeDigest:
    digest: str
    is_user_code: bool
    """Whether any of it is identified by its source."""
    sources: dict[str, str]
    """The digest of each module's syntax tree, by module name."""
    deferred_modules: frozenset[str]
    declared_libraries: frozenset[str]
    imported_libraries: frozenset[str]
    directory: Path | None
    """The directory of the first class's module."""

    @classmethod
    def from_classes(cls, *classes: type) -> CodeDigest:
        """Identify `classes` and their bases. The digest is random if state is uncapturable."""
        graph = _build_import_graph(classes)
        user_classes = [item for item in classes if not is_versioned(item.__module__)]
        versioned_classes = list(_find_versioned_classes(classes, graph))
        packages = {
            CORE_PACKAGE,
            *(get_package_name(item.__module__) for item in versioned_classes),
        }
        packages |= set(map(get_package_name, graph.versioned_names))
        parts: list[object] = [
            {package: get_package_version(package) for package in packages},
            _get_declarations(versioned_classes, "behavior_version"),
        ]
        sources = {name: source.digest for name, source in graph.sources.items()}
        directory = _find_directory(classes[0])
        hasher = StateHasher(graph, directory)
        if user_classes:
            parts += [sorted(sources.values()), _hash_state(hasher, user_classes)]
        reached_libraries = filter(is_library, set(map(get_package_name, hasher.module_names)))
        declared_libraries = _get_declarations(versioned_classes, "libraries")
        return cls(
            digest=compute_digest(*parts),
            is_user_code=bool(user_classes),
            sources=sources,
            deferred_modules=frozenset(graph.deferred_modules),
            declared_libraries=frozenset(name for names in declared_libraries for name in names),
            imported_libraries=frozenset(
                {*graph.libraries, *reached_libraries} - graph.own_packages
            ),
            directory=directory,
        )

    def get_library_versions(self) -> dict[str, str]:
        """Return the versions of the libraries that the code uses, as installed here."""
        return get_library_versions(self.declared_libraries, inspected=self.imported_libraries)


def compute_cache_key(*classes: type) -> str:
    """Return a key for cached output of `classes`, which changes when their behaviour can."""
    code = CodeDigest.from_classes(*classes)
    if not code.imported_libraries:
        return code.digest
    return compute_digest(code.digest, get_library_versions((), inspected=code.imported_libraries))


def compute_attribute_digest(instances: Sequence[Any]) -> str | None:
    """Return a digest of the attributes that are not parameters, or `None` if there are none.

    Args:
        instances: Dataclass instances of one class.
    """
    cls = type(instances[0])
    if is_versioned(cls.__module__):
        return None
    ignored_names = {field.name for field in dataclasses.fields(cls) if field.init}
    ignored_names.update(_find_internal_names(cls))
    attributes = [
        {name: value for name, value in vars(instance).items() if name not in ignored_names}
        for instance in instances
    ]
    if not any(attributes):
        return None
    hasher = StateHasher(_build_import_graph([cls]), _find_directory(cls))
    return compute_digest(_hash_state(hasher, attributes))


def _find_directory(cls: type) -> Path | None:
    file = find_module_file(cls.__module__)
    return file.absolute().parent if file else None


def _build_import_graph(classes: Iterable[type]) -> ImportGraph:
    modules = (base.__module__ for cls in classes for base in cls.__mro__)
    return ImportGraph.from_modules(modules)


def _hash_state(hasher: StateHasher, value: object) -> str:
    try:
        return hasher.compute_digest(value)
    except (UncapturableError, RecursionError):
        return uuid.uuid4().hex


def _find_versioned_classes(classes: Iterable[type], graph: ImportGraph) -> Iterator[type]:
    """Yield the versioned classes that `classes` extend, or that their modules import."""
    imported_objects = []
    for dotted_name in sorted(graph.versioned_names):
        module_name, _, name = dotted_name.rpartition(".")
        if get_package_name(dotted_name) != CORE_PACKAGE:
            imported_objects.append(getattr(sys.modules.get(module_name), name, None))
    roots = [item for item in [*classes, *imported_objects] if isinstance(item, type)]
    for base in dict.fromkeys(base for root in roots for base in root.__mro__):
        if is_versioned(base.__module__):
            yield base


def _get_declarations(classes: Iterable[type], attribute: str) -> list[Any]:
    return [vars(cls)[attribute] for cls in classes if attribute in vars(cls)]


def _find_internal_names(cls: type) -> Iterator[str]:
    """Yield the private attributes of versioned bases, which a refactoring may rename."""
    for base in cls.__mro__:
        if is_versioned(base.__module__):
            for member in vars(base).values():
                if isinstance(member, FunctionType):
                    yield from (name for name in member.__code__.co_names if name.startswith("_"))
