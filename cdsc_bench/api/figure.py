"""Save the figure of a report."""

from __future__ import annotations

from pathlib import Path

from cdsc_bench.analysis.diagnostics import Confusion, Reliability
from cdsc_bench.analysis.ranking import Leaderboard
from cdsc_bench.errors import InputError
from cdsc_bench.rendering.diagnostic_panels import (
    build_confusion_panels,
    build_reliability_panels,
    format_confusion_title,
)
from cdsc_bench.rendering.figures import save_panels, validate_figure_path, validate_figure_size
from cdsc_bench.rendering.leaderboard_tables import format_title
from cdsc_bench.rendering.task_panels import build_task_panel
from cdsc_bench.studies.result import Study
from cdsc_bench.system.paths import StrPath


def save_figure(
    report: Leaderboard | Study | Reliability | Confusion,
    path: StrPath,
    *,
    title: str | None = None,
    size: tuple[float, float] | None = None,
) -> None:
    """Save the figure of a report. That of a leaderboard compares its entries by task.

    Args:
        report: The result of `study`, `compute_reliability` or `compute_confusion`, or of
            `leaderboard` for one suite.
        path: A PNG, SVG or PDF file.
        title: The title, or `""` for none. By default it names the suite and the protocol.
        size: The width and the height in inches. The font shrinks until all text fits.

    Raises:
        InputError: `report` has no figure, or `path` or `size` is invalid.
    """
    validate_figure_path(Path(path))
    validate_figure_size(size)
    if isinstance(report, Study):
        panels, default_title = report.panels, f"{report.name}: {report.subtitle}"
    elif isinstance(report, Leaderboard):
        panels, default_title = [build_task_panel(report)], format_title(report)
    elif isinstance(report, Reliability):
        panels, default_title = build_reliability_panels(report), f"{report.suite}: reliability"
    elif isinstance(report, Confusion):
        panels, default_title = build_confusion_panels(report), format_confusion_title(report)
    else:
        raise InputError(
            f"A figure needs a Study or the Leaderboard of one suite, not {type(report).__name__}."
        )
    save_panels(panels, Path(path), default_title if title is None else title, size)
