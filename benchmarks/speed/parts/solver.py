"""The best stairway for ever more slots, under a quarter more load than fits; and a replay."""

import dataclasses
import time
from collections.abc import Iterator
from statistics import median

import numpy as np

from admctl.config import ClassConfig, PoolConfig
from admctl.solver.models.choice import model_of
from admctl.solver.models.one_slot import Model
from admsim.hindsight import Hindsight
from admsim.scenario import Scenario
from admsim.traffic.table import Traffic
from benchmarks.speed.figures import Figure, require
from benchmarks.speed.scale import Scale
from benchmarks.speed.workload import CLASSES

_EVERY_BOUND = {"size": 2, "min_slots": 8, "max_slots": 90, "max_per_source": 20}


def measure(scale: Scale) -> Iterator[Figure]:
    _solve(10)  # loads the kernels
    for full_size in (10_000, 100_000, 1_000_000):
        slots = scale.of(full_size)
        seconds = median(_solve(slots) for _ in range(scale.rounds))
        note, at_most = f"{1e9 * seconds / slots:.0f} ns a slot", 1 if slots == 10**6 else None
        yield Figure(f"{slots:,} slots", seconds, "s", at_most=at_most, note=note)
    _solve_with_sizes(1000)
    for slots in (100, 100_000, scale.of(10**9)):
        seconds = median(_solve_with_sizes(slots) for _ in range(scale.rounds))
        yield Figure(f"{slots:,} slots, with sizes", seconds, "s")
    for name, bounds in {"limits alone": {}, "every bound": _EVERY_BOUND}.items():
        rate = median(_replay_rate(scale.of(200_000), bounds) for _ in range(scale.rounds + 1))
        yield Figure(f"Replayed decisions, {name}", rate, "/s")


def _solve(slots: int) -> float:
    classes = tuple(ClassConfig(name, reward) for name, (reward, _) in CLASSES.items())
    rates = [1.25 * slots * share for share in (0.1, 0.2, 0.4, 0.3)]
    started = time.perf_counter()
    model = Model(PoolConfig("uplink", slots, classes), rates, 1.0)
    limits = model.optimum()
    seconds = time.perf_counter() - started
    *others, last = limits
    best = model.reward_rate(limits) * (1 + 1e-9)
    for neighbour in ([*others, last - 1], [*others, min(last + 1, others[-1])]):
        require(model.reward_rate(neighbour) <= best, f"{neighbour} earns more than {limits}.")
    return seconds


def _solve_with_sizes(slots: int) -> float:
    size = max(min(slots // 25, 4000), 8)
    classes = (ClassConfig("large", 2.5 * size, size=size), ClassConfig("small", 3, size=3))
    started = time.perf_counter()
    model = model_of(PoolConfig("link", slots, classes), [0.6 * slots / size, 0.65 * slots / 3], 1)
    limits = model.optimum()
    seconds = time.perf_counter() - started
    gain = model.reward_rate(limits) / model.reward_rate([slots, slots])
    require(gain > 1.01, f"{limits} earns only {gain:.3f} of what no control does.")
    return seconds


def _replay_rate(arrivals: int, bounds: dict[str, int]) -> float:
    """Decisions a second, over 128 stairways at once."""
    classes = (ClassConfig("top", 5), ClassConfig("rest", 1, **bounds))  # type: ignore[arg-type]
    pool = PoolConfig("uplink", 128, classes, fair_share=bool(bounds))
    flows = Scenario(pool, (Traffic(60, 1), Traffic(100, 1))).flows(arrivals, seed=0)
    hindsight = Hindsight(
        pool, dataclasses.replace(flows, source=np.arange(arrivals, dtype="u8") % 50)
    )
    stairways = np.array([(128, limit) for limit in range(1, 129)])
    hindsight.scores(stairways[:1])  # puts the flows in order
    started = time.perf_counter()
    blocking = hindsight.scores(stairways).blocking
    seconds = time.perf_counter() - started
    require(blocking[0, 1] > blocking[-1, 1], "A higher limit did not admit more.")
    return arrivals * len(stairways) / seconds
