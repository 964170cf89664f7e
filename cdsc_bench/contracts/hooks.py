"""The hooks that a plugin may implement. Each receives `register` and calls it per component."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import pluggy

if TYPE_CHECKING:
    from pathlib import Path

    from cdsc_bench.contracts.backend import Backend
    from cdsc_bench.contracts.dataset import Dataset
    from cdsc_bench.contracts.method import Method
    from cdsc_bench.contracts.metric import Metric
    from cdsc_bench.contracts.model_card import ModelCard

ENTRY_POINT_GROUP = "cdsc_bench"
hookspec = pluggy.HookspecMarker(ENTRY_POINT_GROUP)
hookimpl = pluggy.HookimplMarker(ENTRY_POINT_GROUP)


@hookspec
def register_methods(register: Callable[[type[Method]], None]) -> None:
    """Register subclasses of `Method`."""


@hookspec
def register_datasets(register: Callable[[type[Dataset]], None]) -> None:
    """Register subclasses of `Dataset`."""


@hookspec
def register_suites(register: Callable[[Path], None]) -> None:
    """Register TOML files. A suite is named after its file."""


@hookspec
def register_backends(register: Callable[[type[Backend]], None]) -> None:
    """Register subclasses of `Backend`."""


@hookspec
def register_metrics(register: Callable[[type[Metric]], None]) -> None:
    """Register subclasses of `Metric`."""


@hookspec
def register_model_cards(register: Callable[[ModelCard], None]) -> None:
    """Register instances of `ModelCard`, which list the training data of pretrained models."""


@hookspec
def register_entries(register: Callable[[Path], None]) -> None:
    """Register directories that `cdsc-bench submit` wrote, to add their entries to leaderboards."""
