"""A suite: a dataset, its tasks and the protocol, read from TOML."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Callable, Collection, Iterable
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, Final, Literal

import msgspec
from msgspec import Meta, Struct

from cdsc_bench.data.tabular.data_file import DataFile
from cdsc_bench.errors import InputError, make_unknown_name_error
from cdsc_bench.registry.discovery import ComponentRegistry
from cdsc_bench.system.paths import StrPath

PositiveInt = Annotated[int, Meta(ge=1)]
TargetSplit = Literal["all", "holdout", "pool"]
FILE_RANK_METRIC: Final = "clean_accuracy"
"""The default ranking metric for data files, which often contain duplicate texts."""


class Task(Struct, frozen=True):
    """A named pair of source domains and target domains."""

    name: str
    source: tuple[str, ...]
    target: tuple[str, ...]

    @classmethod
    def from_domains(
        cls, source: Iterable[str], target: Iterable[str], name: str | None = None
    ) -> Task:
        """Build a task with sorted domains. Its default name has the form `a+b->c`."""
        source, target = tuple(sorted(source)), tuple(sorted(target))
        return cls(name or _format_spec(source, target), source, target)

    @classmethod
    def parse(
        cls,
        spec: str,
        name: str | None = None,
        domains: Collection[str] = (),
        normalize: Callable[[str], str] = str.strip,
    ) -> Task:
        """Parse a task specification.

        Args:
            spec: Text such as `books+dvd->kitchen` or `books+dvd:kitchen`.
            name: The task's name, if it is not to be derived from the domains.
            domains: Known domain names. A `+`, `:` or `->` within one is not a separator.
            normalize: Applied to each domain name in `spec`.

        Returns:
            The task.

        Raises:
            ValueError: `spec` has no separator between source and target, or is ambiguous.
        """
        candidates = [
            [_split_domains(side, domains, normalize) for side in sides]
            for sides in _split_sides(spec)
        ]
        if len(candidates) > 1:
            candidates = [sides for sides in candidates if {*chain(*sides)} <= {*domains}]
        if len(candidates) != 1:
            raise ValueError(f"write the task {spec!r} as source->target")
        source, target = candidates[0]
        return cls.from_domains(source, target, name)

    @classmethod
    def parse_unresolved(cls, spec: str, name: str | None) -> Task:
        """Parse `spec`, but leave each side unsplit until `rename_domains` gets the domains."""
        if not (candidates := _split_sides(spec)):
            raise ValueError(f"write the task {spec!r} as source->target")
        source, target = candidates[0]
        return cls.from_domains([source], [target], name)

    def rename_domains(self, normalize: Callable[[str], str], domains: Collection[str]) -> Task:
        """Return the task with its names resolved against `domains`. An explicit name is kept."""
        spec = _format_spec(self.source, self.target)
        name = None if self.name == spec else self.name
        if len(self.source) > 1 or len(self.target) > 1:  # The sides are already split.
            return Task.from_domains(map(normalize, self.source), map(normalize, self.target), name)
        return Task.parse(spec, name, domains, normalize)


def _format_spec(source: Iterable[str], target: Iterable[str]) -> str:
    return f"{'+'.join(source)}->{'+'.join(target)}"


def _split_sides(spec: str) -> list[tuple[str, str]]:
    """Return each way to split `spec` into a source and a target."""
    separators = re.finditer("->" if "->" in spec else ":", spec)
    return [(spec[: match.start()], spec[match.end() :]) for match in separators]


def _split_domains(
    side: str, domains: Collection[str], normalize: Callable[[str], str]
) -> list[str]:
    """Split `side` at `+` into names, each time taking the longest one in `domains`."""
    parts, names = side.split("+"), []
    while parts:
        part_count = len(parts)
        while part_count > 1 and normalize("+".join(parts[:part_count])) not in domains:
            part_count -= 1
        names.append(normalize("+".join(parts[:part_count])))
        del parts[:part_count]
    return names


class PublishedResult(Struct, frozen=True, forbid_unknown_fields=True):
    """A paper's results for one system, in percent as printed."""

    name: str
    citation: str
    accuracy: float
    tasks: dict[str, float] = {}
    method: str | None = None
    """The name of the entry that reproduces the system."""
    uses_target: bool = True
    pretrained: str | None = None
    protocol: str | None = None
    """How the paper's protocol differs from the suite's, if it does."""


class Suite(Struct, frozen=True, forbid_unknown_fields=True):
    """The contents of a suite file."""

    name: str
    dataset: str = ""
    tasks: tuple[Task, ...] = ()
    """If empty, every ordered pair of the domains in `data`."""
    data: DataFile | None = None
    """A data file, as an alternative to `dataset`."""
    version: PositiveInt = 1
    description: str = ""
    methods: tuple[str, ...] = ()
    """The methods to run by default."""
    seeds: PositiveInt = 3
    source_size: PositiveInt | None = None
    target_split: TargetSplit = "all"
    rank_by: str = "accuracy"
    published: tuple[PublishedResult, ...] = ()
    studies: dict[str, dict[str, Any]] = {}
    """The default options of each study, by study name."""
    tuning: bool = False
    """Whether settings are chosen on this suite, which excludes it from the overall ranking."""

    def __post_init__(self) -> None:
        if bool(self.dataset) == bool(self.data):
            raise ValueError('it needs either dataset = "NAME" or data = "FILE".')
        if not (self.tasks or self.data):
            raise ValueError('`tasks` is required, such as tasks = ["source->target"].')

    def select_tasks(self, names: Iterable[str]) -> tuple[Task, ...]:
        """Return the named tasks in the suite's order, or all tasks if `names` is empty.

        Raises:
            InputError: A name matches no task of the suite.
        """
        selected_tasks = set()
        for name in names:
            if (task := self.find_task(name)) is None:
                raise make_unknown_name_error("task", name, [task.name for task in self.tasks])
            selected_tasks.add(task)
        return tuple(task for task in self.tasks if task in selected_tasks or not selected_tasks)

    def find_task(self, name: str) -> Task | None:
        """Return the task with this name, or with the domains that it specifies, or else None."""
        tasks_by_name = {task.name: task for task in self.tasks}
        if task := tasks_by_name.get(name):
            return task
        domains = {domain for task in self.tasks for domain in task.source + task.target}
        try:
            task = self.rename_task(Task.parse(name, None, domains, self.normalize_domain))
        except ValueError:
            return tasks_by_name.get(self.normalize_domain(name))
        return task if task in self.tasks else None

    def rename_task(self, task: Task) -> Task:
        """Return `task` with the name that the suite gives its domains, or else the default one."""
        if task in self.tasks:
            return task
        for suite_task in self.tasks:
            if (suite_task.source, suite_task.target) == (task.source, task.target):
                return suite_task
        return Task.from_domains(task.source, task.target)

    def normalize_domain(self, name: str) -> str:
        """Return the domain `name` as the corpus spells it. A data file's are case-folded."""
        return name.strip().casefold() if self.data else name.strip()


class _TaskTable(Struct, forbid_unknown_fields=True):
    """A task whose domains a suite file lists explicitly, so that they may contain separators."""

    source: Annotated[list[str], Meta(min_length=1)]
    target: Annotated[list[str], Meta(min_length=1)]


def load_suite(name: StrPath, suites: ComponentRegistry[Path]) -> Suite:
    """Load a registered suite by its name, or any suite by the path of its TOML file.

    Raises:
        InputError: The suite is unknown, or its file is unreadable or invalid.
    """
    is_toml_path = Path(name).suffix.lower() == ".toml"
    if not is_toml_path and str(name) not in suites.get_names() and Path(name).exists():
        raise InputError(f"{name} is not a suite. Pass a data file with --data, or as a DataFile.")
    path = Path(name).expanduser() if is_toml_path else suites[str(name)]
    try:
        values = tomllib.loads(path.read_text("utf-8-sig"))
        _check_keys(values, Suite)
        if "data" in values:
            values["data"] = _parse_data_file(values["data"], path.parent)
            values.setdefault("rank_by", FILE_RANK_METRIC)
        parse_task = Task.parse_unresolved if "data" in values else Task.parse
        values["tasks"] = msgspec.to_builtins(_parse_tasks(values.get("tasks", []), parse_task))
        return msgspec.convert({"name": path.stem, **values}, Suite)
    except OSError as error:
        raise InputError(f"Can't read the suite {path}: {error.strerror}.") from None
    except ValueError as error:
        raise InputError(f"Can't read the suite {path}: {error}") from None


def _check_keys(values: dict[str, Any], struct_class: type[Struct]) -> None:
    field_names = struct_class.__struct_fields__
    if unknown_keys := [key for key in values if key not in field_names]:
        error = make_unknown_name_error("key", unknown_keys[0], field_names)
        raise ValueError(str(error).rstrip("."))


def _parse_data_file(value: Any, suite_directory: Path) -> DataFile:
    """Parse a suite's `data`: paths relative to `suite_directory`, or a TOML table of options."""
    options = value if isinstance(value, dict) else {"path": value}
    _check_keys(options, DataFile)
    data_file = msgspec.convert(options, DataFile)
    if not data_file.paths:
        raise ValueError("`data` must name at least one file or directory.")
    paths = [str(suite_directory / path) for path in data_file.paths]
    return DataFile(paths, **data_file.get_options())


def _parse_tasks(value: Any, parse_task: Callable[[str, str | None], Task]) -> list[Task]:
    """Parse a suite's `tasks`: an array of tasks, or a TOML table of them by name."""

    def build_task(spec: str | _TaskTable, name: str | None) -> Task:
        if isinstance(spec, str):
            return parse_task(spec, name)
        return Task.from_domains(spec.source, spec.target, name)

    specs = msgspec.convert(value, list[str | _TaskTable] | dict[str, str | _TaskTable])
    if isinstance(specs, dict):
        return [build_task(spec, name) for name, spec in specs.items()]
    return list(dict.fromkeys(build_task(spec, None) for spec in specs))
