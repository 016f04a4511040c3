"""Charts, drawn with matplotlib. Labels are literal text and are never parsed as mathtext."""

import io
import math
import textwrap
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from matplotlib.typing import ColorType

from g2tk.tables import get_display_width

_RC_PARAMS: Any = {
    "text.parse_math": False,
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "g2tk",
    "font.size": 10,
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#d9dee5",
}
_COLORBLIND_PALETTE = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#555555"]
_LEGEND_WIDTH = 48  # In characters, like the next value.
_LEGEND_HANDLE_WIDTH = 6
_KERNEL_BANDWIDTH = 0.4


def _wrap_label(label: str) -> str:
    """Wrap `label` to the legend's width. It is never truncated, since names may differ at any position."""
    character_width = max(1, get_display_width(label) / len(label))
    return textwrap.fill(label, int((_LEGEND_WIDTH - _LEGEND_HANDLE_WIDTH) / character_width))


def _render_chart(
    series_names: Sequence[str],
    x_label: str,
    y_label: str,
    draw_series: Callable[[Axes, int, ColorType], Artist],
    color_order: Sequence[str],
    image_format: str = "svg",
) -> bytes:
    """Return an image. `draw_series` draws the series at an index and returns its legend handle."""
    palette: Sequence[ColorType] = _COLORBLIND_PALETTE
    if len(color_order) > len(palette):
        palette = list(map(matplotlib.colormaps["tab20"], range(20)))
    colors = [palette[color_order.index(name) % len(palette)] for name in series_names]
    labels = list(map(_wrap_label, series_names))
    column_count = max(1, _LEGEND_WIDTH // (max(map(get_display_width, series_names)) + _LEGEND_HANDLE_WIDTH))
    legend_line_count = math.ceil(sum(len(label.splitlines()) for label in labels) / column_count)
    image = io.BytesIO()
    with matplotlib.rc_context(_RC_PARAMS), warnings.catch_warnings(action="ignore"):  # Missing glyphs warn.
        figure = Figure((4.8, 2.8 + 0.22 * legend_line_count), layout="constrained")
        axes = figure.subplots()
        axes.set(xlabel=x_label, ylabel=y_label)
        axes.grid(axis="y")
        handles = [draw_series(axes, index, color) for index, color in enumerate(colors)]
        figure.legend(handles, labels, loc="outside upper left", ncols=column_count, frameon=False, handlelength=1.2)
        figure.savefig(image, format=image_format, dpi=200, metadata={"Date": None} if image_format == "svg" else None)
    return image.getvalue()


def render_bar_chart(
    group_labels: Sequence[str], series: Mapping[str, Sequence[float]], x_label: str, y_label: str
) -> bytes:
    """Return an SVG bar chart. Each value of `series` has one height for each of `group_labels`."""
    heights = list(series.values())
    bar_width = 0.8 / len(series)

    def draw_series(axes: Axes, index: int, color: ColorType) -> Artist:
        axes.set_xticks(range(len(group_labels)), group_labels)
        positions = np.arange(len(group_labels)) - 0.4 + (index + 0.5) * bar_width
        return axes.bar(positions, heights[index], bar_width, color=color)[0]

    return _render_chart(list(series), x_label, y_label, draw_series, list(series))


def render_line_chart(
    series: Mapping[str, Sequence[tuple[float, float]]], x_label: str, y_label: str, color_order: Sequence[str]
) -> bytes:
    """Return an SVG line chart of the (x, y) points in `series`. A name's index in `color_order` sets its color."""
    curves = list(series.values())
    y_values = np.array([y for points in curves for _, y in points])
    margin = 0.05 * np.ptp(y_values) + 0.02 * y_values.max() + 0.01  # Keeps the noise of a flat curve small.

    def draw_series(axes: Axes, index: int, color: ColorType) -> Artist:
        x, y = zip(*curves[index], strict=True)
        axes.set_ylim(y_values.min() - margin, y_values.max() + margin)
        axes.xaxis.set_major_locator(MaxNLocator(7, integer=isinstance(x[0], int)))
        return axes.plot(x, y, color=color, marker="o", markersize=3)[0]

    return _render_chart(list(series), x_label, y_label, draw_series, color_order)


def render_density_chart(histograms: Mapping[str, Sequence[int]], x_label: str, image_format: str) -> bytes:
    """Return Gaussian kernel density estimates in `image_format`. `histograms` holds the counts of 0, 1, 2, ..."""
    counts = np.array(list(histograms.values()), float)
    values = np.arange(counts.shape[1])
    grid = np.linspace(-1, len(values), 300)
    distances = (grid - values[:, None]) / _KERNEL_BANDWIDTH
    kernels = np.exp(-0.5 * distances**2) / (_KERNEL_BANDWIDTH * math.sqrt(2 * math.pi))
    densities = counts / counts.sum(axis=1, keepdims=True) @ kernels

    def draw_series(axes: Axes, index: int, color: ColorType) -> Artist:
        axes.set(xticks=values, ylim=(0, 1.05 * densities.max()))
        axes.fill_between(grid, densities[index], color=color, alpha=0.15, linewidth=0)
        return axes.plot(grid, densities[index], color=color)[0]

    return _render_chart(list(histograms), x_label, "density", draw_series, list(histograms), image_format)
