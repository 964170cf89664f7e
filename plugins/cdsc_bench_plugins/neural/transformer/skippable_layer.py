"""Let a transformer layer return a preset output instead of computing it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from torch import nn


class SkippableLayer(nn.Module):
    """A mixin whose `forward` returns `preset_output`, unless that is `None`.

    It extends the layer's class, as `torch.nn.utils.parametrize` does. Unlike a containing module,
    that preserves attribute paths, `state_dict` keys, hooks and `isinstance` checks.
    """

    preset_output: Any = None

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        if self.preset_output is None:
            return super().forward(*args, **kwargs)
        return self.preset_output

    def __reduce__(self) -> tuple[Any, ...]:
        # pickle can't import a generated class by name.
        _, layer_class = type(self).__bases__
        return _allocate_layer, (layer_class,), vars(self)


def make_skippable(layer: nn.Module) -> SkippableLayer:
    """Add the `SkippableLayer` mixin to `layer` in place, and return it."""
    if not isinstance(layer, SkippableLayer):
        layer_class: Any = type(layer)
        layer.__class__ = _get_skippable_class(layer_class)
    assert isinstance(layer, SkippableLayer)
    return layer


@contextmanager
def skip_layers(layers: Iterable[SkippableLayer], output: Any) -> Iterator[None]:
    """Skip the computation of layers until the context exits.

    Args:
        layers: The layers to skip.
        output: The value that each of them returns.
    """
    previous_outputs = {layer: layer.preset_output for layer in layers}
    for layer in previous_outputs:
        layer.preset_output = output
    try:
        yield
    finally:
        for layer, previous_output in previous_outputs.items():
            layer.preset_output = previous_output


@cache
def _get_skippable_class(layer_class: type[nn.Module]) -> type[SkippableLayer]:
    return type(layer_class.__name__, (SkippableLayer, layer_class), {})


def _allocate_layer(layer_class: Any) -> SkippableLayer:
    return object.__new__(_get_skippable_class(layer_class))
