"""Resolve method requests (sweeps, `@RULE`, `--select` and `--in-domain`) to entry specs."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from cdsc_bench.contracts.backend import Backend
from cdsc_bench.contracts.method import Method, Pretrained
from cdsc_bench.errors import InputError, make_unknown_name_error
from cdsc_bench.evaluation.model_selection import SelectedMethod
from cdsc_bench.evaluation.rules import LABEL_FREE_RULES, RULES, SELECTION_RULES
from cdsc_bench.registry.discovery import ComponentRegistry
from cdsc_bench.registry.method_spec import MethodLike, configure_method, entry_name, expand_sweep


@dataclass(frozen=True, eq=False)
class EntrySpec:
    """The settings of a method, and the rule that turns them into a single entry.

    Attributes:
        settings: Unfitted instances of one method class. There are several only if `rule` is a
            selection rule.
        rule: A name in `RULES`, or `None` for a single setting without a rule.
    """

    settings: tuple[Method, ...]
    rule: str | None = None

    @classmethod
    def from_method(cls, method: Method) -> EntrySpec:
        """Return the spec that evaluates `method` without a rule."""
        return cls((method,))

    @property
    def name(self) -> str:
        """The entry name, as `NAME:KEY=V1|V2@RULE`."""
        sweep_name = entry_name(*self.settings)
        return f"{sweep_name}@{self.rule}" if self.rule else sweep_name

    @property
    def method_class(self) -> type[Method]:
        return type(self.settings[0])

    @property
    def baseline(self) -> str | None:
        """The name of the entry that gains are measured from, if all settings share one."""
        if self.rule == "in-domain":
            return entry_name(*self.settings)
        baselines = {setting.baseline for setting in self.settings}
        return baselines.pop() if len(baselines) == 1 else None

    @property
    def uses_source(self) -> bool:
        """Whether the rule or a setting reads labelled documents."""
        return self.rule in LABEL_FREE_RULES or any(item.uses_source for item in self.settings)

    @property
    def uses_target(self) -> bool:
        """Whether the rule or a setting reads unlabelled target texts."""
        if self.rule in ("weighted", "reverse"):
            return True
        return any(setting.uses_target for setting in self.settings)

    @property
    def uses_seed(self) -> bool:
        """Whether a setting or the validation split depends on the seed."""
        return self.rule in LABEL_FREE_RULES or any(setting.uses_seed for setting in self.settings)

    @property
    def uses_backend(self) -> bool:
        return any(setting.uses_backend for setting in self.settings)

    @property
    def cores(self) -> int:
        return max(setting.cores for setting in self.settings)

    @property
    def memory_gb(self) -> float:
        return max(setting.memory_gb for setting in self.settings)

    def supports_backend(self, backend_class: type[Backend]) -> bool:
        """Return whether every setting can run on `backend_class`."""
        return all(setting.supports_backend(backend_class) for setting in self.settings)

    def get_pretrained(self) -> Pretrained | None:
        """Return the settings' pretrained model. Several are joined with `|`, as in a sweep."""
        models = list(dict.fromkeys(filter(None, (item.pretrained() for item in self.settings))))
        if len(models) <= 1:
            return next(iter(models), None)
        return Pretrained(
            "|".join(pretrained.model for pretrained in models),
            "|".join(pretrained.revision for pretrained in models),
        )

    def build_method(self) -> Method:
        """Return the unfitted method that implements the spec without target labels.

        Raises:
            InputError: `rule` needs target labels.
        """
        if self.rule is None:
            return self.settings[0]
        if self.rule not in LABEL_FREE_RULES:
            raise InputError(
                f"{self.name} needs target labels for the rule {self.rule!r}. "
                f"Use --select with one of: {', '.join(LABEL_FREE_RULES)}."
            )
        return SelectedMethod(self.settings, self.rule)


def resolve_entry_specs(
    requests: Iterable[MethodLike],
    methods: ComponentRegistry[type[Method]],
    select: str | None = None,
    in_domain: bool = False,
) -> list[EntrySpec]:
    """Return a spec for each requested entry.

    Args:
        requests: Entry names, sweeps, `Method` subclasses or instances.
        methods: The registered methods.
        select: The rule for each sweep without an `@RULE` suffix. If `None`, each setting of such
            a sweep is a separate entry.
        in_domain: Whether to add the in-domain upper bound of each method's baseline.

    Raises:
        InputError: A request is invalid, there is none, or `select` applies to no sweep.
    """
    if select is not None and select not in SELECTION_RULES:
        raise make_unknown_name_error("selection rule", select, SELECTION_RULES)
    specs = [spec for request in requests for spec in _expand_request(request, methods, select)]
    if not specs:
        raise InputError("This suite has no default methods. Name one with --method.")
    if select and not any(spec.rule for spec in specs):
        raise InputError(
            f"--select {select} needs a sweep to choose from, as in --method 'NAME:KEY=1|2|3'."
        )
    if in_domain:
        baselines = _get_baselines(specs, methods)
        specs += [EntrySpec((method,), "in-domain") for method in baselines if method.uses_source]
    return specs


def _expand_request(
    request: MethodLike, methods: ComponentRegistry[type[Method]], select: str | None
) -> list[EntrySpec]:
    request, rule = _split_rule(request)
    settings = tuple(expand_sweep(request, methods))
    if rule == "in-domain":
        return [EntrySpec((setting,), rule) for setting in settings]
    if len(settings) > 1 and (rule or select):
        return [EntrySpec(settings, rule or select)]
    if rule:
        raise InputError(f"@{rule} needs a sweep to choose from, as in 'NAME:KEY=1|2|3@{rule}'.")
    return list(map(EntrySpec.from_method, settings))


def _split_rule(request: MethodLike) -> tuple[MethodLike, str | None]:
    """Separate an `@RULE` suffix. Any other `@` suffix may be part of a parameter's value."""
    if isinstance(request, str) and (match := re.fullmatch(r"(.+)@([a-z-]+)", request.strip())):
        sweep, suffix = match.groups()
        if suffix in RULES:
            return sweep, suffix
        if "|" in request or ":" not in request:
            raise make_unknown_name_error("rule", suffix, RULES)
    return request, None


def _get_baselines(
    specs: Sequence[EntrySpec], methods: ComponentRegistry[type[Method]]
) -> list[Method]:
    """Return each setting's source-only baseline, or the setting itself if it has none."""
    settings = {entry_name(setting): setting for spec in specs for setting in spec.settings}
    names = dict.fromkeys(setting.baseline or name for name, setting in settings.items())
    return [settings.get(name) or configure_method(name, methods) for name in names]
