"""The backend of the tests marked `device`, which `make test-gpu` selects."""

import os

from cdsc_bench.registry.discovery import Registry
from cdsc_bench_plugins.backends.cpu import CPU
from cdsc_bench_plugins.backends.cuda import use_deterministic_kernels


class SimulatedGPU(CPU):
    """The batch layout and the fast path of a GPU. A replay calls the captured function again."""

    packed_attention = "padded"
    has_fast_path = True

    def deterministic_context(self, strict=False):
        return use_deterministic_kernels(strict)


BACKEND_NAME = os.environ.get("CDSC_BENCH_TEST_BACKEND", "cpu")
IS_GPU = BACKEND_NAME != "cpu"
BACKEND = Registry().backends[BACKEND_NAME].detect() if IS_GPU else CPU()
GPU_BACKEND = BACKEND if IS_GPU else SimulatedGPU()
