"""One run over time, at the detail that a chart can show."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from admctl.events import MICROSECONDS
from admctl.jit import Array
from admsim.gateway.result import Result
from admsim.report import charts
from admsim.report.markup import Html, legend, panels
from admsim.traffic.flows import Flows

_STRETCHES = 240
_PEAK_COLOUR = charts.NEUTRAL + "44"


class Timeline(NamedTuple):
    edges_seconds: Array  # of equal stretches, from 0 to the last arrival
    occupancy: Array  # [class, stretch]: the mean over time
    peak: Array  # [stretch]: the most slots held at once
    limits: Array  # [class, edge]: those in force


def timeline(flows: Flows, result: Result) -> Timeline:
    edges_us = np.linspace(0, max(result.end_us, 1), _STRETCHES + 1)
    held = result.fates["left_us"] > result.fates["entered_us"]
    entered_us, left_us = result.fates["entered_us"][held], result.fates["left_us"][held]
    position = flows.position[held]
    slot_us = [
        _time_since(entered_us[own], edges_us) - _time_since(left_us[own], edges_us)
        for own in (position == each for each in range(len(result.classes)))
    ]
    adopted_us = [adoption.time_us for adoption in result.history]
    in_force = np.searchsorted(adopted_us, edges_us, "right") - 1
    return Timeline(
        edges_us / MICROSECONDS,
        np.diff(slot_us) / np.diff(edges_us),
        _peaks(np.sort(entered_us), np.sort(left_us), edges_us),
        np.array([result.history[index].policy.limits for index in in_force]).T,
    )


def occupancy_charts(
    timelines: Mapping[str, Timeline], class_names: Sequence[str], capacity: int
) -> tuple[Html, Html]:
    """A legend, and a chart under each caption. All have one scale."""
    x = charts.time_axis(max(each.edges_seconds[-1] for each in timelines.values()))
    y = charts.slots_axis(0, max(capacity, *(each.peak.max() for each in timelines.values())))

    def chart(run: Timeline) -> Html:
        peaks = charts.steps("area", _PEAK_COLOUR, run.edges_seconds, run.peak)
        means = charts.stacked(run.edges_seconds, run.occupancy)
        shapes = [peaks, *means, charts.level(capacity, x)]
        return charts.chart("Slots held by each class over time", x, y, shapes)

    colours = [(name, charts.class_colour(position)) for position, name in enumerate(class_names)]
    key = legend([*colours, ("most held at once", _PEAK_COLOUR)])
    return key, panels((caption, chart(run)) for caption, run in timelines.items())


def _time_since(moments_us: Array, edges_us: Array) -> Array:
    """At each edge, the time since each earlier moment, summed."""
    next_edge = np.searchsorted(edges_us, moments_us)
    count = np.bincount(next_edge, minlength=len(edges_us))[: len(edges_us)].cumsum()
    total = np.bincount(next_edge, moments_us, len(edges_us))[: len(edges_us)].cumsum()
    return count * edges_us - total


def _peaks(entered_us: Array, left_us: Array, edges_us: Array) -> Array:
    def occupancy(at_us: Array) -> Array:
        return np.searchsorted(entered_us, at_us, "right") - np.searchsorted(
            left_us, at_us, "right"
        )

    peaks = occupancy(edges_us[:-1])
    stretch = np.searchsorted(edges_us[1:-1], entered_us, "right")
    np.maximum.at(peaks, stretch, occupancy(entered_us))
    return peaks
