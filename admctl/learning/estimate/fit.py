"""Arrival rates and holding times, from as much of the log as looks like the present.

The log is tallied backwards in stretches that double. The fit covers the longest one in which no
recent part differs, beyond chance, from the rest: short in a flash crowd, long under steady load.
A mean hold is slot-time over flows ended, so a live flow counts for as long as it has lasted.
"""

import math
import operator
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from admctl.config import PoolConfig
from admctl.engine import log
from admctl.events import MICROSECONDS
from admctl.jit import Array, kernel
from admctl.learning.history import Moment
from admctl.objective import Objective
from admctl.queueing.model import Model

_SHORTEST_STRETCH = 128  # log entries
_PRIOR_FLOWS = 0.5  # of the common hold, which stands in where a class has shown little
_FLOWS_REMEMBERED = 2
_WELL_KNOWN = 100  # flows seen from start to end
_BEYOND_CHANCE = 4.0  # standard deviations: these tests run thousands of times

_TALLY = np.dtype(
    [
        ("arrived", "f8"),
        ("rejected", "f8"),
        ("ended", "f8"),
        ("held_us", "f8"),
    ],
    align=True,
)


class Pace(NamedTuple):
    """How fast flows came and went in a stretch of the log."""

    arrived: tuple[float, ...]  # by class
    span_us: float
    ended: float
    served_us: float

    def differs_from(self, other: "Pace") -> bool:
        """Whether two separate stretches show other arrival rates or holds."""
        pairs = zip(self.arrived, other.arrived, strict=True)
        rates = sum(_two_sample(one, self.span_us, two, other.span_us) for one, two in pairs)
        holds = _two_sample(self.ended, self.served_us, other.ended, other.served_us)
        # Heavy tails scatter endings more than Poisson counts would, so they get less say.
        return is_beyond_chance(rates + holds / 4, len(self.arrived) + 1)

    def without(self, part: "Pace") -> "Pace":
        return Pace(
            tuple(map(operator.sub, self.arrived, part.arrived)),
            self.span_us - part.span_us,
            self.ended - part.ended,
            self.served_us - part.served_us,
        )


class Fit(NamedTuple):
    """Totals over the last so many entries of the log."""

    entries: int
    span_us: float
    served_us: float  # slot-time less the time spent waiting in a queue
    peak_occupancy: int
    arrived: Array  # by class, as are the rest
    rejected: Array
    ended: Array
    held_us: Array
    remembered: Array  # how many of `ended` stand for an earlier estimate

    @property
    def arrivals(self) -> int:
        return int(self.arrived.sum())

    @property
    def admitted(self) -> Array:
        return self.arrived - self.rejected

    @property
    def starved(self) -> Array:
        """Which classes are rejected so often that little is known of their holds."""
        return np.minimum(self.admitted, self.ended) < np.minimum(self.rejected, _WELL_KNOWN)

    @property
    def arrival_rates(self) -> Array:
        return self.arrived * (MICROSECONDS / self.span_us)

    @property
    def common_hold_us(self) -> float:
        return max(self.served_us / max(float((self.ended - self.remembered).sum()), 1), 1.0)

    def holds_are_alike(self, pool: PoolConfig) -> bool:
        """In a queue they are taken to be: the log cannot tell a class's service from its wait."""
        if pool.servers:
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

        It halves each time the log moves on by this fit's length, so the class is tried again
        in the end: the later, the more a try would cost.
        """
        if (
            len(set(mean_holds)) < 2 or not self.entries
        ):  # a common hold says nothing of any one class
            return self
        flows = _FLOWS_REMEMBERED * (self.starved & (self.admitted * self.ended == 0))
        faded_us = np.multiply(mean_holds, MICROSECONDS * 0.5 ** (age_entries / self.entries))
        held_us = self.held_us + (flows + _PRIOR_FLOWS) * faded_us * (flows > 0)
        return self._replace(ended=self.ended + flows, held_us=held_us, remembered=flows)

    def model(self, pool: PoolConfig, objective: Objective | None = None) -> Model:
        holds = self.mean_holds(pool)
        if not pool.servers:
            own = (self.held_us + 1) / np.maximum(self.ended, 1e-9) / MICROSECONDS
            holds = np.where(self.starved, np.minimum(holds, own), holds) * self.benefit_of_doubt()
        return Model(pool, self.arrival_rates, holds, objective)

    @property
    def pace(self) -> Pace:
        arrived = tuple(self.arrived.tolist())
        return Pace(arrived, self.span_us, float(self.ended.sum()), self.served_us)


def fit_stretches(pool: PoolConfig, entries: Array, moment: Moment) -> list[Fit]:
    """Fits of the last 128, 256, ... entries; the final one is of them all."""
    doublings = max(len(entries) // _SHORTEST_STRETCH, 1).bit_length() - 1
    lengths = np.array([*(_SHORTEST_STRETCH << n for n in range(doublings)), len(entries)])
    totals, tallies = _tally(
        entries,
        lengths,
        np.array([*moment.live, moment.occupancy - sum(moment.live)]),
        moment.now_us,
        pool.servers or np.iinfo(np.int32).max,
        pool.lease_seconds * MICROSECONDS,
    )
    none_remembered = np.zeros(len(pool.classes))
    return [
        Fit(
            length,
            span_us,
            served_us,
            int(peak),
            tally["arrived"],
            tally["rejected"],
            tally["ended"],
            tally["held_us"],
            none_remembered,
        )
        for length, (span_us, served_us, peak), tally in zip(
            lengths.tolist(), totals.tolist(), tallies[:, :-1], strict=True
        )
    ]


def steady_stretch(stretches: list[Fit]) -> Fit:
    """The longest stretch in which nothing has changed, but no less than a holding time."""
    hold_us = stretches[-1].common_hold_us
    paces = [stretch.pace for stretch in stretches]
    for index, (shorter, longer) in enumerate(pairwise(paces)):
        # The newest parts are tried too, as half of a long stretch would drown them.
        parts = paces[index::-2][:3]
        usable = shorter.span_us >= hold_us and shorter.ended and any(shorter.arrived)
        if usable and any(part.differs_from(longer.without(part)) for part in parts):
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
    entries: Array, lengths: Array, live: Array, now_us: int, servers: int, lease_us: float
) -> tuple[Array, Array]:
    """For each stretch: (span, time served, peak occupancy), and a tally by class."""
    totals, tallies = np.zeros((len(lengths), 3)), np.zeros((len(lengths), len(live)), _TALLY)
    running, occupancy = np.zeros(len(live), _TALLY), live.sum()
    age_us = served_us = 0.0
    peak, done = occupancy, 0
    for stretch in range(len(lengths)):
        for index in range(len(entries) - 1 - done, len(entries) - 1 - lengths[stretch], -1):
            entry = entries[index]
            served_us += min(occupancy, servers) * (now_us - entry.time_us - age_us)
            age_us, occupancy = float(now_us - entry.time_us), entry.occupancy
            peak = max(peak, occupancy)
            tally = running[entry.class_id]
            taken = log.slot_change(entry.kind)
            live[entry.class_id] -= taken
            tally.held_us += taken * age_us
            tally.arrived += log.is_arrival(entry.kind)
            tally.rejected += log.is_rejection(entry.kind)
            tally.ended += (entry.kind == log.RELEASED) | (entry.kind == log.ADOPTED_LEFT)
        done = lengths[stretch]
        unheard_us = _unheard(entries, done, len(live), lease_us)
        for position in range(len(live)):
            tallies[stretch, position] = running[position]
            tally = tallies[stretch, position]
            tally.held_us = max(tally.held_us + live[position] * age_us - unheard_us[position], 0)
        heard_share = tallies[stretch].held_us.sum() / max(
            tallies[stretch].held_us.sum() + unheard_us.sum(), 1.0
        )
        totals[stretch] = age_us, served_us * heard_share, float(peak)
    return totals, tallies


@kernel
def _unheard(entries: Array, length: int, class_count: int, lease_us: float) -> Array:
    """Slot-time in the last `length` entries that lost flows held after they were last heard of."""
    unheard_us, first = np.zeros(class_count), len(entries) - length
    for index in range(first, len(entries)):
        entry = entries[index]
        if entry.kind == log.LOST:
            silence_us = lease_us
            if 0 < entry.back <= index:
                silence_us = entry.time_us - entries[index - entry.back].time_us - entry.held_us
            unheard_us[entry.class_id] += min(silence_us, entry.time_us - entries[first].time_us)
    return unheard_us
