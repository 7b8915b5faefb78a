import numpy as np

from admctl.engine.records import EVENT_DTYPE
from admctl.events import Op
from admctl.learning.replay.timeline import leaving_order


def feed(pool, flows, lost=None):
    """Give the pool the flows' events up to the last arrival. `lost` masks releases never sent."""
    numbers = np.arange(len(flows))
    events = np.zeros(2 * len(flows), EVENT_DTYPE)
    events["op"] = np.repeat([Op.ADMIT, Op.RELEASE], len(flows))
    events["id"] = np.tile(numbers + 1, 2)
    events["class"] = np.tile(flows.position + 1, 2)
    events["time_us"] = np.concatenate([flows.start_us, flows.start_us + flows.hold_us])
    places = np.concatenate([2 * numbers + 1, 2 * leaving_order(flows.start_us, flows.hold_us)])
    if lost is not None:
        places[len(flows) :][lost] = 2 * len(flows)
    order = np.lexsort((events["time_us"], places))
    pool.decide(events[order[places[order] < 2 * len(flows)]])
    return pool
