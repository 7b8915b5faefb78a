"""One run over time, at the detail that a chart can show."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from admctl.config import PoolConfig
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
    limits: Array = np.zeros((0, 0))  # [class, edge]: those in force


class Stays(NamedTuple):
    """When flows hold their slots."""

    entered_us: Array
    left_us: Array
    slots: Array

    def part(self, chosen: Array) -> "Stays":
        return Stays(*(column[chosen] for column in self))

    def held_at(self, times_us: Array) -> Array:
        """Slots, with those that are freed at that instant gone."""
        taken, freed = (_sum_up_to(times_us, each, self.slots) for each in self[:2])
        return taken - freed

    def slot_us_by(self, times_us: Array) -> Array:
        """Slots times how long they were held, up to each time."""
        taken, freed = (_sum_up_to(times_us, each, each * self.slots) for each in self[:2])
        return times_us * self.held_at(times_us) - (taken - freed)


def timeline(pool: PoolConfig, flows: Flows, result: Result) -> Timeline:
    edges_us = edges_to(result.end_us)
    stays = Stays(result.fates["entered_us"], result.fates["left_us"], slots_of(pool, flows))
    adopted_us = [adoption.time_us for adoption in result.history]
    in_force = np.searchsorted(adopted_us, edges_us, "right") - 1
    limits = np.array([result.history[index].policy.limits for index in in_force]).T
    return holdings(stays, flows.position, len(pool.classes), edges_us)._replace(limits=limits)


def slots_of(pool: PoolConfig, flows: Flows) -> Array:
    return flows.slots([each.size for each in pool.classes]).astype(float)


def edges_to(end_us: int) -> Array:
    return np.linspace(0, max(end_us, 1), _STRETCHES + 1)


def holdings(stays: Stays, position: Array, classes: int, edges_us: Array) -> Timeline:
    """A timeline with no limits."""
    held = stays.left_us > stays.entered_us
    stays, position = stays.part(held), position[held]
    slot_us = [stays.part(position == each).slot_us_by(edges_us) for each in range(classes)]
    peaks = stays.held_at(edges_us[:-1])
    stretch = np.searchsorted(edges_us[1:-1], stays.entered_us, "right")
    np.maximum.at(peaks, stretch, stays.held_at(stays.entered_us))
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


def _sum_up_to(times_us: Array, moments_us: Array, amounts: Array) -> Array:
    """At each time, the amounts of the moments that are not later."""
    order = np.argsort(moments_us)
    sums = np.concatenate([[0], np.cumsum(amounts[order])])
    return sums[np.searchsorted(moments_us[order], times_us, "right")]
