"""The exact optimum for ever more slots, under a quarter more load than fits."""

import time
from collections.abc import Iterator
from statistics import median

from admctl.config import ClassConfig, PoolConfig
from admctl.queueing.model import Model
from benchmarks.speed.figures import Figure, require
from benchmarks.speed.scale import Scale
from benchmarks.speed.workload import CLASSES


def measure(scale: Scale) -> Iterator[Figure]:
    _solve(10)  # loads the kernels
    for full_size in (10_000, 100_000, 1_000_000):
        slots = scale.of(full_size)
        seconds = median(_solve(slots) for _ in range(scale.rounds))
        note, at_most = f"{1e9 * seconds / slots:.0f} ns a slot", 1 if slots == 10**6 else None
        yield Figure(f"{slots:,} slots", seconds, "s", at_most=at_most, note=note)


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
