"""The standard suites, one TOML file each."""

from collections.abc import Callable
from pathlib import Path

from cdsc_bench import hookimpl


@hookimpl
def register_suites(register: Callable[[Path], None]) -> None:
    for file in Path(__file__).parent.glob("*.toml"):
        register(file)
