"""Copy a network's weights to and from the arrays of a `ModelState`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import torch
from torch import Tensor, nn

from cdsc_bench import InputError
from cdsc_bench.numerics import Array

WEIGHT_PREFIX = "network."


def export_tensor(tensor: Tensor) -> Array:
    """Return `tensor` as an array. NumPy has no bfloat16, so that becomes float32."""
    dtype = torch.float32 if tensor.dtype == torch.bfloat16 else tensor.dtype
    return tensor.detach().to("cpu", dtype).numpy()


def export_weights(network: nn.Module, omitted: Iterable[Tensor] = ()) -> dict[str, Array]:
    """Return the parameters and buffers of `network` by name, except the `omitted` ones."""
    return {name: export_tensor(tensor) for name, tensor in _list_weights(network, omitted).items()}


def restore_weights(
    network: nn.Module, arrays: Mapping[str, Array], omitted: Iterable[Tensor] = ()
) -> None:
    """Copy a result of `export_weights` into `network`. Other items of `arrays` are ignored.

    Raises:
        InputError: `arrays` lacks a weight that is not `omitted`, or has one that `network` lacks.
    """
    tensors = {
        name.removeprefix(WEIGHT_PREFIX): torch.from_numpy(array)
        for name, array in arrays.items()
        if name.startswith(WEIGHT_PREFIX)
    }
    missing_names = _list_weights(network, omitted).keys() - arrays.keys()
    unexpected_names = network.load_state_dict(tensors, strict=False).unexpected_keys
    if names := [*missing_names, *unexpected_names]:
        raise InputError(f"The saved weights and the network differ in {min(names)!r}.")


def _list_weights(network: nn.Module, omitted: Iterable[Tensor]) -> dict[str, Tensor]:
    """Return each tensor once, even if several layers share it."""
    seen_tensors, weights = set(omitted), {}
    for name, tensor in network.state_dict(prefix=WEIGHT_PREFIX, keep_vars=True).items():
        if tensor not in seen_tensors:
            seen_tensors.add(tensor)
            weights[name] = tensor
    return weights
