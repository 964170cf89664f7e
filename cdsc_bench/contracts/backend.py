"""The contract of a hardware backend."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Self


@dataclass(frozen=True)
class Backend(ABC):
    """A type of device that methods run on. Instances are pickled and sent to workers.

    `cdsc-bench list` shows the first line of a subclass's docstring.
    """

    name: ClassVar[str]
    """The value of `--backend` that selects this backend."""
    priority: ClassVar[int] = 0
    """`--backend auto` selects the available, supported backend with the highest priority.

    The backend with the lowest priority is the host.
    """
    resources: ClassVar[Mapping[str, float]] = {}
    """The Ray resources that a job requests in addition to a CPU, such as `{"GPU": 1}`."""

    precision: str = "float32"
    """The floating-point format of the computation, which is part of a result's identity."""
    devices: tuple[Mapping[str, str], ...] = ()
    """For each device, the environment variables that restrict a worker to it.

    A device runs one job at a time. Empty if the workers share the host's cores.
    """

    @classmethod
    def detect(cls) -> Self:
        """Detect this machine's devices.

        Returns:
            The backend, with `precision` and `devices` set for this machine.

        Raises:
            BackendUnavailableError: The machine has no such device. Any other `InputError` is
                treated the same way.
            UnusableDeviceError: A device is present but unusable. `--backend auto` logs a warning.
        """
        return cls()

    @abstractmethod
    def device_name(self) -> str:
        """Identify the device. It is called in the process that runs the job.

        Returns:
            The device model, which is recorded in the entry.
        """
