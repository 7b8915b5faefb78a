"""What sizes and bounds cost the engine, and what remembering refusals does.

Each pair of pools takes the same batches by turns, so that both meet the same machine.
"""

import time
from collections.abc import Iterator
from statistics import median

import msgspec
import numpy as np

from admctl.config import PoolConfig
from admctl.core.jit import Array
from admctl.engine import refusals
from admctl.events import Outcome
from admctl.pool.pool import Pool
from benchmarks.speed.figures import Figure, require
from benchmarks.speed.scale import Scale
from benchmarks.speed.workload import CLASSES, Workload, capacity_for, in_batches

_BATCH = 4096
_BATCHES_A_TURN = 16


def measure(scale: Scale) -> Iterator[Figure]:
    for live in scale.live_flows:
        capacity = capacity_for(live)
        bounds = {"size": 2, "min_slots": 10, "max_slots": 2 * capacity, "max_per_source": 100}
        bounded, plain = _pool(2 * capacity, bounds, fair_share=True), _pool(capacity, {})
        ours, theirs, refused = _race(bounded, plain, live, scale)
        require(not refused, "A pool with room refused flows.")
        case = f"sizes and every bound, {live:,} sources"
        yield Figure(case, ours, "events/s", "none of them", theirs, at_least=0.7)
        for overload in (1.1, 2):
            remembering, forgetting = (_pool(round(live / overload), {}) for _ in range(2))
            forgetting.engine.memory.state = forgetting.engine.state._replace(
                **refusals.new_arrays(0)
            )
            ours, theirs, refused = _race(remembering, forgetting, live, scale)
            require(len(refusals.remembered(remembering.engine.state)), "No refusal was kept.")
            case, note = f"keeping refusals, {live:,} flows", f"{refused:.0%} of arrivals refused"
            yield Figure(case, ours, "events/s", "not keeping", theirs, at_least=0.97, note=note)


def _pool(capacity: int, bounds: dict[str, int], fair_share: bool = False) -> Pool:
    classes = [
        {"name": name, "reward": reward, "dscp": [dscp], **bounds}
        for name, (reward, dscp) in CLASSES.items()
    ]
    table = {"name": "uplink", "capacity": capacity, "learner": "fixed", "fair_share": fair_share}
    return Pool(msgspec.convert({**table, "class": classes}, PoolConfig))


def _race(one: Pool, other: Pool, live: int, scale: Scale) -> tuple[float, float, float]:
    """Each one's events a second, and the share of arrivals that both refused."""
    workload = Workload(live)
    for events in (workload.opening(), workload.turnover(2 * live)):
        for pool in (one, other):
            _play(pool, events)
    turns = in_batches(workload.turnover(scale.of(8_000_000)), _BATCH * _BATCHES_A_TURN)
    rates, outcomes = zip(
        *(_play(pool, each) for each in turns for pool in (one, other)), strict=True
    )
    answers = np.concatenate(outcomes[::2])
    require(np.array_equal(answers, np.concatenate(outcomes[1::2])), "The pools decided unalike.")
    return (
        median(rates[::2]),
        median(rates[1::2]),
        float(np.mean(answers[1::2] != Outcome.ADMITTED)),
    )


def _play(pool: Pool, events: Array) -> tuple[float, Array]:
    batches = [each.tobytes() for each in in_batches(events, _BATCH)]
    started = time.perf_counter()
    outcomes = [pool.decide(batch, 0) for batch in batches]
    return len(events) / (time.perf_counter() - started), np.concatenate(outcomes)
