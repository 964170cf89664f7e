"""The TPU backend."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Self

from cdsc_bench import Backend, BackendUnavailableError, hookimpl
from cdsc_bench.numerics import Deferred
from cdsc_bench_plugins.backends.torch_backend import TorchBackend, torch

if TYPE_CHECKING:
    import torch_xla
else:
    torch_xla = Deferred("torch_xla")

GOOGLE_PCI_VENDOR_ID = "0x1ae0"
ACCELERATOR_PCI_CLASSES = ("0x12", "0xff")


@dataclass(frozen=True)
class TPU(TorchBackend):
    """A TPU through torch_xla, or XLA on the CPU if PJRT_DEVICE=CPU is set."""

    name = "tpu"
    priority = 2
    resources = {"TPU": 1}  # noqa: RUF012
    packed_attention = None
    libraries = ("torch_xla",)

    runtime: str = "TPU"

    @classmethod
    def detect(cls) -> Self:
        # Initializing torch_xla here would lock the chip that the worker needs.
        if not find_spec("torch_xla"):
            raise BackendUnavailableError(
                "torch_xla is not installed. In the checkout, on Python 3.13, run: "
                "pip install '.[tpu]'"
            )
        runtime = os.environ.get("PJRT_DEVICE") or ("TPU" if _has_tpu_chip() else None)
        if runtime is None:
            raise BackendUnavailableError(
                "No TPU was detected. If there is a TPU, set PJRT_DEVICE=TPU."
            )
        precision = "bfloat16" if runtime == "TPU" else "float32"
        return cls(precision, ({"PJRT_DEVICE": runtime},), runtime)

    @property
    def device(self) -> torch.device:
        device: torch.device = torch_xla.device()
        if (device_type := torch_xla.runtime.device_type()) != self.runtime:
            raise BackendUnavailableError(
                f"torch_xla found no {self.runtime} and fell back to the {device_type}."
            )
        return device

    def device_name(self) -> str:
        return f"XLA {torch_xla.runtime.device_type()}"

    def set_seed(self, seed: int) -> None:
        super().set_seed(seed)
        torch_xla.manual_seed(seed)

    def get_padded_shape(self, row_count: int, length: int, max_tokens: int) -> tuple[int, int]:
        """Round `length` up to a power of two, since XLA recompiles for every shape."""
        length = max(1 << (length - 1).bit_length(), 64)
        return max(max_tokens // length, row_count), length

    def create_optimizer(
        self, parameters: Iterable[torch.nn.Parameter], learning_rate: float
    ) -> torch.optim.Optimizer:
        return torch.optim.Adam(parameters, learning_rate, capturable=True)

    def sync(self) -> None:
        torch_xla.sync()


def _has_tpu_chip() -> bool:
    return any(
        (device / "vendor").read_text().strip() == GOOGLE_PCI_VENDOR_ID
        and (device / "class").read_text().startswith(ACCELERATOR_PCI_CLASSES)
        for device in Path("/sys/bus/pci/devices").glob("*")
    )


@hookimpl
def register_backends(register: Callable[[type[Backend]], None]) -> None:
    register(TPU)
