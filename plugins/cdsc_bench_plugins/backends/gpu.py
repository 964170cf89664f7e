"""The GPU backend."""

from __future__ import annotations

import logging
import os
import re
import shutil
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

from cdsc_bench import Backend, BackendUnavailableError, UnusableDeviceError, hookimpl
from cdsc_bench.numerics import Array
from cdsc_bench_plugins.backends.torch_backend import StepFunction, TorchBackend, torch


@dataclass(frozen=True)
class GPU(TorchBackend):
    """CUDA devices, in bfloat16 from Ampere on, or Apple's MPS."""

    name = "gpu"
    behavior_version: ClassVar[int] = 2
    priority = 1
    resources = {"GPU": 1}  # noqa: RUF012
    max_batch_tokens = 16_384
    packed_attention = "padded"

    @classmethod
    def detect(cls) -> Self:
        # Check for a driver first, to avoid importing torch on a machine without a GPU.
        has_driver = shutil.which("nvidia-smi") or Path("/dev/nvidiactl").exists()
        visible_devices = os.environ.get("CUDA_VISIBLE_DEVICES")
        if has_driver and (device_count := torch.cuda.device_count()):
            device_ids = (
                visible_devices.split(",")
                if visible_devices
                else [str(index) for index in range(device_count)]
            )
            indices = _find_usable_devices(device_count)
            has_bfloat16 = all(
                torch.cuda.get_device_capability(index) >= (8, 0) for index in indices
            )
            devices = tuple({"CUDA_VISIBLE_DEVICES": device_ids[index]} for index in indices)
            return cls("bfloat16" if has_bfloat16 else "float32", devices)
        if sys.platform == "darwin" and torch.backends.mps.is_available():
            return cls("float32", ({},))
        if has_driver and visible_devices in ("", "-1"):
            raise BackendUnavailableError(
                f"CUDA_VISIBLE_DEVICES={visible_devices!r} hides every GPU."
            )
        if has_driver:
            raise UnusableDeviceError(
                f"This machine has an NVIDIA driver, but torch {torch.__version__} finds no GPU. "
                "Install a CUDA build of torch that this driver supports."
            )
        raise BackendUnavailableError(
            "This machine has no CUDA driver and no Apple GPU. Use --backend cpu."
        )

    @property
    def device(self) -> torch.device:
        return torch.device("mps" if sys.platform == "darwin" else "cuda")

    @property
    def has_attention_dropout(self) -> bool:
        return self.device.type != "mps"

    def deterministic_context(self, strict: bool = False) -> AbstractContextManager[object]:
        if self.device.type == "mps":
            return nullcontext()
        from cdsc_bench_plugins.backends.cuda import use_deterministic_kernels

        return use_deterministic_kernels(strict)

    def device_name(self) -> str:
        return "Apple MPS" if self.device.type == "mps" else torch.cuda.get_device_name()


@dataclass(frozen=True)
class FastGPU(GPU):
    """Untested: `gpu` with FlashAttention, compiled layers and CUDA graphs."""

    name = "gpu-fast"
    priority = 0  # Wherever it is available, `auto` selects `gpu`.

    @classmethod
    def detect(cls) -> Self:
        try:
            backend = super().detect()
        except UnusableDeviceError as error:  # Under `auto`, `gpu` has reported it already.
            raise BackendUnavailableError(str(error)) from None
        if backend.precision != "bfloat16" or torch.version.hip:
            raise BackendUnavailableError(
                "It needs NVIDIA GPUs of compute capability 8.0 or later. Use --backend gpu."
            )
        return backend

    @property
    def has_flash_attention(self) -> bool:
        return True

    @property
    def has_fast_path(self) -> bool:
        return True

    def create_graph_recorder(self) -> Callable[[StepFunction], StepFunction]:
        from cdsc_bench_plugins.backends.cuda import GraphRecorder

        return GraphRecorder()

    def copy_to_device(self, array: Array) -> torch.Tensor:
        # A transfer from pageable memory would wait for all queued kernels.
        return torch.from_numpy(array).pin_memory().to(self.device, non_blocking=True)


def _find_usable_devices(device_count: int) -> list[int]:
    """Return the indices of the CUDA devices that torch has kernels for, and warn of the others."""
    architectures = torch.cuda.get_arch_list()
    if torch.version.hip or not architectures:  # ROCm has no compute capabilities.
        return list(range(device_count))
    indices, reasons = [], []
    for index in range(device_count):
        major, minor = torch.cuda.get_device_capability(index)
        if any(_is_compatible(architecture, major, minor) for architecture in architectures):
            indices.append(index)
        else:
            reasons.append(
                f"torch {torch.__version__} has no kernels for GPU {index}, "
                f"{torch.cuda.get_device_name(index)} (sm_{major}{minor}), only for "
                f"{', '.join(architectures)}. Install a build of torch that supports it."
            )
    if not indices:
        raise UnusableDeviceError(reasons[0])
    for reason in reasons:
        logging.getLogger("cdsc_bench").warning(f"Skipping a GPU: {reason}")
    return indices


def _is_compatible(architecture: str, major: int, minor: int) -> bool:
    """Return whether code built for `architecture` runs at compute capability `major.minor`."""
    match = re.fullmatch(r"(sm|compute)_(\d+)(\d)([af]?)", architecture)
    if not match:
        return False
    code_type, suffix, target = match[1], match[4], (int(match[2]), int(match[3]))
    if suffix == "a":  # Architecture-specific code.
        return target == (major, minor)
    if code_type == "compute" and not suffix:  # The driver compiles PTX for any later device.
        return target <= (major, minor)
    return target[0] == major and target[1] <= minor


@hookimpl
def register_backends(register: Callable[[type[Backend]], None]) -> None:
    register(GPU)
    register(FastGPU)
