"""Generate a working plugin from the files in `templates/`."""

from __future__ import annotations

import keyword
import re
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path
from string import Template

from cdsc_bench.errors import InputError, make_unknown_name_error
from cdsc_bench.identity.modules import CORE_PACKAGE, is_library
from cdsc_bench.registry.discovery import Registry
from cdsc_bench.system.paths import StrPath

TEMPLATE_DIRECTORY = Path(__file__).with_name("templates")
NAME_PATTERN = re.compile(r"[A-Za-z0-9]([A-Za-z0-9_-]{0,30}[A-Za-z0-9])?")
NEXT_COMMANDS = {
    "method": ["check $name", "run --suite demo --method $name"],
    "dataset": ["data fetch $name", "run --suite $name"],
    "backend": ["list backends $name"],
    "metric": ["run --suite demo --metric $name"],
}


@dataclass(frozen=True)
class Scaffold:
    """The result of `scaffold`."""

    files: list[Path]
    """The files that were written. The plugin module is first."""
    commands: list[str]
    """Shell commands that load and run the plugin."""


def scaffold(
    name: str, *, kind: str = "method", package: bool = False, folder: StrPath = "."
) -> Scaffold:
    """Generate a working plugin, as `cdsc-bench new` does. No file is overwritten.

    Args:
        name: The name under which the plugin registers its component.
        kind: `"method"`, `"dataset"`, `"backend"` or `"metric"`. A dataset gets a suite of the
            same name.
        package: Whether to write an installable package `NAME/` with a test, instead of `NAME.py`.
        folder: The output directory.

    Returns:
        The files that were written, and the commands to run next.

    Raises:
        InputError: `kind` is unknown, `name` is invalid or already registered, or an output path
            exists.
    """
    _validate_name(name, kind)
    module = f"{CORE_PACKAGE}_{kind}_{name.lower().replace('-', '_')}"
    package_root = Path(folder, name)
    if package:
        module_path = package_root / module / "__init__.py"
    else:
        module_path = Path(folder, f"{_get_file_stem(name, kind)}.py")

    templates = {module_path: f"{kind}.py"}
    if kind == "dataset":
        templates[module_path.with_name(f"{name}.toml")] = "suite.toml"
    if package:
        test_file_name = f"test{module.removeprefix(CORE_PACKAGE)}.py"
        templates[package_root / "pyproject.toml"] = "pyproject.toml"
        templates[package_root / "tests" / test_file_name] = f"test_{kind}.py"
    for path in [package_root] if package else templates:
        if path.exists() or path.is_symlink():
            raise InputError(f"{path} exists already. Choose another name, or move that path.")

    for path, template_name in templates.items():
        template = (TEMPLATE_DIRECTORY / f"{template_name}.txt").read_text("utf-8")
        class_name = _make_class_name(name, kind, template)
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as stream:
            stream.write(Template(template).substitute(name=name, module=module, Class=class_name))

    commands = [f"cdsc-bench {line.replace('$name', name)}" for line in NEXT_COMMANDS[kind]]
    if package:
        return Scaffold(list(templates), [*_format_install_commands(package_root), *commands])
    plugin_option = f"--plugin {shlex.quote(str(module_path))}"
    return Scaffold(list(templates), [f"{command} {plugin_option}" for command in commands])


def _validate_name(name: str, component_type: str) -> None:
    if component_type not in NEXT_COMMANDS:
        raise make_unknown_name_error("kind", component_type, NEXT_COMMANDS)
    if not NAME_PATTERN.fullmatch(name):
        raise InputError(
            f"Invalid name {name!r}. Use up to 32 ASCII letters and digits, "
            f"with - or _ between them, as in my-{component_type}."
        )
    registry = Registry()
    registered_names = {
        "method": registry.methods.get_names(),
        "dataset": registry.datasets.get_names() + registry.suites.get_names(),
        "backend": [*registry.backends.get_names(), "auto"],
        "metric": registry.metrics.get_names(),
    }
    if name in registered_names[component_type]:
        raise InputError(
            f"The name {name!r} is already registered. Choose another, such as my-{name}."
        )


def _get_file_stem(name: str, component_type: str) -> str:
    """Return `name`, with a suffix if `NAME.py` would shadow an importable module."""
    if name in sys.stdlib_module_names or name.startswith(CORE_PACKAGE) or is_library(name):
        return f"{name}_{component_type}"
    return name


def _make_class_name(name: str, component_type: str, template: str) -> str:
    """Return `name` in CamelCase, with a prefix if that is invalid or used in `template`."""
    class_name = "".join(word[0].upper() + word[1:] for word in re.findall(r"[^_-]+", name))
    is_valid = class_name.isidentifier() and not keyword.iskeyword(class_name)
    if is_valid and class_name not in re.findall(r"\w+", template):
        return class_name
    return component_type.title() + class_name


def _format_install_commands(package_root: Path) -> list[str]:
    # pip treats an argument without a slash as a project name on a package index.
    path = shlex.quote(str(package_root) if package_root.is_absolute() else f"./{package_root}")
    return [f"pip install -e {path}", f"pytest {path}"]
