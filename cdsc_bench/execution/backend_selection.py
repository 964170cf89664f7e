"""Select the backend of each entry."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

from cdsc_bench.contracts.backend import Backend
from cdsc_bench.errors import (
    BackendUnavailableError,
    InputError,
    UnusableDeviceError,
    format_exception,
    logger,
)
from cdsc_bench.evaluation.entry_spec import EntrySpec
from cdsc_bench.execution.executors.base import Executor
from cdsc_bench.registry.discovery import ComponentRegistry


def select_backends(
    specs: Sequence[EntrySpec],
    backend_name: str,
    backends: ComponentRegistry[type[Backend]],
    executor: Executor,
) -> list[Backend]:
    """Return a backend for each of `specs`.

    Args:
        specs: The entries. Those without `uses_backend` get the host, the lowest-priority backend.
        backend_name: A backend's name, or "auto" for the available backend of highest priority
            that the method supports.
        backends: The registered backends.
        executor: Detects a backend where the jobs will run.

    Raises:
        BackendUnavailableError: The named backend is unavailable, even if no method uses it, or a
            method supports none of the candidates.
    """
    backend_classes = [backends[name] for name in backends.get_names()]
    backend_classes.sort(key=lambda backend_class: backend_class.priority)
    host = backend_classes[0]()
    is_auto = backend_name == "auto"
    candidates = backend_classes[::-1] if is_auto else [backends[backend_name]]

    @cache
    def detect_backend(backend_class: type[Backend]) -> Backend | None:
        try:
            return executor.detect_backend(backend_class)
        except Exception as error:
            reason = format_exception(error)
            if not is_auto:
                raise BackendUnavailableError(
                    f"The backend {backend_name} is not available. {reason}"
                ) from None
            is_absent = isinstance(error, InputError) and not isinstance(error, UnusableDeviceError)
            if not is_absent:
                logger.warning(f"Skipping the backend {backend_class.name}: {reason}")
            return None

    def select_backend(spec: EntrySpec) -> Backend:
        for backend_class in filter(spec.supports_backend, candidates):
            if backend := detect_backend(backend_class):
                return backend
        supported_classes = filter(spec.supports_backend, backend_classes)
        supported_names = ", ".join(backend_class.name for backend_class in supported_classes)
        raise BackendUnavailableError(
            f"The method {spec.method_class.name} can't run with --backend {backend_name}. "
            f"The backends that it supports: {supported_names or 'none'}."
        )

    if not is_auto:
        detect_backend(candidates[0])
    return [select_backend(spec) if spec.uses_backend else host for spec in specs]
