"""Run the same flows under many stairways at once.

The change in reward between limits L and L + 1 on the same flows is the summed Q-difference at
that step, free of any assumption about the traffic. Arrivals and departures are put in order
once. A replay is then one scan without a branch, in which each candidate is a vector lane.

A candidate is two stairways, for calm and for busy times, and each arrival says how far between
them its limit lies. An ordinary stairway is the same twice.
"""

from typing import NamedTuple

import numpy as np

from admctl.jit import Array, inline, kernel

LANES = 32  # candidates cost the same up to each multiple of this

_DEPARTURE = -1  # as a position: the row of limits that admits nothing
_EVENT = np.dtype(
    [
        ("seat", "i4"),  # no two overlapping flows share one, so the scan's memory stays small
        ("position", "i4"),
        ("value", "f4"),
        ("standing", "f4"),
        ("busyness", "f4"),
    ],
    align=True,
)


class Arrivals(NamedTuple):
    """Flows in order of arrival."""

    position: Array  # uint8
    leaves_before: Array  # int64: the first later arrival that finds it gone, or their number
    value: Array  # float64: earned if admitted
    standing: Array  # int64: slots then held by flows that are not replayed
    busyness: Array  # float64, from 0 (calm) to 1 (busy)


class Replay:
    def __init__(self, arrivals: Arrivals) -> None:
        self.events, self.seats = _in_order(arrivals)

    def rewards(self, calm: Array, busy: Array, blocks: int) -> Array:
        """What each candidate (a row of limits in `calm` and `busy`) earns in each equal stretch.

        Sums within a stretch are in single precision, so give a long run many.
        """
        count, classes = calm.shape
        limits = np.zeros((2, classes + 1, -(-count // LANES) * LANES), np.float32)
        limits[0, :classes, :count] = calm.T
        limits[1, :classes, :count] = (busy - calm).T
        return _scan(self.events, self.seats, limits[0], limits[1], blocks)[:, :count].T


@inline
def first_to_find_gone(start_us: Array, flow: int, end_us: float) -> int:
    """The first arrival after `flow` at or past `end_us`. Most flows are short, so look near."""
    low, span = flow, 16
    while low + span < len(start_us) and start_us[low + span] < end_us:
        low, span = low + span, span * 4
    span = min(span, len(start_us) - low)
    while span > 1:
        half = span // 2
        low += half * (start_us[low + half] < end_us)
        span -= half
    return low + 1


@kernel
def leaving_order(start_us: Array, hold_us: Array) -> Array:
    """`Arrivals.leaves_before` for flows whose durations are known."""
    leaves_before = np.empty(len(start_us), np.int64)
    for flow in range(len(start_us)):
        leaves_before[flow] = first_to_find_gone(start_us, flow, start_us[flow] + hold_us[flow])
    return leaves_before


@kernel
def _in_order(arrivals: Arrivals) -> tuple[Array, int]:
    """Interleave departures with arrivals by a counting sort, and hand out seats."""
    count = len(arrivals.position)
    places = np.zeros(count + 1, np.int64)
    for flow in range(count):
        places[arrivals.leaves_before[flow]] += 1
    place = 0
    for flow in range(count + 1):
        places[flow], place = place, place + places[flow] + 1

    events = np.zeros(2 * count, _EVENT)
    free_seats, free, seats, done = np.empty(count + 1, np.int32), 0, 0, 0
    for flow in range(count):
        for place in range(done, places[flow]):
            free_seats[free] = events[place].seat
            free += 1
        if free == 0:
            free_seats[0], free, seats = seats, 1, seats + 1
        free -= 1
        arrival, departure = events[places[flow]], events[places[arrivals.leaves_before[flow]]]
        done = places[flow] + 1
        places[arrivals.leaves_before[flow]] += 1
        arrival.seat = departure.seat = free_seats[free]
        arrival.position, departure.position = arrivals.position[flow], _DEPARTURE
        arrival.value = arrivals.value[flow]
        arrival.busyness = arrivals.busyness[flow]
        # The half rounds a limit that lies between two whole numbers.
        arrival.standing = arrivals.standing[flow] + 0.5
    return events[:done], seats


@kernel
def _scan(events: Array, seats: int, calm: Array, shift: Array, blocks: int) -> Array:
    lanes = calm.shape[1]
    rewards = np.zeros((blocks, lanes), np.float32)
    seated = np.zeros((seats, lanes), np.float32)
    occupancy = np.zeros(lanes, np.float32)
    for block in range(blocks):
        for index in range(len(events) * block // blocks, len(events) * (block + 1) // blocks):
            event = events[index]
            seat, position, value = event.seat, event.position, event.value
            standing, busyness = event.standing, event.busyness
            for lane in range(lanes):
                others = occupancy[lane] - seated[seat, lane]
                limit = calm[position, lane] + busyness * shift[position, lane]
                admitted = np.float32(others + standing < limit)
                seated[seat, lane] = admitted
                occupancy[lane] = others + admitted
                rewards[block, lane] += admitted * value
    return rewards.astype(np.float64)
