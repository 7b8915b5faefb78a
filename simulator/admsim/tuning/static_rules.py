"""The rules that routers ship with. They cap the slots of classes, and never look at rewards.

- MAM (RFC 4125) caps each class's own slots.
- RDM (RFC 4127) caps each class's slots together with those of all classes after it.
- MAR (RFC 4126) is MAM, but admits a flow over its cap if that leaves a reserve free.

So all three are one rule: a flow counts towards some caps, and if it would pass any of them it must
leave the reserve free. For MAM and RDM the reserve is the whole pool.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from admctl.core.jit import Array, background_kernel
from admctl.core.objective import Scores
from admctl.solver.replay.scan import LaneCaps, Replay
from admsim.gateway.agents import Agent
from admsim.gateway.loop import (
    Loop,
    asking_position,
    asking_size,
    class_slots,
    decide,
    next_request,
    occupancy,
)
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


@background_kernel
def _play(loop: Loop, caps: Array, reserve: int, nested: bool) -> None:
    while next_request(loop):
        asking, size, covered, capped = asking_position(loop), asking_size(loop), 0, False
        for position in range(len(caps) - 1, -1, -1):
            covered = class_slots(loop, position) + covered * nested
            if position == asking or (nested and position < asking):
                capped |= covered + size > caps[position]
        decide(loop, occupancy(loop) + size <= loop.state.pool[0].capacity - capped * reserve)


def replayed(replay: Replay, capacity: int, rules: Sequence[Caps], stretches: int) -> Scores:
    """As stairways: each limit is the capacity, less the reserve for a flow over a cap."""
    caps, reserves, nested = map(np.array, zip(*rules, strict=True))
    under = np.full_like(caps, capacity)
    over = under - reserves[:, None]
    lane_caps = LaneCaps(caps, bool(nested[0]))
    return replay.run(under, over, stretches, own_bounds=False, caps=lane_caps).scores
