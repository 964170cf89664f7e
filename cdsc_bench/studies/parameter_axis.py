"""A sweep over one parameter of a method, as the x axis of a study."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import MISSING, dataclass, replace
from itertools import pairwise
from operator import attrgetter
from typing import Any

from cdsc_bench.contracts.method import Method
from cdsc_bench.errors import InputError
from cdsc_bench.registry.discovery import ComponentRegistry
from cdsc_bench.registry.method_spec import (
    MethodLike,
    configure_method,
    entry_name,
    expand_sweep,
    format_value,
    get_field_default,
    get_parameter_fields,
    get_parameters,
    get_sweep_values,
)
from cdsc_bench.rendering.panels import Panel, Series

STEPS_PARAMETER = "steps"
"""The conventional name of the parameter for the number of training steps."""


@dataclass(frozen=True)
class ParameterAxis:
    """Settings of one method that differ only in `parameter`."""

    parameter: str
    settings: Sequence[Method]
    """In ascending order if the values are numeric, and otherwise in the requested order."""

    @classmethod
    def from_request(
        cls,
        request: MethodLike,
        methods: ComponentRegistry[type[Method]],
        steps: Sequence[int] = (),
    ) -> ParameterAxis | None:
        """Return the axis of a sweep such as `mla:eta=0.1|0.9`.

        If `request` is not a sweep, vary its `steps` parameter over `steps`. Return `None` if it
        has no such parameter or `steps` is empty.

        Raises:
            InputError: `request` sweeps several parameters, or a value is invalid.
        """
        settings = expand_sweep(request, methods)
        swept_names = [
            name for name, values in get_sweep_values(settings).items() if len(values) > 1
        ]
        if len(swept_names) > 1:
            raise InputError(
                f"{request} sweeps {' and '.join(swept_names)}, "
                "but a study varies only one parameter."
            )
        if swept_names:
            axis = cls(swept_names[0], settings)
            if axis.is_numeric:
                return replace(axis, settings=sorted(settings, key=attrgetter(axis.parameter)))
            return axis
        if not steps or STEPS_PARAMETER not in get_parameters(settings[0]):
            return None
        step_settings = [
            configure_method(_replace_parameter(settings[0], STEPS_PARAMETER, step_count), methods)
            for step_count in sorted(set(steps))
        ]
        return cls(STEPS_PARAMETER, step_settings)

    @property
    def values(self) -> list[Any]:
        return [getattr(setting, self.parameter) for setting in self.settings]

    @property
    def formatted_values(self) -> list[str]:
        return [format_value(value) for value in self.values]

    @property
    def is_numeric(self) -> bool:
        return all(type(value) in (int, float) for value in self.values)

    @property
    def x_coordinates(self) -> list[float]:
        return self.values if self.is_numeric else list(range(len(self.settings)))

    @property
    def default_setting(self) -> Method | None:
        """The method with the default of `parameter`, or `None` if it has no valid default."""
        setting = self.settings[0]
        fields = {field.name: field for field in get_parameter_fields(type(setting))}
        default = get_field_default(fields[self.parameter])
        if default is MISSING:
            return None
        try:
            return _replace_parameter(setting, self.parameter, default)
        except InputError:
            return None

    @property
    def label(self) -> str:
        """The entry name without the swept parameter."""
        return entry_name(self.default_setting) if self.default_setting else self.settings[0].name

    def build_panel(self, y_label: str, series: Sequence[Series]) -> Panel:
        """Plot `series`, on a logarithmic axis if each value is at least twice the previous."""
        x = self.x_coordinates
        is_geometric = len(x) > 2 and all(0 < 2 * low <= high for low, high in pairwise(x))
        return Panel(
            self.label,
            self.parameter,
            y_label,
            series,
            log_ticks=x if is_geometric else (),
            tick_labels=() if self.is_numeric else self.formatted_values,
        )


def _replace_parameter(method: Method, name: str, value: object) -> Method:
    try:
        return replace(method, **{name: value})
    except Exception as error:  # A plugin's `__post_init__` can raise any type.
        raise InputError(f"Invalid {name}={value} for {entry_name(method)}: {error}") from None
