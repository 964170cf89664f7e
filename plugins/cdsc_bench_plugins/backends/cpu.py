"""The CPU backend."""

from __future__ import annotations

import ctypes
import math
import platform
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self

from cdsc_bench import Backend, hookimpl
from cdsc_bench.numerics import np
from cdsc_bench_plugins.backends import onednn
from cdsc_bench_plugins.backends.torch_backend import TorchBackend, torch

# The `mallopt` parameters of glibc's malloc.h.
M_TRIM_THRESHOLD = -1
M_MMAP_MAX = -4


@dataclass(frozen=True)
class CPU(TorchBackend):
    """The host CPU, in bfloat16 if it has native instructions for it."""

    name = "cpu"
    priority = -100
    max_batch_tokens = 2560

    @classmethod
    def detect(cls) -> Self:
        # Without these instructions bfloat16 is emulated, several times slower than float32.
        has_bfloat16 = re.search(r"\b(amx_|avx512_)?bf16\b", _read_cpu_info())
        return cls("bfloat16" if has_bfloat16 else "float32")

    def move_to_device(self, network: torch.nn.Module) -> None:
        """Move `network` to the CPU, and configure the process's allocator for its tensors."""
        _configure_glibc_to_retain_freed_memory()
        super().move_to_device(network)

    @contextmanager
    def inference_context(self, network: torch.nn.Module) -> Iterator[None]:
        """Add oneDNN weight prepacking to `autocast`, on a CPU with AVX-512 BF16."""
        is_native = self.precision == "bfloat16" and "avx512_bf16" in _read_cpu_info()
        with ExitStack() as stack:
            if is_native and onednn.is_available():
                stack.enter_context(
                    onednn.prepack_linear_layers(network, torch.bfloat16, self.max_batch_tokens)
                )
            stack.enter_context(self.autocast())
            yield

    def apply_dropout(self, inputs: torch.Tensor, probability: float) -> torch.Tensor:
        """Apply dropout with 16 random bits per element, four times as fast as torch does."""
        generator = np.random.SFC64(int(torch.randint(2**62, ())))
        samples = generator.random_raw(math.ceil(inputs.numel() / 4)).view(np.uint16)
        keep_mask = samples[: inputs.numel()].reshape(inputs.shape) >= round(probability * 2**16)
        scale = torch.from_numpy(keep_mask.view(np.uint8)).to(inputs.dtype).div_(1 - probability)
        return inputs * scale

    def device_name(self) -> str:
        match = re.search(r"model name\s*: (.+)", _read_cpu_info())
        return match[1] if match else platform.processor() or platform.machine()


@cache
def _configure_glibc_to_retain_freed_memory() -> None:
    """Disable `mmap` allocation and heap trimming, for the whole process.

    glibc otherwise returns each large tensor to the kernel, and the page faults of reallocating it
    cost a fifth of a training step.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, -1)


@cache
def _read_cpu_info() -> str:
    path = Path("/proc/cpuinfo")
    return path.read_text() if path.exists() else ""


@hookimpl
def register_backends(register: Callable[[type[Backend]], None]) -> None:
    register(CPU)
