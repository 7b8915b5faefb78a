"""Run the same flows under many stairways at once.

The change in reward between limits L and L + 1 on the same flows is the summed Q-difference at
that step, free of any assumption about the traffic. A replay is one pass over the flows' timeline
with the engine's own rule, in which each candidate is a vector lane.

A candidate is two stairways, for calm and for busy times, and each arrival says how far between
them its limit lies. An ordinary stairway is the same twice.
"""

from typing import NamedTuple

import numpy as np

from admctl.engine.rule import ADMITS, UNBOUNDED, refusal
from admctl.jit import Array, Record, background_kernel, inline
from admctl.learning.replay.timeline import NO_SEAT, Arrivals, in_order
from admctl.objective import Objective, Scores

LANES = 32  # candidates cost the same up to each multiple of this


class LaneCaps(NamedTuple):
    """For rules that are no stairway: a flow that would pass a cap meets the busy limits."""

    slots: Array  # by candidate and class
    nested: bool  # a class's cap covers the classes after it too


class Tally(NamedTuple):
    """What came of a replay, a row for each candidate."""

    rewards: Array  # by stretch of the timeline
    blocking: Array  # by class; zeros unless refusals were counted

    @property
    def scores(self) -> Scores:
        return Scores(self.rewards.sum(axis=-1), self.blocking)


class _Lanes(NamedTuple):
    """Each array's last axis is the candidate."""

    calm: Array  # limits by class
    drop: Array  # how much lower the busy ones are
    seated: Array  # slots by seat
    occupancy: Array
    class_slots: Array
    covered: Array  # slots under the cap that is being checked
    busy: Array  # whether the latest arrival would pass a cap
    rewards: Array  # by stretch
    admitted: Array  # by class


class Replay:
    def __init__(self, objective: Objective, arrivals: Arrivals) -> None:
        self.objective = objective
        self._timeline = in_order(arrivals)
        self._arrived = np.bincount(arrivals.position, minlength=len(objective.rewards))

    def run(
        self,
        calm: Array,
        busy: Array,
        stretches: int,
        caps: LaneCaps | None = None,
        counting: bool = False,
    ) -> Tally:
        """Try candidates, each a row of limits in `calm` and `busy`.

        Rewards are summed in single precision within a stretch, so give a long run many.
        Refusals are counted if `counting`, or if the objective has targets.
        """
        count, classes = calm.shape
        width, counting = -(-count // LANES) * LANES, counting or bool(self.objective.targeted)

        def by_lane(rows: Array, dtype: type) -> Array:
            columns: Array = np.zeros((classes, width), dtype)
            columns[:, :count] = rows.T
            return columns

        lanes = _Lanes(
            calm=by_lane(calm, np.int32),
            drop=by_lane(calm - busy, np.float64 if caps else np.float32),
            seated=np.zeros((self._timeline.seats, width), np.int32),
            occupancy=np.zeros(width, np.int32),
            class_slots=np.zeros((classes, width), np.int32),
            covered=np.zeros(width, np.int32),
            busy=np.zeros(width, np.int32),
            rewards=np.zeros((stretches, width), np.float32),
            admitted=np.zeros((classes, width), np.int32),
        )
        lane_caps = caps and caps._replace(slots=by_lane(caps.slots, np.int32))
        _scan(self._timeline.events, lanes, lane_caps, counting)
        refused = (self._arrived - lanes.admitted.T[:count]) * counting
        return Tally(lanes.rewards.T[:count].astype(float), refused / np.maximum(self._arrived, 1))


@background_kernel
def _scan(events: Array, lanes: _Lanes, caps: LaneCaps | None, counting: bool) -> None:
    """numba compiles this apart for each argument that is None, without the code that needs it."""
    width, stretches = len(lanes.occupancy), len(lanes.rewards)
    for stretch in range(stretches):
        first, last = len(events) * stretch // stretches, len(events) * (stretch + 1) // stretches
        for event in events[first:last]:
            seat, position, size = event.seat, event.position, event.size
            value, busyness = event.value, event.busyness
            if seat == NO_SEAT:
                for lane in range(width):
                    lanes.occupancy[lane] += size
                continue
            if caps is not None:
                _check_caps(lanes, caps, event)
            for lane in range(width):
                limit = lanes.calm[position, lane]
                if caps is not None:
                    limit = np.int32(limit - lanes.busy[lane] * lanes.drop[position, lane])
                elif busyness:
                    drop = np.int32(busyness * lanes.drop[position, lane] + np.float32(0.5))
                    limit = np.int32(limit - drop)
                occupancy = lanes.occupancy[lane]
                cause = refusal(
                    size, occupancy, limit, limit, 0, 0, UNBOUNDED, 0, 0, UNBOUNDED, False
                )
                taken = size * (cause == ADMITS)
                change = taken - lanes.seated[seat, lane]
                lanes.seated[seat, lane], lanes.occupancy[lane] = taken, occupancy + change
                lanes.rewards[stretch, lane] += value * np.float32(cause == ADMITS)
                if caps is not None:
                    lanes.class_slots[position, lane] += change
            if counting:
                for lane in range(width):
                    lanes.admitted[position, lane] += lanes.seated[seat, lane] > 0


@inline
def _check_caps(lanes: _Lanes, caps: LaneCaps, event: Record) -> None:
    own, size, held = event.position, event.size, lanes.covered
    for lane in range(len(held)):
        held[lane], lanes.busy[lane] = size, 0
    for position in range(len(caps.slots) - 1, -1, -1) if caps.nested else range(own, own - 1, -1):
        for lane in range(len(held)):
            held[lane] += lanes.class_slots[position, lane]
            lanes.busy[lane] |= (position <= own) & (held[lane] > caps.slots[position, lane])
