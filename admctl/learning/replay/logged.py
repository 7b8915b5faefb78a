"""The log's flows, made ready to replay."""

import numpy as np

from admctl.events import MICROSECONDS
from admctl.jit import Array
from admctl.learning.estimate.durations import draw_holds, fit_curves
from admctl.learning.estimate.flows import UNKNOWN, LoggedFlows
from admctl.learning.history import Moment
from admctl.learning.replay.scan import Replay
from admctl.learning.replay.timeline import STANDING, Arrivals, leaving_order
from admctl.objective import Objective


def replay_of(
    objective: Objective, flows: LoggedFlows, doubt: Array, busyness: Array, moment: Moment
) -> Replay:
    """`doubt` scales rejected flows' durations, by class."""
    logged = flows.arrivals
    start_us, position = logged["start_us"].copy(), logged["position"].copy()
    seed = moment.seed % (1 << 20) << 40 | moment.log_end
    hold_us = draw_holds(logged, fit_curves(flows, len(doubt)), seed)
    hold_us *= np.where(logged["knowledge"] == UNKNOWN, doubt.take(position), 1.0)
    # The log shows only part of a late flow's cost, so it gets only that part of its reward.
    seen = np.minimum((moment.now_us - start_us + 1) / (hold_us + 1), 1.0)
    value = seen * objective.worth(position, hold_us / MICROSECONDS)
    leaves_before = leaving_order(start_us, hold_us, logged["leaves_before"])
    return Replay(objective, Arrivals(position, leaves_before, value, busyness, _standing(logged)))


def _standing(logged: Array) -> Array:
    slots = np.diff(logged["standing"], prepend=0)
    changes = np.zeros(np.count_nonzero(slots), STANDING)
    changes["before"], changes["slots"] = np.flatnonzero(slots), slots[slots != 0]
    return changes
