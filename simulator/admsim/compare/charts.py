"""The report's charts, as SVG. They hold no user's text: legends belong to the page."""

import io
import re
from collections.abc import Mapping
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from admctl.jit import Array
from admsim.compare.contest import Sweep
from admsim.compare.timeline import Timeline

NEUTRAL = "#7d8696"  # reads on a light page and on a dark one

_PAGE_INCHES = 10.8
_FEWEST_SLOTS_SHOWN = 10
_PALETTE = ("#4f7be8", "#e8843a", "#2aa876", "#d8557f", "#9468d8", "#2ba7c4", "#c4a01e", "#a0705a")
_UNITS = ((86_400, "days"), (3600, "hours"), (60, "minutes"), (1, "seconds"), (1e-3, "ms"))
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "admsim",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.edgecolor": NEUTRAL,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "grid.color": NEUTRAL,
    "grid.alpha": 0.2,
    "xtick.color": NEUTRAL,
    "ytick.left": False,
}
_styled = matplotlib.rc_context(_STYLE)


def class_colour(position: int) -> str:
    if position < len(_PALETTE):
        return _PALETTE[position]
    return to_hex(matplotlib.colormaps["turbo"](0.1 + position * 0.618 % 0.8))


@_styled
def limit_chart(
    timeline: Timeline, position: int, best_limit: int, capacity: int, columns: int
) -> str:
    axes = _axes(_PAGE_INCHES / columns, 1.9)
    times = _time_axis(axes, timeline)
    limits, colour = timeline.limits[position], class_colour(position)
    axes.fill_between(times, limits, step="post", color=colour, alpha=0.13, linewidth=0)
    axes.step(times, limits, where="post", color=colour, linewidth=1.6)
    axes.axhline(best_limit, color=NEUTRAL, linestyle=(0, (4, 3)), linewidth=1.3)
    # In a large pool the few slots that matter are all near the top.
    lowest = min(limits.min(), best_limit, capacity - _FEWEST_SLOTS_SHOWN)
    _slots_axis(axes, lowest if lowest > capacity / 2 else 0, capacity)
    return _svg(axes, "The class's limit over time")


@_styled
def occupancy_chart(timeline: Timeline, capacity: int) -> str:
    axes = _axes(_PAGE_INCHES / 2, 2.7)
    edges = _time_axis(axes, timeline)
    times = (edges[:-1] + edges[1:]) / 2
    colours = list(map(class_colour, range(len(timeline.occupancy))))
    axes.fill_between(times, timeline.peak, color=NEUTRAL, alpha=0.2, linewidth=0)
    axes.stackplot(times, timeline.occupancy, colors=colours, linewidth=0)
    _slots_axis(axes, 0, capacity)
    return _svg(axes, "Slots held by each class over time")


@_styled
def capacity_chart(sweep: Sweep, colours: Mapping[str, str], capacity: int) -> str:
    axes = _axes(_PAGE_INCHES * 0.6, 3.2)
    axes.axvline(capacity, color=NEUTRAL, linewidth=1, linestyle=":")
    for rank, (name, rewards) in enumerate(sweep.rewards.items()):
        look: Any = {"linewidth": 1.6 if rank else 2.4, "markersize": 4 if rank else 5}
        axes.plot(sweep.capacities, rewards, "o-", color=colours[name], zorder=9 - rank, **look)
    axes.set(xlabel="slots", ylabel="reward", xticks=sweep.capacities)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.yaxis.set_major_formatter(EngFormatter(sep=""))
    return _svg(axes, "Reward against capacity")


def _axes(width_inches: float, height_inches: float) -> Axes:
    return Figure(figsize=(width_inches, height_inches), layout="constrained").subplots()


def _time_axis(axes: Axes, timeline: Timeline) -> Array:
    """Set it up in a unit that suits the run, and return the edges in that unit."""
    span_seconds = timeline.edges_seconds[-1]
    size, unit = next((each for each in _UNITS if span_seconds >= 3 * each[0]), _UNITS[-1])
    axes.set(xlabel=unit, xlim=(0, span_seconds / size))
    return timeline.edges_seconds / size


def _slots_axis(axes: Axes, lowest: float, capacity: int) -> None:
    margin = 0.04 * (capacity - lowest)
    axes.set(ylabel="slots", ylim=(lowest - margin, capacity + margin))
    axes.yaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 2.5, 5, 10]))
    axes.yaxis.set_major_formatter("{x:,.0f}")


def _svg(axes: Axes, description: str) -> str:
    text, no_metadata = io.StringIO(), dict.fromkeys(("Creator", "Date", "Format", "Type"))
    figure = axes.get_figure(root=True)
    assert figure
    figure.savefig(text, format="svg", transparent=True, metadata=no_metadata)
    box, body = re.findall(r'<svg [^>]*(viewBox="[^"]*")[^>]*>(.*)', text.getvalue(), re.DOTALL)[0]
    body = re.sub(r'(?<=<g) id="[^"]*"', "", body)  # they would clash with other charts'
    return f'<svg {box} role="img" aria-label="{description}">{body}'
