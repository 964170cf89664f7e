"""Forward a worker's output to the driver, which prints it above the progress bars."""

from __future__ import annotations

import io
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any


def open_relay() -> Connection:
    """Return a connection whose messages the driver writes to standard error until it closes."""
    receiver, sender = Pipe(duplex=False)

    def forward_messages() -> None:
        with suppress(EOFError, OSError), receiver:
            while True:
                sys.stderr.write(receiver.recv())

    threading.Thread(target=forward_messages, daemon=True).start()
    return sender


def redirect_output(relay: Connection) -> None:
    """Redirect this worker's `sys.stdout` and `sys.stderr` to `relay`."""
    sys.stdout = sys.stderr = io.TextIOWrapper(
        io.BufferedWriter(_ConnectionWriter(relay)), "utf-8", "replace", line_buffering=True
    )


class _ConnectionWriter(io.RawIOBase):
    def __init__(self, relay: Connection) -> None:
        self._relay = relay

    def writable(self) -> bool:
        return True

    def write(self, content: Any) -> int:
        self._relay.send(bytes(content).decode(errors="replace"))
        return len(content)

    def fileno(self) -> int:
        return 2
