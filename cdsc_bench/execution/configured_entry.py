"""Assign each entry spec its backend, and compute the identity of its results."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import msgspec

from cdsc_bench.contracts.backend import Backend
from cdsc_bench.errors import InputError, format_exception, logger
from cdsc_bench.evaluation.entry_spec import EntrySpec
from cdsc_bench.evaluation.rules import TARGET_LABEL_RULES
from cdsc_bench.execution.backend_selection import select_backends
from cdsc_bench.execution.executors.base import Executor
from cdsc_bench.execution.job_inputs import compute_code_digest, create_snapshot
from cdsc_bench.identity.code_digest import CodeDigest, compute_attribute_digest
from cdsc_bench.identity.modules import find_module_file
from cdsc_bench.identity.source_code import is_edited_since_import
from cdsc_bench.registry.discovery import ComponentRegistry
from cdsc_bench.registry.method_spec import get_sweep_values
from cdsc_bench.results.entry import Configuration


@dataclass(frozen=True)
class ConfiguredEntry:
    """An entry spec with its backend, and the configuration that identifies its results."""

    spec: EntrySpec
    backend: Backend
    code: CodeDigest
    configuration: Configuration

    @classmethod
    def from_spec(cls, spec: EntrySpec, backend: Backend, rank_by: str) -> ConfiguredEntry:
        """Configure `spec` on `backend`. An oracle selects by the metric `rank_by`.

        Raises:
            InputError: A parameter cannot be stored, or a property of the method raises.
        """
        code = compute_code_digest(spec.method_class, type(backend))
        for module_name in filter(is_edited_since_import, code.sources):
            logger.warning(
                f"{find_module_file(module_name)} was edited after it was imported. "
                f"{spec.method_class.name} uses the imported code until the module is reloaded."
            )
        try:
            configuration = _build_configuration(spec, backend, code, rank_by)
        except Exception as error:
            raise InputError(
                f"Can't set up {spec.method_class.name}: {format_exception(error)}"
            ) from None
        return cls(spec, backend, code, configuration)

    @cached_property
    def snapshot(self) -> bytes | None:
        """The pickled spec that all jobs of the entry share."""
        return create_snapshot(self.spec, self.code)


def configure_entries(
    specs: Sequence[EntrySpec],
    backend_name: str,
    backends: ComponentRegistry[type[Backend]],
    executor: Executor,
    rank_by: str = "accuracy",
) -> list[ConfiguredEntry]:
    """Configure each distinct spec on the backend that `select_backends` assigns to it.

    Args:
        specs: The requested entries.
        backend_name: A backend's name, or "auto".
        backends: The registered backends.
        executor: Detects a backend where the jobs will run.
        rank_by: The metric that an oracle selects by.

    Raises:
        InputError: No backend is available for a spec, or two different specs have the same name.
    """
    assigned_backends = select_backends(specs, backend_name, backends, executor)
    entries_by_name: dict[str, ConfiguredEntry] = {}
    for spec, backend in zip(specs, assigned_backends, strict=True):
        configured_entry = ConfiguredEntry.from_spec(spec, backend, rank_by)
        name = configured_entry.configuration.name
        if (
            entries_by_name.setdefault(name, configured_entry).configuration
            != configured_entry.configuration
        ):
            raise InputError(
                f"Two different methods are named {name!r}. Rename one, or make what differs a "
                "parameter, as an annotated field under @dataclass."
            )
    return list(entries_by_name.values())


def _build_configuration(
    spec: EntrySpec, backend: Backend, code: CodeDigest, rank_by: str
) -> Configuration:
    parameters = {
        name: values if len(values) > 1 else values[0]
        for name, values in get_sweep_values(spec.settings).items()
    }
    uses_target_labels = spec.rule in TARGET_LABEL_RULES
    return Configuration(
        name=spec.name,
        method=spec.method_class.name,
        # The JSON round trip makes the values equal to those of a stored entry.
        parameters=msgspec.json.decode(msgspec.json.encode(parameters)),
        code=code.digest,
        attributes=compute_attribute_digest(spec.settings),
        backend=backend.name,
        precision=backend.precision if spec.uses_backend else "float64",
        uses_target=spec.uses_target or uses_target_labels,
        pretrained=spec.get_pretrained(),
        baseline=spec.baseline,
        unranked=spec.rule if uses_target_labels else None,
        oracle_score=rank_by if spec.rule == "oracle" else None,
    )
