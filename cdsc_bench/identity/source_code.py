"""The syntax trees of a plugin's modules, and of the user's modules that those import."""

from __future__ import annotations

import ast
import hashlib
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from importlib.util import resolve_name
from pathlib import Path
from types import CodeType

from cdsc_bench.errors import InputError
from cdsc_bench.identity.audit_hook import read_loaded_source
from cdsc_bench.identity.modules import (
    SOURCE_ATTRIBUTE,
    find_module_file,
    get_package_name,
    is_library,
    is_standard_library,
    is_versioned,
)


@dataclass(frozen=True)
class ParsedSource:
    digest: str
    """Of the syntax tree, so without comments, docstrings and formatting."""
    imports: tuple[tuple[str, bool], ...] = ()
    """Each name that may be a module, and whether it is imported inside a function."""
    code_objects: frozenset[CodeType] = frozenset()


@dataclass
class ImportGraph:
    """Everything that some modules import, directly or through the user's own modules."""

    own_packages: set[str]
    """Packages whose source counts even if they are installed."""
    sources: dict[str, ParsedSource] = field(default_factory=dict)
    deferred_modules: set[str] = field(default_factory=set)
    """The modules among `sources` that are imported only when a function runs."""
    libraries: set[str] = field(default_factory=set)
    versioned_names: set[str] = field(default_factory=set)
    """Dotted names imported from packages that declare a behaviour version."""

    @classmethod
    def from_modules(cls, module_names: Iterable[str]) -> ImportGraph:
        pending_modules = deque((name, False) for name in module_names)
        graph = cls({get_package_name(name) for name, _ in pending_modules})
        visited_modules: set[tuple[str, bool]] = set()
        while pending_modules:
            name, is_deferred = item = pending_modules.popleft()
            if item not in visited_modules:
                visited_modules.add(item)
                pending_modules += graph._add_module(name, is_deferred)
        return graph

    def is_user_module(self, module_name: str) -> bool:
        """Return whether a module is identified by its code, not by a version."""
        package_name = get_package_name(module_name)
        if is_standard_library(module_name) or is_versioned(module_name):
            return False
        return package_name in self.own_packages or not is_library(package_name)

    def _add_module(self, name: str, is_deferred: bool) -> list[tuple[str, bool]]:
        """Add one module, and return what importing it imports."""
        if is_standard_library(name):
            return []
        if is_versioned(name):
            self.versioned_names.add(name)
            return []
        if not self.is_user_module(name):
            self.libraries.add(get_package_name(name))
            return []
        imports = [(name.rpartition(".")[0] or name, False)]
        if source := parse_module(name):
            self.sources[name] = source
            imports += source.imports
            if is_deferred:
                self.deferred_modules.add(name)
        return [
            (imported_name, is_deferred or in_function) for imported_name, in_function in imports
        ]


def parse_module(module_name: str) -> ParsedSource | None:
    """Parse a module as it was loaded, or as it is on disk if it has not been imported.

    Returns:
        `None` if the module has no file.

    Raises:
        InputError: The file has a syntax error.
    """
    file = find_module_file(module_name)
    if file is None:
        return None
    content = _read_source(module_name, file)
    parent = module_name if file.stem == "__init__" else module_name.rpartition(".")[0]
    return _parse_source(content, file, parent)


def is_edited_since_import(module_name: str) -> bool:
    """Return whether the code in a module's file differs from the code that is loaded."""
    file = find_module_file(module_name)
    if file is None or module_name not in sys.modules:
        return False
    try:
        contents = _read_source(module_name, file), file.read_bytes()
        return len({_parse_source(content, file, "").digest for content in set(contents)}) > 1
    except InputError:
        return True


def _read_source(module_name: str, file: Path) -> bytes:
    if module_name not in sys.modules:
        return file.read_bytes()
    source: bytes | None = vars(sys.modules[module_name]).get(SOURCE_ATTRIBUTE)
    return read_loaded_source(file) if source is None else source


@lru_cache(maxsize=1024)
def _parse_source(content: bytes, file: Path, parent: str) -> ParsedSource:
    if file.suffix != ".py":
        return ParsedSource(hashlib.sha256(content).hexdigest())
    try:
        tree = ast.parse(content, file)
        code = compile(tree, file, "exec", dont_inherit=True)
    except SyntaxError as error:
        raise InputError(f"{file}, line {error.lineno}: {error.msg}.") from None
    return ParsedSource(
        hashlib.sha256(ast.dump(_DocstringRemover().visit(tree)).encode()).hexdigest(),
        tuple(_find_imports(tree, parent, in_function=False)),
        frozenset(walk_code(code)),
    )


def walk_code(code: CodeType) -> Iterator[CodeType]:
    """Yield `code`, and the code of every function and class that it defines."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from walk_code(constant)


class _DocstringRemover(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        return None if isinstance(node.value, ast.Constant) else node

    def visit_Pass(self, node: ast.Pass) -> None:
        return None


def _find_imports(node: ast.AST, parent: str, in_function: bool) -> Iterator[tuple[str, bool]]:
    if isinstance(node, ast.Import):
        yield from ((alias.name, in_function) for alias in node.names)
    elif isinstance(node, ast.ImportFrom) and (parent or not node.level):
        module_name = resolve_name("." * node.level + (node.module or ""), parent)
        yield module_name, in_function
        yield from ((f"{module_name}.{alias.name}", in_function) for alias in node.names)
    in_function = in_function or isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
    for child in ast.iter_child_nodes(node):
        yield from _find_imports(child, parent, in_function)
