"""One run over time, at the detail that a chart can show."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from admctl.config import PoolConfig
from admctl.core.jit import Array
from admctl.events import MICROSECONDS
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
    limits: Array = np.zeros((0, 0))  # [class, edge]: those in force


class Holding:
    """The slots that some flows hold, at any time."""

    def __init__(self, entered_us: Array, left_us: Array, slots: Array) -> None:
        times_us, changes = np.concatenate([entered_us, left_us]), np.concatenate([slots, -slots])
        order = np.argsort(times_us, kind="stable")
        self._times_us = np.concatenate([[0], times_us[order]])
        self._held = np.concatenate([[0], np.cumsum(changes[order])])
        self._slot_us = np.concatenate([[0], np.cumsum(self._held[:-1] * np.diff(self._times_us))])

    def held_at(self, times_us: Array) -> Array:
        """Slots, with those that are freed at that instant gone."""
        return self._held[np.searchsorted(self._times_us, times_us, "right") - 1]

    def slot_us_by(self, times_us: Array) -> Array:
        """Slots times how long they were held, up to each time."""
        return np.interp(times_us, self._times_us, self._slot_us)


def timeline(pool: PoolConfig, flows: Flows, result: Result) -> Timeline:
    edges_us = edges_to(result.end_us)
    adopted_us = [adoption.time_us for adoption in result.history]
    in_force = np.searchsorted(adopted_us, edges_us, "right") - 1
    limits = np.array([result.history[index].policy.limits for index in in_force]).T
    fates = result.fates
    held = holdings(pool, flows, fates["entered_us"], fates["left_us"], edges_us)
    return held._replace(limits=limits)


def slots_of(pool: PoolConfig, flows: Flows) -> Array:
    return flows.slots(pool.sizes).astype(float)


def edges_to(end_us: int) -> Array:
    return np.linspace(0, max(end_us, 1), _STRETCHES + 1)


def holdings(
    pool: PoolConfig, flows: Flows, entered_us: Array, left_us: Array, edges_us: Array
) -> Timeline:
    """A timeline with no limits."""
    slots, held = slots_of(pool, flows), left_us > entered_us

    def holding(chosen: Array) -> Holding:
        return Holding(entered_us[chosen], left_us[chosen], slots[chosen])

    by_class = (held & (flows.position == each) for each in range(len(pool.classes)))
    slot_us = [holding(own).slot_us_by(edges_us) for own in by_class]
    together, entries_us = holding(held), entered_us[held]
    peaks = together.held_at(edges_us[:-1])
    stretch = np.searchsorted(edges_us[1:-1], entries_us, "right")
    np.maximum.at(peaks, stretch, together.held_at(entries_us))
    return Timeline(edges_us / MICROSECONDS, np.diff(slot_us) / np.diff(edges_us), peaks)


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
