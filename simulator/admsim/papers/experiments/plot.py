"""A report's panels as one picture."""

import math
from collections.abc import Mapping
from pathlib import Path

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, StrMethodFormatter
from matplotlib.typing import ColorType

from admsim.papers.experiments.report import Panel

_MOST_COLUMNS = 3
_MOST_MARKED_POINTS = 12
_LEGEND_CHARACTERS = 80


def draw(panels: list[Panel], path: Path) -> None:
    """The file's suffix chooses the format. A label has one colour in all panels."""
    columns = min(len(panels), _MOST_COLUMNS)
    rows = math.ceil(len(panels) / columns)
    figure = Figure(figsize=(max(4 * columns, 7), 2.9 * rows + 0.9), dpi=80, layout="constrained")
    labels = dict.fromkeys(line.label for panel in panels for line in panel.lines)
    colours = {label: colormaps["tab10"](index % 10) for index, label in enumerate(labels)}
    for index, panel in enumerate(panels, 1):
        _draw_panel(figure.add_subplot(rows, columns, index), panel, colours)
    drawn = {each.get_label(): each for axes in figure.axes for each in axes.lines}
    handles = [drawn[label] for label in labels]
    across = max(_LEGEND_CHARACTERS // (max(map(len, labels)) + 6), 1)
    figure.legend(handles=handles, loc="outside lower center", ncols=across, frameon=False)
    figure.savefig(path)


def _draw_panel(axes: Axes, panel: Panel, colours: Mapping[str, ColorType]) -> None:
    for line in panel.lines:
        marker = "o" if len(line.x) <= _MOST_MARKED_POINTS else ""
        colour = colours[line.label]
        axes.plot(line.x, line.y, marker=marker, markersize=4, color=colour, label=line.label)
        axes.fill_between(line.x, line.low, line.high, color=colour, alpha=0.12, linewidth=0)
    if panel.target is not None:
        axes.axhline(panel.target, color="grey", linestyle=":", linewidth=1)
    axes.set(xlabel=panel.x_label, ylabel=panel.y_label)
    axes.set(xscale="log" if panel.log_x else "linear", yscale="log" if panel.log_y else "linear")
    if panel.y_range:
        axes.set_ylim(panel.y_range)
    points = panel.lines[0].x
    if len(points) <= _MOST_MARKED_POINTS:
        axes.set_xticks(points)
        axes.xaxis.set(major_formatter=StrMethodFormatter("{x:g}"), minor_formatter=NullFormatter())
    axes.set_title(panel.title, fontsize="medium")
    axes.spines[["top", "right"]].set_visible(False)
