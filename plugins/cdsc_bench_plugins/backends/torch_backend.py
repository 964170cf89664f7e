"""The contract of a backend that runs torch methods."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal

from cdsc_bench import Backend, InputError
from cdsc_bench.numerics import Array, Deferred

if TYPE_CHECKING:
    import torch
else:
    torch = Deferred("torch")

__all__ = ["StepFunction", "TorchBackend", "torch"]

type StepFunction = Callable[[], torch.Tensor]


@dataclass(frozen=True)
class TorchBackend(Backend):
    """Base class of the backends that the neural methods can run on.

    Methods contain no device-specific branches: every such decision is a member of this class. A
    subclass sets `name` and implements `device_name`. It overrides `device` if it is not the CPU,
    and `detect` if the device may be absent. The other defaults suit any eagerly executing device.

    A backend is plain data that is sent to workers. Import torch inside its methods, or use this
    module's lazy `torch`, so that listing backends stays fast.
    """

    max_batch_tokens: ClassVar[int] = 2048
    """Maximum number of tokens in a micro-batch. It is halved after an out-of-memory error."""
    packed_attention: ClassVar[Literal["per_document", "padded"] | None] = "per_document"
    """How attention is computed on a packed batch, whose documents are concatenated unpadded.

    `"per_document"` runs one attention call per document. `"padded"` pads the documents for a
    single call, which is faster where kernel launches are costly. `None` disables packing.
    """

    @staticmethod
    def from_backend(backend: Backend) -> TorchBackend:
        """Return `backend`, narrowed to this class.

        Args:
            backend: Usually `context.backend`.

        Raises:
            InputError: `backend` is not a `TorchBackend`.
        """
        if not isinstance(backend, TorchBackend):
            raise InputError(
                f"Backend {backend.name!r} can't run torch: {type(backend).__name__} is not a "
                "subclass of TorchBackend."
            )
        return backend

    @property
    def device(self) -> torch.device:
        """The device that holds parameters and batches. It is read only in the worker."""
        return torch.device("cpu")

    @property
    def has_attention_dropout(self) -> bool:
        """Whether `scaled_dot_product_attention` supports dropout. If not, attention is eager."""
        return True

    @property
    def has_flash_attention(self) -> bool:
        """Whether FlashAttention's variable-length kernel replaces `packed_attention` if it can."""
        return False

    @property
    def has_fast_path(self) -> bool:
        """Whether training steps go through `create_graph_recorder`, with compiled layers.

        It requires `packed_attention = "padded"`.
        """
        return False

    def autocast(self) -> AbstractContextManager[object]:
        """Return a context that computes in `precision`. Parameters stay in float32."""
        return torch.autocast(self.device.type, torch.bfloat16, self.precision == "bfloat16")

    def inference_context(self, network: torch.nn.Module) -> AbstractContextManager[object]:
        """Return the context for a series of forward passes without gradients.

        It must include `autocast`, and must leave `network` unchanged on exit.

        Args:
            network: Its parameters are constant within the context, so they may be prepacked.
        """
        return self.autocast()

    def deterministic_context(self, strict: bool = False) -> AbstractContextManager[object]:
        """Return a context in which equal inputs and seeds give equal outputs and gradients.

        Args:
            strict: Whether a nondeterministic operator raises torch's `RuntimeError`.
        """
        return nullcontext()

    def create_graph_recorder(self) -> Callable[[StepFunction], StepFunction]:
        """Return a function that captures a step's kernels, and returns a function to replay them.

        A step reads and writes fixed tensors. Capturing it must leave the random state unchanged.
        """
        return lambda function: function

    def copy_to_device(self, array: Array) -> torch.Tensor:
        """Return an array as a tensor on `device`. It may share the array's memory.

        Args:
            array: It is not modified afterwards, so the transfer may be asynchronous.
        """
        return torch.from_numpy(array).to(self.device)

    def move_to_device(self, network: torch.nn.Module) -> None:
        """Move a network's parameters and buffers to `device`, in place.

        Args:
            network: The module to move. It may be on the device already.
        """
        network.to(self.device)

    def set_seed(self, seed: int) -> None:
        """Seed torch's random number generators, on the host and on the device.

        Args:
            seed: A non-negative integer. Equal seeds must give equal dropout masks.
        """
        torch.manual_seed(seed)

    def apply_dropout(self, inputs: torch.Tensor, probability: float) -> torch.Tensor:
        """Apply training-mode dropout, with a mask that `set_seed` determines.

        Args:
            inputs: A tensor on `device`.
            probability: The probability of zeroing an element, below 1.

        Returns:
            A new tensor, whose remaining elements are scaled by `1 / (1 - probability)`.
        """
        return torch.nn.functional.dropout(inputs, probability)

    def get_padded_shape(self, row_count: int, length: int, max_tokens: int) -> tuple[int, int]:
        """Return the shape that an unpacked micro-batch is padded to.

        Override this on a device that compiles a program for each shape.

        Args:
            row_count: The number of documents.
            length: The token count of the longest document.
            max_tokens: The current limit on the tokens in a micro-batch.

        Returns:
            The numbers of rows and columns, at least `row_count` and `length`.
        """
        return row_count, length

    def create_optimizer(
        self, parameters: Iterable[torch.nn.Parameter], learning_rate: float
    ) -> torch.optim.Optimizer:
        """Create an Adam optimizer, in the implementation that suits the device.

        Args:
            parameters: The parameters to train, already on `device`.
            learning_rate: The initial learning rate.
        """
        return torch.optim.Adam(parameters, learning_rate, fused=True)

    def step_optimizer(self, optimizer: torch.optim.Optimizer) -> None:
        """Update the parameters from their gradients, and then `sync`.

        Args:
            optimizer: An optimizer from `create_optimizer`.
        """
        optimizer.step()
        self.sync()

    def sync(self) -> None:
        """Dispatch the pending operations of a lazily executing device, such as XLA.

        It is called after each micro-batch and optimizer step, and need not wait for the results.
        """

    def is_out_of_memory(self, error: Exception) -> bool:
        """Return whether an error is a failed allocation, which a smaller micro-batch may avoid.

        Args:
            error: An exception from a forward or backward pass.
        """
        if isinstance(error, torch.OutOfMemoryError | MemoryError):
            return True
        # The allocators of the CPU, MPS and XLA raise a plain RuntimeError.
        markers = ("can't allocate memory", "out of memory", "RESOURCE_EXHAUSTED")
        return isinstance(error, RuntimeError) and any(marker in str(error) for marker in markers)

    def measure_flops(self) -> float:
        """Return the FLOP/s of a large matrix product, an upper bound on an encoder's rate."""
        inputs = torch.ones(self.max_batch_tokens, 768, device=self.device)
        weight = torch.ones(3072, 768, device=self.device)
        durations = []
        for _ in range(3):
            start_time = time.perf_counter()
            with self.autocast():
                torch.nn.functional.linear(inputs, weight)[0, 0].item()
            durations.append(time.perf_counter() - start_time)
        return 2 * inputs.numel() * len(weight) / min(durations)
