"""The contents of a figure, as plain values for Matplotlib and the HTML page."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

COLORS = ("#3b6fe0", "#e07b1f", "#17996b", "#cf4476", "#8a63d2", "#1b9fb8", "#9c7a1c", "#7a8594")
"""Distinguishable on both light and dark backgrounds."""

SeriesStyle = Literal["line", "dashed", "points", "level", "star"]


class Series(Struct, frozen=True):
    """A labelled sequence of points, with optional error bars."""

    label: str
    style: SeriesStyle
    """`"level"` is a horizontal line at `y[0]`, with an empty `x`."""
    x: Sequence[float]
    y: Sequence[float]
    margins: Sequence[float] = ()
    lower_errors: Sequence[float] = ()
    """With `upper_errors`, the asymmetric error bars. If empty, `margins` are drawn."""
    upper_errors: Sequence[float] = ()


class Panel(Struct, frozen=True):
    """One subplot of a figure."""

    title: str
    x_label: str
    y_label: str
    series: Sequence[Series]
    log_ticks: Sequence[float] = ()
    """If not empty, the x axis is logarithmic, with ticks at these values."""
    tick_labels: Sequence[str] = ()
    """If not empty, the x axis is categorical, with these labels at 0, 1, 2 and so on."""


class HeatmapPanel(Panel, frozen=True):
    """A square matrix, whose rows and columns are both named by `tick_labels`."""

    counts: Sequence[Sequence[int]] = ()
    """Each cell is shaded by its fraction of its row."""


def assign_colors(panels: Sequence[Panel]) -> dict[str, str]:
    """Map each series label to the color that it has in all of `panels`."""
    labels = dict.fromkeys(series.label for panel in panels for series in panel.series)
    return {label: COLORS[index % len(COLORS)] for index, label in enumerate(labels)}
