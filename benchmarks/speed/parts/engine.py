"""Events a second with no transport, the learner stepping in line on the events' own clock."""

import time
from collections.abc import Iterator
from statistics import median

import numpy as np

from admctl import config
from admctl.core.jit import Array
from admctl.pool.pool import Pool
from benchmarks.speed.figures import Figure, require
from benchmarks.speed.processes import scratch_folder
from benchmarks.speed.scale import Scale
from benchmarks.speed.workload import Workload, capacity_for, in_batches, pool_toml

_GAP_US = 10


def measure(scale: Scale) -> Iterator[Figure]:
    for live in scale.live_flows:
        pool, workload = _new_pool(capacity_for(live)), Workload(live)
        _play(pool, workload, workload.opening())
        _play(pool, workload, workload.turnover(scale.of(2_000_000)))
        steps_before = pool.steps_taken
        rate = median(
            _play(pool, workload, workload.turnover(scale.of(4_000_000)))
            for _ in range(scale.rounds)
        )
        require(pool.engine.occupancy == workload.occupancy, "The engine miscounted the flows.")
        note = f"{pool.steps_taken - steps_before} learner steps"
        yield Figure(f"in process, {live:,} live", rate, "events/s", at_least=5e6, note=note)


def _new_pool(capacity: int) -> Pool:
    with scratch_folder() as folder:
        (folder / "pool.toml").write_text(pool_toml(capacity))
        return Pool(config.load(folder / "pool.toml").pool())


def _play(pool: Pool, workload: Workload, events: Array) -> float:
    events["time_us"] = pool.engine.now_us + _GAP_US * np.arange(len(events))
    batches = in_batches(events, 4096)
    started = time.perf_counter()
    outcomes = [pool.decide(batch) for batch in batches]
    seconds = time.perf_counter() - started
    workload.check(events, np.concatenate(outcomes))
    return len(events) / seconds
