"""Run an encoder's layers through `torch.compile`, with one program for all layers and shapes."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import nn

from cdsc_bench.numerics import Array
from cdsc_bench_plugins.neural.transformer.encoder import Encoder
from cdsc_bench_plugins.neural.transformer.packing import get_layers

MIN_TRAINING_STEPS = 1000
"""A shorter stage would not recover the compilation time."""
WARM_UP_TOKENS = 4096
WARM_UP_MAX_LENGTH = 256
RECOMPILE_LIMIT = 256
"""Every architecture, size and mode that a process runs counts towards this limit."""


class CompiledLayers:
    """Compiles the layers of `encoder`, or leaves them as they are if the compiler fails.

    Args:
        encoder: An encoder whose batches are packed.
        warm_up: Runs token sequences as the layers will be used. It is called on fixed sequences,
            since the compiler derives the order of each sum from the first input shapes.
    """

    def __init__(self, encoder: Encoder, warm_up: Callable[[list[Array]], object]) -> None:
        # The last layer has a hook that selects the pooled tokens.
        self._layers = list(get_layers(encoder.model.base_model)[:-1])
        device = encoder.backend.device
        length = min(encoder.max_length, WARM_UP_MAX_LENGTH)
        try:
            with self.activate(), torch.random.fork_rng([device] if device.type == "cuda" else []):
                warm_up([np.zeros((3, length), np.int32)] * (WARM_UP_TOKENS // length))
        except Exception as error:
            if encoder.backend.is_out_of_memory(error):
                raise
            self._layers = []
            reason = str(error).strip().partition("\n")[0]
            logging.getLogger("cdsc_bench").warning(
                f"torch.compile failed, so the layers run uncompiled, which is slower: {reason}"
            )

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Replace each layer's `forward` with the compiled program, until the context exits."""
        from torch._dynamo import config as dynamo_config
        from torch.fx.experimental import _config as shape_config

        try:
            for layer in self._layers:
                vars(layer)["forward"] = partial(_compile_layer_call(), layer)
            with (
                dynamo_config.patch(specialize_float=True, recompile_limit=RECOMPILE_LIMIT),
                # Sizes that happen to be equal in the first batch need not stay equal.
                shape_config.patch(use_duck_shape=False),  # type: ignore[attr-defined]
            ):
                yield
        finally:
            for layer in self._layers:
                vars(layer).pop("forward", None)


@cache
def _compile_layer_call() -> Callable[..., Any]:
    def call_layer(layer: nn.Module, *args: Any, **kwargs: Any) -> Any:
        return type(layer).forward(layer, *args, **kwargs)

    return torch.compile(call_layer, dynamic=True, fullgraph=True)
