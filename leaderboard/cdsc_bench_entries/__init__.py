"""The measured entries that are shipped with the package."""

from collections.abc import Callable
from pathlib import Path

from cdsc_bench import hookimpl


@hookimpl
def register_entries(register: Callable[[Path], None]) -> None:
    register(Path(__file__).parent)
