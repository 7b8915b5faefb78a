"""Durations for the flows whose own are unknown: the rejected and the still live.

A rejected flow takes the duration of one of the next few of its class that were let through, as
real durations drift. Earlier ones would be a biased sample: long flows are what fills a pool, so
they are what rejections follow. If too few have come since, it is drawn from its class's curve.

A live flow's duration is drawn from its class's curve, given its age. Short flows end first, so
the finished ones alone are a biased sample. The Kaplan-Meier curve also counts each unfinished flow
for as long as it has lasted. Durations are binned 16 to a doubling, which needs no sort and suits
any unit of time. Past the longest flow seen to end, the curve goes on at the rate at which the last
few ended.
"""

import math
from typing import NamedTuple

import numpy as np

from admctl.core.jit import Array, inline, kernel
from admctl.engine.table import scramble, uniform_from
from admctl.learning.estimate.flows import MEASURED, UNKNOWN, LoggedFlows, join
from admctl.learning.history import History

_BINS = 1024
_BITS_DROPPED = 48  # of a float64, leaving its exponent and four bits more
_BIN_OF_ONE = int(np.float64(1).view(np.int64)) >> _BITS_DROPPED
_TAIL_ENDINGS = 16  # that set the rate past the longest: enough to know it within a quarter
_DONORS = 32  # that a rejected flow may take its duration from


class Curves(NamedTuple):
    """By class. A class that has shown nothing yet borrows the curve of all classes together."""

    survival: Array  # by bin too: the chance of lasting beyond it
    typical_us: Array  # by bin too: the mean of the durations in it
    reach_us: Array  # the longest duration that was seen to end
    tail_us: Array  # the mean time left for a flow older than that


class FilledFlows(NamedTuple):
    start_us: Array
    hold_us: Array
    position: Array
    measured: Array  # false where the duration was drawn
    size: Array
    source: Array  # as the log marks it


def logged_flows(history: History) -> FilledFlows:
    """Every arrival in the log, in the order in which they came, each with a duration."""
    classes = len(history.moment.class_ids)
    flows = join(history.last(len(history)), classes, history.moment.now_us)
    holds = draw_holds(flows.arrivals, fit_curves(flows, classes), history.moment.seed)
    came_us, position = flows.came_us.clip(0), flows.arrivals["position"]
    measured = flows.arrivals["knowledge"] == MEASURED
    size, source = (flows.entries[field][flows.arrivals["entry"]] for field in ("size", "source"))
    columns = came_us, holds.astype(np.int64), position, measured, size, source
    order = np.argsort(came_us, kind="stable")
    return FilledFlows(*(column[order] for column in columns))


def fit_curves(flows: LoggedFlows, class_count: int) -> Curves:
    tallies: Array = np.zeros((4, class_count, _BINS))
    for part in (flows.arrivals, flows.others):
        _tally(part, tallies)
    tallies[:, ~tallies[0].any(axis=1)] = tallies.sum(axis=1, keepdims=True)
    return Curves(*_kaplan_meier(*tallies))


@inline
def _bin_of(duration_us: float) -> int:
    bits = int(np.float64(duration_us).view(np.int64))
    return min(max((bits >> _BITS_DROPPED) - _BIN_OF_ONE + 1, 0), _BINS - 1)


@inline
def _top_of(at: int) -> float:
    return np.int64((at + _BIN_OF_ONE) << _BITS_DROPPED).view(np.float64)


@kernel
def _tally(flows: Array, tallies: Array) -> None:
    """By class and bin: how many ended, how many did not, and the total time of each."""
    for flow in flows:
        if flow.knowledge != UNKNOWN:
            unfinished, at = int(flow.knowledge != MEASURED), _bin_of(flow.held_us)
            tallies[unfinished, flow.position, at] += 1
            tallies[2 + unfinished, flow.position, at] += flow.held_us


@kernel
def _kaplan_meier(
    ended: Array, unfinished: Array, ended_us: Array, unfinished_us: Array
) -> tuple[Array, Array, Array, Array]:
    classes = len(ended)
    survival, typical_us = np.empty((classes, _BINS)), np.zeros((classes, _BINS))
    reach_us, tail_us = np.zeros(classes), np.zeros(classes)
    for position in range(classes):
        at_risk = endings = total_us = tail_endings = 0.0
        for at in range(_BINS - 1, -1, -1):
            here = ended[position, at]
            if here:
                typical_us[position, at] = ended_us[position, at] / here
                reach_us[position] = max(reach_us[position], typical_us[position, at])
            if tail_endings < _TAIL_ENDINGS and (here or at == 0):
                beyond_us = max(total_us - at_risk * _top_of(at), 0.0)
                tail_us[position], tail_endings = beyond_us / max(endings, 1.0), endings
            at_risk += here + unfinished[position, at]
            total_us += ended_us[position, at] + unfinished_us[position, at]
            endings += here
            survival[position, at] = 1 - here / at_risk if here else 1.0
        for at in range(1, _BINS):
            survival[position, at] *= survival[position, at - 1]
    return survival, typical_us, reach_us, tail_us


@inline
def _draw(curves: Curves, position: int, age_us: float, uniform: float) -> float:
    """A duration from the class's curve, given that it is at least `age_us`."""
    at = _bin_of(age_us)
    level = uniform * (curves.survival[position, at - 1] if at else 1.0)
    outlasting = curves.survival[position, _BINS - 1]
    if level <= outlasting:
        luck = level / outlasting if outlasting else uniform
        return max(age_us, curves.reach_us[position]) - curves.tail_us[position] * math.log(luck)
    at, span = 0, _BINS // 2
    while span:
        at += span * (curves.survival[position, at + span - 1] >= level)
        span //= 2
    return max(age_us, curves.typical_us[position, at])


def draw_holds(flows: Array, curves: Curves, seed: int) -> Array:
    """Each flow's duration in microseconds: its own if measured, else drawn."""
    known = np.flatnonzero(flows["knowledge"] != UNKNOWN)
    known = known[np.argsort(flows["position"][known], kind="stable")]
    first_of_class = np.searchsorted(flows["position"][known], range(len(curves.reach_us) + 1))
    return _draw_holds(flows, curves, seed, known, first_of_class)


@kernel
def _draw_holds(flows: Array, curves: Curves, seed: int, known: Array, firsts: Array) -> Array:
    holds_us, stream = np.empty(len(flows)), scramble(np.uint64(seed))
    next_known = firsts.copy()
    for index in range(len(flows)):
        like = flows[index]
        position, luck = like.position, stream + np.uint64(2 * index)
        if like.knowledge != UNKNOWN:
            next_known[position] += 1
        else:
            donor = next_known[position] + int(_DONORS * uniform_from(luck + np.uint64(1)))
            if donor < firsts[position + 1]:
                like = flows[known[donor]]
        holds_us[index] = like.held_us
        if like.knowledge != MEASURED:
            holds_us[index] = _draw(curves, position, like.held_us, uniform_from(luck))
    return holds_us
