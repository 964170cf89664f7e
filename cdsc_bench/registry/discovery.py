"""Load plugins and collect their components. A plugin that fails to load affects no other."""

from __future__ import annotations

import os
import sys
import zlib
from collections.abc import Callable, Iterable
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import pluggy

from cdsc_bench.contracts import hooks
from cdsc_bench.contracts.backend import Backend
from cdsc_bench.contracts.dataset import Dataset
from cdsc_bench.contracts.method import Method
from cdsc_bench.contracts.metric import Metric
from cdsc_bench.errors import InputError, format_exception, make_unknown_name_error
from cdsc_bench.identity.modules import SOURCE_ATTRIBUTE
from cdsc_bench.registry.model_cards import ModelCardRegistry
from cdsc_bench.system.arguments import ensure_list

if TYPE_CHECKING:
    from cdsc_bench.system.paths import StrPath

PLUGIN_FILE_PREFIX = "cdsc_bench_file_"


@dataclass
class ComponentRegistry[T]:
    """The registered components of one category, such as methods, by name."""

    category: str
    base_class: type | None
    """The class that components must extend, or None if they are file paths."""
    load_errors: dict[str, str]
    registrations: dict[str, dict[str, T]] = field(default_factory=dict)
    """For each name, the components that have it, by the plugin that registered them."""

    def add_component(self, plugin: str, component: Any) -> None:
        """Register `component` for `plugin`, or raise `InputError` if it is invalid."""
        if self.base_class is None:
            component = Path(component)
            name = component.stem
        elif not (isinstance(component, type) and issubclass(component, self.base_class)):
            raise InputError(
                f"{component!r} is not a subclass of cdsc_bench.{self.base_class.__name__}."
            )
        elif not (name := getattr(component, "name", "")):
            raise InputError(
                f'{component.__name__} needs a name, such as name = "my-{self.category}".'
            )
        elif missing_methods := sorted(getattr(component, "__abstractmethods__", ())):
            raise InputError(f"{component.__name__} must define {' and '.join(missing_methods)}.")
        registrations = self.registrations.setdefault(name, {})
        if component not in registrations.values():
            registrations[f"{plugin} ({component.__name__})" if self.base_class else plugin] = (
                component
            )

    def __getitem__(self, name: str) -> T:
        if name not in self.registrations:
            lines = [
                f"Plugin {plugin} failed to load: {reason}"
                for plugin, reason in self.load_errors.items()
            ]
            lines.append(str(make_unknown_name_error(self.category, name, self.registrations)))
            # Path.is_file would raise for a name that is too long.
            if os.path.isfile(file := name.removesuffix(".py") + ".py"):  # noqa: PTH113
                lines.append(
                    f"To load {file}, add --plugin {file} and use its {self.category} name."
                )
            raise InputError("\n".join(lines))
        if len(self.registrations[name]) > 1:
            plugins = " and by ".join(self.registrations[name])
            raise InputError(
                f"The {self.category} {name!r} is registered by {plugins}. Rename one."
            )
        return next(iter(self.registrations[name].values()))

    def get_names(self) -> list[str]:
        """Return the registered names in alphabetical order."""
        return sorted(self.registrations)


class Registry:
    """The components of the installed plugins and of the plugin `files`."""

    def __init__(self, files: Iterable[StrPath] = ()) -> None:
        self.files = tuple(dict.fromkeys(Path(file).resolve() for file in ensure_list(files)))
        self.load_errors: dict[str, str] = {}
        self.methods: ComponentRegistry[type[Method]] = ComponentRegistry(
            "method", Method, self.load_errors
        )
        self.datasets: ComponentRegistry[type[Dataset]] = ComponentRegistry(
            "dataset", Dataset, self.load_errors
        )
        self.suites: ComponentRegistry[Path] = ComponentRegistry("suite", None, self.load_errors)
        self.backends: ComponentRegistry[type[Backend]] = ComponentRegistry(
            "backend", Backend, self.load_errors
        )
        self.metrics: ComponentRegistry[type[Metric]] = ComponentRegistry(
            "metric", Metric, self.load_errors
        )
        self.model_cards = ModelCardRegistry()
        self.entry_directories: list[Path] = []
        for entry_point in entry_points(group=hooks.ENTRY_POINT_GROUP):
            self._load_plugin(entry_point.value, entry_point.load)
        for file in self.files:
            if not file.is_file():
                raise InputError(f"There is no plugin file {file}.")
            self._load_plugin(str(file), partial(import_file, file))

    @property
    def registries(self) -> dict[str, ComponentRegistry[Any]]:
        """The component registries by plural category name, such as "methods"."""
        registries: list[ComponentRegistry[Any]] = [
            self.methods,
            self.datasets,
            self.suites,
            self.backends,
            self.metrics,
        ]
        return {f"{registry.category}s": registry for registry in registries}

    def get_file_method_names(self) -> list[str]:
        """Return the names of the methods that the plugin files define."""
        return sorted(
            name
            for name, registrations in self.methods.registrations.items()
            if any(cls.__module__.startswith(PLUGIN_FILE_PREFIX) for cls in registrations.values())
        )

    def list_metric_files(self) -> tuple[Path, ...]:
        """Return those of the plugin files that register a metric."""
        plugins = [
            plugin for by_plugin in self.metrics.registrations.values() for plugin in by_plugin
        ]
        return tuple(
            file for file in self.files if any(plugin.startswith(f"{file} (") for plugin in plugins)
        )

    def _add_entry_directory(self, directory: StrPath) -> None:
        if not Path(directory).is_dir():
            raise InputError(f"The entry directory {directory} does not exist.")
        self.entry_directories.append(Path(directory))

    def _load_plugin(self, plugin: str, import_plugin: Callable[[], object]) -> None:
        # One manager per plugin, so that errors and registrations can be attributed to it.
        manager = pluggy.PluginManager(hooks.ENTRY_POINT_GROUP)
        manager.add_hookspecs(hooks)
        try:
            with redirect_stdout(sys.stderr):
                manager.register(import_plugin())
                manager.check_pending()
                if not any(hook.get_hookimpls() for hook in vars(manager.hook).values()):
                    raise InputError(
                        "The plugin has no hook, such as @hookimpl def register_methods."
                    )
                for plural_name, registry in self.registries.items():
                    hook = getattr(manager.hook, f"register_{plural_name}")
                    hook(register=partial(registry.add_component, plugin))
                manager.hook.register_model_cards(register=self.model_cards.add_card)
                manager.hook.register_entries(register=self._add_entry_directory)
        except (Exception, SystemExit) as error:
            self.load_errors[plugin] = format_exception(error)


def import_file(file: Path) -> ModuleType:
    """Import a plugin file under a unique module name, with its directory on `sys.path`."""
    module = ModuleType(f"{PLUGIN_FILE_PREFIX}{zlib.crc32(bytes(file)):08x}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))
    # Bypass the bytecode cache, which misses an edit that preserves the file's size and mtime.
    source = vars(module)[SOURCE_ATTRIBUTE] = file.read_bytes()
    exec(compile(source, file, "exec", dont_inherit=True), vars(module))
    return module
