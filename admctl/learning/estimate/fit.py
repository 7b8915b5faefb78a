"""Arrival rates and holding times, from as much of the log as looks like the present.

The log is tallied backwards in stretches that double. The fit covers the longest one in which no
recent part differs, beyond chance, from the rest: short in a flash crowd, long under steady load.
A mean hold is the time that flows were held over the number that ended, so a live flow counts for
as long as it has lasted.
"""

import math
import operator
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from admctl.config import PoolConfig
from admctl.core.jit import Array, kernel
from admctl.core.objective import CAPPED, CROWDED, Objective
from admctl.engine import log
from admctl.events import MICROSECONDS, UNBOUNDED
from admctl.learning.evidence import FLOOD
from admctl.learning.history import Moment
from admctl.solver.models.base import PoolModel
from admctl.solver.models.choice import model_of

_SHORTEST_STRETCH = 128  # log entries: fewer cannot show a change of rate
_PRIOR_FLOWS = 0.5  # of the common hold, which stands in where a class has shown little
_FLOWS_REMEMBERED = 3  # that an earlier estimate of a starved class counts for
_FADING = 0.7  # of a remembered hold, each time the log moves on by the length of a fit
_WELL_KNOWN = 100  # flows seen from start to end, which give a hold to within a tenth
_FEWEST_LOST = 3  # flows, to blame a gateway
_LATEST_SIZES, _UNUSUAL_SIZES = 100, 10  # flows: so many of a class are read, and so many are rare
_BEYOND_CHANCE = 4.0  # standard deviations: these tests run thousands of times


class Rates(NamedTuple):
    """How fast flows came and went in a stretch of the log."""

    arrived: tuple[float, ...]  # by class
    span_us: float
    ended: float
    served_us: float

    def differ_from(self, other: "Rates") -> bool:
        """Whether two separate stretches show other arrival rates or holds."""
        pairs = zip(self.arrived, other.arrived, strict=True)
        rates = sum(_two_sample(one, self.span_us, two, other.span_us) for one, two in pairs)
        holds = _two_sample(self.ended, self.served_us, other.ended, other.served_us)
        # Heavy tails scatter endings more than Poisson counts would, so they get less say.
        return is_beyond_chance(rates + holds / 4, len(self.arrived) + 1)

    def without(self, part: "Rates") -> "Rates":
        return Rates(
            tuple(map(operator.sub, self.arrived, part.arrived)),
            self.span_us - part.span_us,
            self.ended - part.ended,
            self.served_us - part.served_us,
        )


class Fit(NamedTuple):
    """Totals over the last so many entries of the log."""

    entries: Array
    span_us: float
    served_us: float  # the time that flows were held, less what they spent waiting in a queue
    peak_occupancy: float
    remembered: Array  # by class, as are the rest: how many of `ended` stand for an older estimate
    arrived: Array
    waited: Array
    rejected: Array
    capped: Array  # of those, the ones that a target leaves out
    crowded_out: Array  # and the ones that count against it
    flooded: Array  # refusals of flooding sources, which are in none of the above
    asked_slots: Array  # the sizes of those that arrived
    largest: Array
    ended: Array  # flows that were released, or adopted and then left
    lost: Array  # flows whose end was never seen
    held_us: Array  # by all its flows, within the stretch
    ended_us: Array  # the whole durations of those that ended
    ended_slot_us: Array  # the same, each times its size
    fewest_slots: Array  # that the class held at once
    most_slots: Array
    resized: Array  # times that its flows grew or shrank
    seated: Array  # flows that took slots
    seated_slots: Array  # the sizes that they began with
    held_slot_us: Array  # by all its flows, within the stretch

    @property
    def arrivals(self) -> int:
        return int(self.arrived.sum())

    @property
    def admitted(self) -> Array:
        return self.arrived - self.rejected

    def mean_sizes(self, pool: PoolConfig) -> Array:
        return np.where(self.arrived, self.asked_slots / np.maximum(self.arrived, 1), pool.sizes)

    def usual_sizes(self, pool: PoolConfig) -> list[int]:
        """By class, a size that nine in ten of its latest flows fit in, and at least its own."""
        is_arrival = log.is_arrival(self.entries["kind"])
        class_ids, sizes = self.entries["class_id"][is_arrival], self.entries["size"][is_arrival]
        latest = (
            sizes[class_ids == at][-_LATEST_SIZES:].tolist() + [own] * _UNUSUAL_SIZES
            for at, own in enumerate(pool.sizes)
        )
        return [sorted(each)[-_UNUSUAL_SIZES] for each in latest]

    @property
    def size_drift(self) -> Array:
        """By class, the mean size of its flows while they last, over the size they begin with."""
        at_first_size = self.held_us * self.seated_slots / np.maximum(self.seated, 1)
        is_known = (self.resized > 0) & (at_first_size > 0) & (self.held_slot_us > 0)
        return np.where(is_known, self.held_slot_us / np.maximum(at_first_size, 1), 1.0)

    @property
    def starved(self) -> Array:
        """Which classes are rejected so often that little is known of their holds."""
        return np.minimum(self.admitted, self.ended) < np.minimum(self.rejected, _WELL_KNOWN)

    @property
    def unreleased(self) -> Array:
        """Which classes' flows mostly end unseen, when their leases lapse."""
        return (self.lost > self.ended) & (self.lost >= _FEWEST_LOST)

    @property
    def arrival_rates(self) -> Array:
        return self.arrived * (MICROSECONDS / self.span_us)

    @property
    def common_hold_us(self) -> float:
        return max(self.served_us / max(float((self.ended - self.remembered).sum()), 1), 1.0)

    def holds_are_alike(self, pool: PoolConfig) -> bool:
        """In a queue they are taken to be: the log cannot tell a class's service from its wait."""
        if pool.is_queue:
            return True
        expected = self.held_us * (self.ended.sum() / max(self.held_us.sum(), 1))
        return not is_beyond_chance(sum(map(_deviance, self.ended, expected)), len(expected) - 1)

    def mean_holds(self, pool: PoolConfig) -> Array:
        if self.holds_are_alike(pool):
            return np.full(len(self.ended), self.common_hold_us / MICROSECONDS)
        held_us = self.held_us + _PRIOR_FLOWS * self.common_hold_us
        return held_us / (self.ended + _PRIOR_FLOWS) / MICROSECONDS

    def benefit_of_doubt(self) -> Array:
        """A factor, up to 1, on each class's holds.

        A class that is shut out shows no durations, so a long estimate would never be corrected.
        Its holds are taken as shorter the more of it is rejected and the less of it has been
        seen, until it is let in again or the evidence against it is strong.
        """
        starvation = np.log((self.arrived + 1) / (self.admitted + 1))
        return np.exp(-starvation / (self.admitted + self.remembered + _PRIOR_FLOWS))

    def remembering(self, mean_holds: Sequence[float], age_entries: int) -> "Fit":
        """Let an earlier estimate stand for a few flows of each starved class.

        It fades as the log moves on, so the class is tried again in the end: the later, the more
        a try would cost.
        """
        # A hold that all classes share says nothing of any one.
        if len(set(mean_holds)) < 2 or not len(self.entries):
            return self
        seen = np.minimum(self.admitted, self.ended)
        flows = np.maximum(_FLOWS_REMEMBERED - seen, 0).astype(int) * self.starved
        fading = _FADING ** (age_entries / len(self.entries))
        faded_us = np.multiply(mean_holds, fading * MICROSECONDS)
        held_us = self.held_us + (flows + _PRIOR_FLOWS) * faded_us * (flows > 0)
        return self._replace(ended=self.ended + flows, held_us=held_us, remembered=flows)

    def model(self, pool: PoolConfig, objective: Objective) -> PoolModel:
        holds = self.mean_holds(pool)
        if not pool.is_queue:
            own = (self.held_us + 1) / np.maximum(self.ended, 1e-9) / MICROSECONDS
            holds = np.where(self.starved, np.minimum(holds, own), holds) * self.benefit_of_doubt()
            holds *= self.size_drift  # a model's flows keep their size, so this keeps their load
        sizes = np.rint(self.mean_sizes(pool))
        return model_of(pool, self.arrival_rates, holds, sizes, objective, quick=True)

    @property
    def rates(self) -> Rates:
        arrived = tuple(self.arrived.tolist())
        return Rates(arrived, self.span_us, sum(self.ended.tolist()), self.served_us)


_TALLY = np.dtype([(name, "f8") for name in Fit._fields[Fit._fields.index("arrived") :]])


def fit_stretches(pool: PoolConfig, entries: Array, moment: Moment) -> list[Fit]:
    """Fits of the last 128, 256, ... entries; the final one is of them all."""
    doublings = max(len(entries) // _SHORTEST_STRETCH, 1).bit_length() - 1
    lengths = [*(_SHORTEST_STRETCH << n for n in range(doublings)), len(entries)]
    totals, tallies = _tally(
        entries,
        np.array(lengths),
        np.array([moment.live, moment.slots]),
        moment.now_us,
        pool.service_capacity if pool.is_queue else UNBOUNDED,
        float(pool.lease_seconds * MICROSECONDS),
    )
    columns = tallies.view(float).reshape(*tallies.shape, -1).transpose(0, 2, 1)
    none_remembered = np.zeros(len(pool.classes))
    return [
        Fit._make((entries[len(entries) - length :], *total, none_remembered, *by_class))
        for length, total, by_class in zip(lengths, totals.tolist(), columns, strict=True)
    ]


def steady_stretch(stretches: list[Fit]) -> Fit:
    """The longest stretch in which nothing has changed, but no less than a holding time."""
    hold_us = stretches[-1].common_hold_us
    rates = [stretch.rates for stretch in stretches]
    for index, (shorter, longer) in enumerate(pairwise(rates)):
        # The newest parts are tried too, as half of a long stretch would drown them.
        parts = rates[index::-2][:3]
        usable = shorter.span_us >= hold_us and shorter.ended and any(shorter.arrived)
        if usable and any(part.differ_from(longer.without(part)) for part in parts):
            return stretches[index]
    return stretches[-1]


def is_beyond_chance(chi_squared: float, freedom: int) -> bool:
    """By the Wilson-Hilferty approximation to the chi-squared law."""
    spread = 2 / (9 * max(freedom, 1))
    return chi_squared > max(freedom, 1) * (1 - spread + _BEYOND_CHANCE * math.sqrt(spread)) ** 3


def _deviance(count: float, expected: float) -> float:
    """How far a Poisson count is from its mean, on the scale of chi-squared."""
    expected = max(expected, 1e-9)
    return 2 * (expected - count + (count * math.log(count / expected) if count > 0 else 0))


def _two_sample(count: float, time: float, other_count: float, other_time: float) -> float:
    """How far two Poisson counts are from sharing a rate."""
    rate = (count + other_count) / max(time + other_time, 1)
    return _deviance(count, rate * time) + _deviance(other_count, rate * other_time)


@kernel
def _tally(
    entries: Array, lengths: Array, held: Array, now_us: int, servers: int, lease_us: float
) -> tuple[Array, Array]:
    """For each stretch: (span, time served, peak occupancy), and a tally by class.

    `held` has each class's flows and slots now, and is wound back as the entries are read.
    """
    live, slots, classes = held[0], held[1], held.shape[1]
    totals, tallies = np.zeros((len(lengths), 3)), np.zeros((len(lengths), classes), _TALLY)
    running = np.zeros(classes, _TALLY)
    for position in range(classes):
        running[position].fewest_slots = running[position].most_slots = slots[position]
    age_us = served_us = 0.0
    flows, peak, done = live.sum(), slots.sum(), 0
    for stretch in range(len(lengths)):
        for index in range(len(entries) - 1 - done, len(entries) - 1 - lengths[stretch], -1):
            entry = entries[index]
            served_us += min(flows, servers) * (now_us - entry.time_us - age_us)
            age_us, peak = float(now_us - entry.time_us), max(peak, entry.occupancy)
            if entry.class_id >= classes:
                continue
            tally, taken = running[entry.class_id], log.flow_change(entry.kind)
            taken_slots = log.slot_change(entry.kind) * entry.size
            flows -= taken
            live[entry.class_id] -= taken
            slots[entry.class_id] -= taken_slots
            tally.fewest_slots = min(tally.fewest_slots, slots[entry.class_id])
            tally.most_slots = max(tally.most_slots, slots[entry.class_id])
            tally.held_us += taken * age_us
            tally.held_slot_us += taken_slots * age_us
            tally.resized += log.is_resize(entry.kind)
            tally.seated += taken > 0
            tally.seated_slots += (taken > 0) * entry.size
            arrived, rejected = log.is_arrival(entry.kind), log.is_rejection(entry.kind)
            tally.arrived += arrived
            tally.waited += arrived & (entry.held_us > 0)
            tally.asked_slots += arrived * entry.size
            tally.largest = max(tally.largest, arrived * entry.size)
            tally.rejected += rejected
            tally.capped += rejected & (entry.cause in CAPPED)
            tally.crowded_out += rejected & (entry.cause in CROWDED)
            tally.flooded += entry.kind == FLOOD
            tally.lost += entry.kind == log.LOST
            ended = (entry.kind == log.RELEASED) | (entry.kind == log.ADOPTED_LEFT)
            tally.ended += ended
            tally.ended_us += ended * entry.held_us
            tally.ended_slot_us += ended * entry.held_us * entry.size
        done = lengths[stretch]
        unheard_us = np.zeros(classes + 1)
        if running["lost"].any():
            _add_unheard(unheard_us, entries, done, lease_us)
        for position in range(classes):
            tallies[stretch, position] = running[position]
            tally = tallies[stretch, position]
            flow_us = tally.held_us + live[position] * age_us
            mean_size = (tally.held_slot_us + slots[position] * age_us) / max(flow_us, 1.0)
            tally.held_us = max(flow_us - unheard_us[position], 0)
            tally.held_slot_us = tally.held_us * mean_size
            if tally.resized:  # the size at which a flow ended says little
                tally.ended_slot_us = tally.ended_us * mean_size
        heard_us = tallies[stretch].held_us.sum()
        heard_share = heard_us / max(heard_us + unheard_us[:classes].sum(), 1.0)
        totals[stretch] = age_us, served_us * heard_share, float(peak)
    return totals, tallies


@kernel
def _add_unheard(unheard_us: Array, entries: Array, length: int, lease_us: float) -> None:
    """By class, how long lost flows were held unheard of, within the last `length` entries."""
    first = len(entries) - length
    for index in range(first, len(entries)):
        entry = entries[index]
        if entry.kind == log.LOST:
            silence_us = lease_us
            if 0 < entry.back <= index:
                silence_us = entry.time_us - entries[index - entry.back].time_us - entry.held_us
            unheard_us[entry.class_id] += min(silence_us, entry.time_us - entries[first].time_us)
