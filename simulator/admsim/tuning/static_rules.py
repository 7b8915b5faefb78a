"""The rules that routers ship with. They cap counts of live flows, and never look at rewards.

- MAM (RFC 4125) caps each class's own count.
- RDM (RFC 4127) caps each class's count together with those of all classes after it.
- MAR (RFC 4126) is MAM, but admits a class over its cap while more than a reserve is free.

So all three are one rule: a flow counts towards some caps, and if any of them is reached it needs
more than the reserve free. For MAM and RDM the reserve is the whole pool.
"""

from typing import NamedTuple

import numpy as np

from admctl.jit import Array, background_kernel, inline, kernel
from admctl.learning.replay.scan import LANES, Replay
from admsim.gateway.agents import Agent
from admsim.gateway.loop import Loop, asking_position, decide, live, next_request, occupancy
from admsim.gateway.policy import ClassCaps


class Caps(NamedTuple):
    caps: tuple[int, ...]  # in class order
    reserve: int
    nested: bool  # a flow counts towards the caps of the classes before its own, too

    def agent(self) -> Agent:
        """The rule in front of a real engine."""
        caps, policy = np.array(self.caps), ClassCaps(self.caps)
        return Agent(
            lambda loop: _play(loop, caps, self.reserve, self.nested),
            lambda: policy,
            learns=False,
            bounded=False,
        )


@inline
def _admits(free: int, capped: bool, reserve: int) -> bool:
    return free > capped * reserve


@background_kernel
def _play(loop: Loop, caps: Array, reserve: int, nested: bool) -> None:
    while next_request(loop):
        asking, count, capped = asking_position(loop), 0, False
        for position in range(len(caps) - 1, -1, -1):
            count = live(loop, position) + count * nested
            if position == asking or (nested and position < asking):
                capped |= count >= caps[position]
        decide(loop, _admits(loop.state.pool[0].capacity - occupancy(loop), capped, reserve))


def replayed_rewards(
    replay: Replay, capacity: int, caps: Array, reserves: Array, nested: bool
) -> Array:
    """What each candidate (a row of caps and a reserve) earns, in one scan as in `Replay`."""
    count = len(caps)
    settings = np.zeros((caps.shape[1] + 1, -(-count // LANES) * LANES), np.int32)
    settings[:-1, :count], settings[-1, :count] = caps.T, reserves
    return _scan(replay.events, replay.seats, capacity, settings[:-1], settings[-1], nested)[:count]


@kernel
def _scan(
    events: Array, seats: int, capacity: int, room: Array, reserves: Array, nested: bool
) -> Array:
    """`room` starts as the caps, and is what is left under each."""
    lanes = len(reserves)
    rewards, free = np.zeros(lanes), np.full(lanes, capacity, np.int32)
    seated, positions = np.zeros((seats, lanes), np.int8), np.zeros(seats, np.int64)
    taken, least_room = np.zeros(lanes, np.int32), np.zeros(lanes, np.int32)
    for event in events:
        seat, arrives, value = event.seat, event.position >= 0, event.value
        if arrives:
            positions[seat] = event.position
        own = positions[seat]
        first = 0 if nested else own
        if arrives:
            for lane in range(lanes):
                least_room[lane] = room[own, lane]
            for position in range(first, own):
                for lane in range(lanes):
                    least_room[lane] = min(least_room[lane], room[position, lane])
            for lane in range(lanes):
                admitted = _admits(free[lane], least_room[lane] <= 0, reserves[lane])
                taken[lane] = seated[seat, lane] = admitted
            for lane in range(lanes):
                rewards[lane] += taken[lane] * value
        else:
            for lane in range(lanes):
                taken[lane] = -seated[seat, lane]
        for lane in range(lanes):
            free[lane] -= taken[lane]
        for position in range(first, own + 1):
            for lane in range(lanes):
                room[position, lane] -= taken[lane]
    return rewards
