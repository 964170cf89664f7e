"""Inference with linear weights that are converted to oneDNN's blocked layout only once.

Eager torch converts them in every matrix product, and has no public way to avoid that. All uses of
its private oneDNN operators are in this module.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from cdsc_bench_plugins.backends.torch_backend import torch

REQUIRED_OPERATORS = ("_reorder_linear_weight", "_linear_pointwise")


def is_available() -> bool:
    """Return whether this build of torch has oneDNN and the required operators."""
    is_built: bool = torch.backends.mkldnn.is_available()  # type: ignore[no-untyped-call]
    return is_built and all(hasattr(torch.ops.mkldnn, name) for name in REQUIRED_OPERATORS)


@contextmanager
def prepack_linear_layers(
    network: torch.nn.Module, dtype: torch.dtype, row_count: int
) -> Iterator[None]:
    """Run each `Linear` layer on a prepacked copy of its weight, until the context exits.

    The layers stay in place, so that their hooks and parameter names are unaffected.

    Args:
        network: A network on the CPU. Its parameters must not change within the context.
        dtype: The precision of the matrix products.
        row_count: The expected number of input rows, which oneDNN selects the layout for.
    """
    layers = [
        module
        for module in network.modules()
        if type(module) is torch.nn.Linear and "forward" not in vars(module)
    ]
    try:
        for layer in layers:
            vars(layer)["forward"] = _build_prepacked_forward(layer, dtype, row_count)
        yield
    finally:
        for layer in layers:
            vars(layer).pop("forward", None)


def _build_prepacked_forward(
    layer: torch.nn.Linear, dtype: torch.dtype, row_count: int
) -> Callable[[torch.Tensor], torch.Tensor]:
    operators = torch.ops.mkldnn
    weight = operators._reorder_linear_weight(layer.weight.to(dtype), row_count)
    bias = None if layer.bias is None else layer.bias.to(dtype)
    return lambda x: operators._linear_pointwise(x.to(dtype), weight, bias, "none", [], "")
