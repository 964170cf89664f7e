"""Save panels as a PNG, SVG or PDF figure, in which no text is clipped."""

from __future__ import annotations

import math
import textwrap
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from cdsc_bench.errors import InputError, logger
from cdsc_bench.rendering.panels import HeatmapPanel, Panel, Series, assign_colors
from cdsc_bench.rendering.text_table import escape_control_characters
from cdsc_bench.system.file_io import replacing

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

FigureSize = tuple[float, float]
"""The width and the height in inches."""

METADATA_BY_SUFFIX: dict[str, dict[str, None]] = {
    ".png": {},
    ".svg": {"Date": None},
    ".pdf": {"CreationDate": None},
}
"""Omits timestamps, so that the output is reproducible."""
RC_PARAMS: dict[Any, Any] = {
    "text.parse_math": False,  # A $ in a name must not start math mode.
    "svg.fonttype": "none",
    "svg.hashsalt": "cdsc-bench",
    "pdf.fonttype": 42,
    "figure.dpi": 150,
    "axes.titlesize": "medium",
    "figure.titlesize": "medium",
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.columnspacing": 1.2,
    "legend.handletextpad": 0.4,
    "legend.labelspacing": 0.3,
    "grid.color": "#e8ebf0",
}
LINE_PROPERTIES: dict[str, dict[str, Any]] = {
    "line": {"marker": "o", "markersize": 4},
    "dashed": {"linestyle": "--", "linewidth": 1.2},
    "points": {"marker": "o", "markersize": 5, "linestyle": "none"},
    "star": {"marker": "*", "markersize": 12, "linestyle": "none", "zorder": 3},
}
MARKERS = "osD^vPX<>"
"""Distinguish the series of a categorical panel in greyscale, and when the colors repeat."""
FIT_ATTEMPTS = ((9, 0.45), (8, 0.45), (7, 0.45), (6, 0.3), (5, 0.2))
"""In order of preference: a font size, and the fraction of its cell that a plot must then keep."""
ENLARGEMENT_FACTORS = (1.25, 1.5, 2, 3, 4)
"""Applied to a size that is too small for every font size."""
MIN_INCHES, MAX_INCHES = 1, 40
POINTS_PER_INCH = 72
LEGEND_HANDLE_EMS = 3.6


def validate_figure_path(path: Path) -> None:
    """Raise `InputError` if `path` has an unsupported suffix or can't be a regular file."""
    if path.suffix.lower() not in METADATA_BY_SUFFIX:
        raise InputError(f"The figure path {path} must end in .png, .svg or .pdf.")
    if path.is_dir():
        raise InputError(f"The figure path {path} is a directory.")
    ancestor = next(parent for parent in path.resolve().parents if parent.exists())
    if not ancestor.is_dir():
        raise InputError(f"The figure path {path} is invalid: {ancestor} is not a directory.")


def validate_figure_size(size: FigureSize | None) -> None:
    """Raise `InputError` unless `size` is None, or a width and a height within the limits."""
    if size is None:
        return
    is_pair = isinstance(size, tuple | list) and len(size) == 2
    if not is_pair or not all(
        isinstance(length, int | float) and MIN_INCHES <= length <= MAX_INCHES for length in size
    ):
        raise InputError(
            f"The figure size {size!r} must be a width and a height, "
            f"each from {MIN_INCHES} to {MAX_INCHES} inches."
        )


def save_panels(
    panels: Sequence[Panel], path: Path, title: str, size: FigureSize | None = None
) -> None:
    """Draw panels in a grid with a shared legend.

    Args:
        panels: The subplots.
        path: The output file, whose suffix selects the format.
        title: The title above the grid. If empty, there is none.
        size: By default it depends on `panels`. If the text does not fit even in the smallest
            font, the figure is enlarged with a warning.
    """
    from matplotlib import style

    with style.context(["default", RC_PARAMS]), replacing(path) as file:
        figure = build_figure(panels, title, size)
        suffix = path.suffix.lower()
        figure.savefig(file, format=suffix[1:], metadata=METADATA_BY_SUFFIX[suffix])


def build_figure(panels: Sequence[Panel], title: str, size: FigureSize | None) -> Figure:
    """Return the figure of `save_panels`. Call it with the style's parameters in effect."""
    from matplotlib import rcParams

    column_count = 2 if len(panels) == 4 else min(len(panels), 3)
    grid = math.ceil(len(panels) / column_count), column_count
    width, height = size or _choose_size(panels, *grid)
    layouts = [_Layout(width, height, *attempt, *grid) for attempt in FIT_ATTEMPTS]
    layouts += [
        _Layout(factor * width, factor * height, *FIT_ATTEMPTS[-1], *grid)
        for factor in ENLARGEMENT_FACTORS
    ]
    for layout in layouts:
        rcParams["font.size"] = layout.font_size
        figure = _draw_figure(panels, title, layout)
        if _is_layout_valid(figure, layout):
            break
    if size and layout.width > width:
        logger.warning(
            f"The text does not fit in a figure of {width:g}x{height:g} inches, "
            f"so it is {layout.width:g}x{layout.height:g}."
        )
    return figure


@dataclass(frozen=True)
class _Layout:
    """One attempt to fit a figure. Lengths are in inches."""

    width: float
    height: float
    font_size: int
    min_plot_fraction: float
    row_count: int
    column_count: int

    @property
    def em(self) -> float:
        return self.font_size / POINTS_PER_INCH

    @property
    def cell_width(self) -> float:
        return self.width / self.column_count

    @property
    def cell_height(self) -> float:
        return self.height / self.row_count

    def measure_text(self, text: str, weight: Literal["normal", "bold"] = "normal") -> float:
        """Return the width of the longest line of `text`."""
        from matplotlib.font_manager import FontProperties
        from matplotlib.textpath import text_to_path

        font = FontProperties(size=self.font_size, weight=weight)
        extents = (
            text_to_path.get_text_width_height_descent(line, font, ismath=False)
            for line in text.splitlines()
        )
        return max((extent[0] for extent in extents), default=0) / POINTS_PER_INCH

    def wrap_text(
        self, text: str, max_width: float, weight: Literal["normal", "bold"] = "normal"
    ) -> str:
        """Break `text` into lines that are at most `max_width` wide."""
        wrapped_text = text = escape_control_characters(text)
        line_length = len(text)
        while line_length > 1 and (width := self.measure_text(wrapped_text, weight)) > max_width:
            line_length = max(int(line_length * max_width / width), 1)
            wrapped_text = textwrap.fill(text, line_length)
        return wrapped_text


def _choose_size(panels: Sequence[Panel], row_count: int, column_count: int) -> FigureSize:
    category_count = max(len(panel.tick_labels) for panel in panels)
    if isinstance(panels[0], HeatmapPanel):
        side_inches = 1.8 + 0.5 * category_count
        return min(side_inches * column_count, MAX_INCHES), min(
            0.85 * side_inches * row_count + 0.4, MAX_INCHES
        )
    width = max(7.0, column_count * max(4.0, 0.2 * category_count))
    legend_height = 0.1 * len(assign_colors(panels))
    height = row_count * (4.2 if category_count > 8 else 3.6) + 0.4 + legend_height
    return min(width, MAX_INCHES), min(height, MAX_INCHES)


def _draw_figure(panels: Sequence[Panel], title: str, layout: _Layout) -> Figure:
    from matplotlib.figure import Figure

    figure = Figure((layout.width, layout.height), layout="constrained")
    text_width = layout.width - 2 * layout.em
    if title:
        figure.suptitle(layout.wrap_text(title, text_width, "bold"), fontweight="bold")
    colors = assign_colors(panels)
    handles: dict[str, Artist] = {}
    for index, panel in enumerate(panels, 1):
        axes = figure.add_subplot(layout.row_count, layout.column_count, index)
        handles |= _draw_panel(axes, panel, colors, layout)
    if handles:
        handle_width = LEGEND_HANDLE_EMS * layout.em
        labels = [layout.wrap_text(label, text_width - handle_width) for label in handles]
        item_width = max(map(layout.measure_text, labels)) + handle_width
        figure.legend(
            handles.values(),
            labels,
            loc="outside lower center",
            ncols=max(int(layout.width / item_width), 1),
            frameon=False,
        )
    return figure


def _is_layout_valid(figure: Figure, layout: _Layout) -> bool:
    """Return whether all artists are inside `figure`, and each plot is large enough."""
    with warnings.catch_warnings(record=True) as caught_warnings:
        warnings.simplefilter("always")
        figure.draw_without_rendering()
    if any("constrained_layout" in str(warning.message) for warning in caught_warnings):
        return False
    bounds, canvas = figure.get_tightbbox(), figure.bbox_inches.padded(0.01)
    is_inside = canvas.contains(bounds.x0, bounds.y0) and canvas.contains(bounds.x1, bounds.y1)
    return is_inside and all(_is_large_enough(axes, layout) for axes in figure.axes)


def _is_large_enough(axes: Axes, layout: _Layout) -> bool:
    position = axes.get_position()
    cell_fraction = min(position.width * layout.column_count, position.height * layout.row_count)
    tick_boxes = [label.get_window_extent() for label in axes.get_xticklabels() if label.get_text()]
    tick_width = sum(box.width for box in tick_boxes if axes.bbox.containsx((box.x0 + box.x1) / 2))
    return cell_fraction >= layout.min_plot_fraction and tick_width <= axes.bbox.width


def _draw_panel(
    axes: Axes, panel: Panel, colors: Mapping[str, str], layout: _Layout
) -> dict[str, Artist]:
    """Draw `panel`, and return the legend handle of each series label."""
    axis_length = max(layout.cell_width - 5 * layout.em, layout.em)
    axes.set(
        title=layout.wrap_text(panel.title, axis_length),
        xlabel=layout.wrap_text(panel.x_label, axis_length),
        ylabel=layout.wrap_text(panel.y_label, layout.cell_height / 2),
    )
    handles = {}
    for series in panel.series:
        properties = LINE_PROPERTIES.get(series.style, {}) | {"color": colors[series.label]}
        if panel.tick_labels and series.style == "points":
            marker = MARKERS[list(colors).index(series.label) % len(MARKERS)]
            properties |= {"marker": marker, "markersize": 0.45 * layout.font_size}
        handles[series.label] = _draw_series(axes, series, properties)
    if panel.log_ticks:
        axes.set_xscale("log")
        axes.minorticks_off()
        labels = [f"{value:,.12g}" for value in panel.log_ticks]
        _set_ticks(axes, panel.log_ticks, labels, axis_length, layout)
    if panel.tick_labels:
        _set_ticks(axes, range(len(panel.tick_labels)), panel.tick_labels, axis_length, layout)
    if isinstance(panel, HeatmapPanel):
        _draw_heatmap(axes, panel, layout)
    elif not any(series.x for series in panel.series):
        axes.set_xticks([])
    return handles


def _draw_heatmap(axes: Axes, panel: HeatmapPanel, layout: _Layout) -> None:
    fractions = [[count / (sum(row) or 1) for count in row] for row in panel.counts]
    axes.imshow(fractions, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    axes.grid(False)
    labels = [layout.wrap_text(label, 0.35 * layout.cell_width) for label in panel.tick_labels]
    axes.set_yticks(range(len(labels)), labels)
    cell_width = layout.cell_width / 2 / len(labels)
    text_width = layout.measure_text(f"{max(map(max, panel.counts)):,}")
    font_size = layout.font_size * min(cell_width / text_width, 1)
    for y, row in enumerate(panel.counts):
        for x, count in enumerate(row):
            color = "white" if fractions[y][x] > 0.5 else "black"
            axes.text(x, y, f"{count:,}", color=color, ha="center", va="center", size=font_size)


def _set_ticks(
    axes: Axes,
    positions: Sequence[float],
    labels: Sequence[str],
    axis_length: float,
    layout: _Layout,
) -> None:
    """Label the x axis horizontally if no word has to be broken, and else vertically."""
    max_width = axis_length / len(labels) - layout.em / 2
    if any(layout.measure_text(word) > max_width for label in labels for word in label.split()):
        max_width = layout.cell_height * 0.4
        axes.tick_params(axis="x", labelrotation=90)
    axes.set_xticks(positions, [layout.wrap_text(label, max_width) for label in labels])


def _draw_series(axes: Axes, series: Series, properties: Mapping[str, Any]) -> Artist:
    color = properties["color"]
    if series.style == "level":
        return axes.axhline(series.y[0], color=color, linestyle=":", linewidth=1.5)
    if series.margins:
        errors = series.lower_errors or series.margins, series.upper_errors or series.margins
        axes.errorbar(series.x, series.y, errors, fmt="none", ecolor=color, alpha=0.4)
    return axes.plot(series.x, series.y, **properties)[0]
