import numpy as np

from admctl.engine.records import EVENT_DTYPE
from admctl.events import MICROSECONDS, Op, Outcome
from admctl.solver.replay.timeline import leaving_order
from admsim.traffic.flows import Flows, joined


def spell(start, seconds, rates, mean_hold, seed=0, hold="exponential", most=None):
    """Poisson arrivals for so many seconds, at a rate for each class."""
    random, total = np.random.default_rng(seed), np.sum(rates)
    count = most or random.poisson(total * seconds)
    starts = start + np.sort(random.uniform(0, seconds, count))
    holds = np.full(count, mean_hold) if hold == "fixed" else random.exponential(mean_hold, count)
    position = random.choice(len(rates), count, p=np.divide(rates, total)).astype(np.uint8)
    return Flows(*np.rint(np.array([starts, holds]) * MICROSECONDS).astype(np.int64), position)


def merged(*parts):
    """The parts' flows in order of time, and which part each came from."""
    flows = joined(parts)
    order = np.argsort(flows.start_us, kind="stable")
    return flows[order], np.repeat(range(len(parts)), list(map(len, parts)))[order]


def feed(pool, flows, lost=None, first_id=1):
    admitted(pool, flows, lost, first_id)
    return pool


def admitted(pool, flows, lost=None, first_id=1, **options):
    """Feed the pool, and say which flows got in."""
    events = _events(flows, lost, first_id)
    for name, column in (("sizes", flows.size), ("tenants", flows.source)):
        if column is not None:
            options[name] = column[events["id"] - first_id].tobytes()
    return pool.decide(events, **options)[events["op"] == Op.ADMIT] == Outcome.ADMITTED


def _events(flows, lost, first_id):
    """The flows' events up to the last arrival. `lost` masks releases that are never sent."""
    numbers = np.arange(len(flows))
    events = np.zeros(2 * len(flows), EVENT_DTYPE)
    events["op"] = np.repeat([Op.ADMIT, Op.RELEASE], len(flows))
    events["id"] = np.tile(numbers + first_id, 2)
    events["class"] = np.tile(flows.position + 1, 2)
    events["time_us"] = np.concatenate([flows.start_us, flows.start_us + flows.hold_us])
    places = np.concatenate([2 * numbers + 1, 2 * leaving_order(flows.start_us, flows.hold_us)])
    if lost is not None:
        places[len(flows) :][lost] = 2 * len(flows)
    order = np.lexsort((events["time_us"], places))
    return events[order[places[order] < 2 * len(flows)]]
