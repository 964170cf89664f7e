"""The methods that run when a request names none."""

from __future__ import annotations

from cdsc_bench.contracts.method import Method, is_metered
from cdsc_bench.data.suite import Suite
from cdsc_bench.registry.discovery import Registry


def get_default_methods(suite: Suite, registry: Registry) -> tuple[str, ...]:
    """Return the names of the suite's methods, followed by those that plugin files register.

    A suite on a data file that lists no methods gets every method that is fast and free: those
    without `uses_backend` or a metered service.
    """
    names = list(suite.methods)
    if suite.data and not names:
        for name, registrations in sorted(registry.methods.registrations.items()):
            if any(map(_is_fast_and_free, registrations.values())):
                names.append(name)
    return tuple(dict.fromkeys([*names, *registry.get_file_method_names()]))


def _is_fast_and_free(method_class: type[Method]) -> bool:
    return not (method_class.uses_backend or is_metered(method_class))
