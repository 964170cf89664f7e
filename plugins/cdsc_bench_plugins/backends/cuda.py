"""Deterministic kernels and graph capture on CUDA."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

# cuDNN's attention is excluded: it is nondeterministic, and builds a plan for every new shape.
ATTENTION_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]

if torch.__version__ < "2.10":  # Later versions need no setting for deterministic cuBLAS calls.
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")


@contextmanager
def use_deterministic_kernels(strict: bool) -> Iterator[None]:
    """Enable torch's deterministic algorithms, and restore the process's settings on exit.

    Args:
        strict: Whether an operator without a deterministic kernel raises instead of warning. The
            backward pass of fused attention is deterministic only if this is true.
    """
    settings = torch.utils.deterministic
    was_enabled = torch.are_deterministic_algorithms_enabled()
    was_warn_only = torch.is_deterministic_algorithms_warn_only_enabled()
    was_filling = settings.fill_uninitialized_memory  # type: ignore[attr-defined]
    torch.use_deterministic_algorithms(True, warn_only=not strict)
    settings.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    try:
        with sdpa_kernel(ATTENTION_KERNELS):
            yield
    finally:
        torch.use_deterministic_algorithms(was_enabled, warn_only=was_warn_only)
        settings.fill_uninitialized_memory = was_filling  # type: ignore[attr-defined]


class GraphRecorder:
    """Captures functions as CUDA graphs. They share a memory pool, so they must not overlap."""

    def __init__(self) -> None:
        self._pool = torch.cuda.graph_pool_handle()
        self._stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]

    def __call__(self, function: Callable[[], Tensor]) -> Callable[[], Tensor]:
        """Return a function that replays the kernels of `function`, and copies its result."""
        graph = torch.cuda.CUDAGraph()
        self._stream.wait_stream(torch.cuda.current_stream())
        # Compilation and library initialization can't be captured, so a warm-up call comes first.
        with torch.random.fork_rng([torch.cuda.current_device()]):
            with torch.cuda.stream(self._stream):
                function()
            with torch.cuda.graph(graph, self._pool, self._stream):
                output = function()

        def replay_graph() -> Tensor:
            graph.replay()
            return output.clone()

        return replay_graph
