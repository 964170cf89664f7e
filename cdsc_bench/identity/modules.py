"""Classify modules by how they contribute to a result's identity, and locate their files."""

from __future__ import annotations

import sys
from importlib.util import find_spec
from pathlib import Path

CORE_PACKAGE = "cdsc_bench"
VERSION_ATTRIBUTE = "__behavior_version__"
SOURCE_ATTRIBUTE = "__source__"
"""The bytes that a plugin file's module was compiled from."""


def get_package_name(module_name: str) -> str:
    return module_name.partition(".")[0]


def get_package_version(module_name: str) -> int | None:
    """Return the `__behavior_version__` of a module's top-level package, if it declares one."""
    package = sys.modules.get(get_package_name(module_name))
    version: int | None = getattr(package, "__dict__", {}).get(VERSION_ATTRIBUTE)
    return version


def is_versioned(module_name: str) -> bool:
    """Return whether a module is identified by a declared version instead of by its source."""
    return get_package_version(module_name) is not None


def is_standard_library(module_name: str) -> bool:
    return get_package_name(module_name) in sys.stdlib_module_names


def is_library(package_name: str) -> bool:
    """Return whether a package is installed, and is neither the harness nor named as its plugin."""
    if package_name.startswith(CORE_PACKAGE) or package_name == "__main__":
        return False
    return any(
        {"site-packages", "dist-packages"} & set(path.parts)
        for path in find_package_paths(package_name)
    )


def find_package_paths(package_name: str) -> list[Path]:
    """Return the directories of a top-level package, or the file of a top-level module."""
    module = sys.modules.get(package_name)
    spec = getattr(module, "__spec__", None) if module else find_spec(package_name)
    if spec is None:
        return []
    return [Path(path) for path in spec.submodule_search_locations or [spec.origin] if path]


def find_module_file(module_name: str) -> Path | None:
    """Return the file of a module, without importing the module or its parents."""
    if module_name in sys.modules:
        origin = getattr(sys.modules[module_name], "__file__", None)
        return Path(origin) if origin and Path(origin).is_file() else None
    package_name, *parts = module_name.split(".")
    for path in find_package_paths(package_name):
        stem = path.joinpath(*parts)
        for file in (stem / "__init__.py", stem.with_name(f"{stem.name}.py"), stem):
            if file.is_file():
                return file
    return None
