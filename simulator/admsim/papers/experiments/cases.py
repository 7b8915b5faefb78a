"""The pools that the experiments run on."""

from collections.abc import Iterator, Sequence

import numpy as np

from admctl.config import ClassConfig, PoolConfig
from admctl.solver.models.base import PoolModel
from admsim.scenario import Scenario
from admsim.traffic.table import Traffic

KINDS = ("per flow", "per second", "queue")

_SLIDES_REWARDS = (20, 15, 4, 3)
_SLIDES_SHARES = np.array([0.1, 0.2, 0.4, 0.3])
_MOST_FOR_SHARE_ALL = 0.8


def scenario(
    capacity: int,
    arrival_rates: Sequence[float],
    mean_hold: float,
    rewards: Sequence[float],
    rewards_per_second: Sequence[float] = (),
    servers: int | None = None,
) -> Scenario:
    per_second = rewards_per_second or [0.0] * len(rewards)
    classes = tuple(
        ClassConfig(f"class-{number}", *pair)
        for number, pair in enumerate(zip(rewards, per_second, strict=True), 1)
    )
    pool = PoolConfig("pool", capacity, classes, servers=servers)
    return Scenario(pool, tuple(Traffic(rate, mean_hold) for rate in arrival_rates))


def slides(capacity: int = 10, service_rate: float = 0.05, arrival_rate: float = 1) -> Scenario:
    rates = (_SLIDES_SHARES * arrival_rate).tolist()
    return scenario(capacity, rates, 1 / service_rate, _SLIDES_REWARDS)


def ucrl_ac(service_rate: float) -> Scenario:
    """Weber, Bušić and Zhu's queue. Only waiting costs, so the time in service is paid back."""
    cost = 0.1
    rewards = [reward + cost / service_rate for reward in (20, 10)]
    return scenario(20, (1, 1), 1 / service_rate, rewards, (-cost, -cost), servers=5)


def best_rate(model: PoolModel) -> float:
    return model.reward_rate(model.optimum())


def share_all(model: PoolModel) -> float:
    """The share of the optimum that no control earns."""
    return model.reward_rate(model.pool.bounds.highest) / best_rate(model)


def random_cases(kind: str, seed: int) -> Iterator[Scenario]:
    """Small pools of one of the `KINDS`, on which no control earns under 80% of the optimum."""
    random = np.random.default_rng([seed, KINDS.index(kind)])
    while True:
        case = _draw(kind, random)
        if share_all(case.model) < _MOST_FOR_SHARE_ALL:
            yield case


def _draw(kind: str, random: np.random.Generator) -> Scenario:
    def log_uniform(low: float, high: float) -> float:
        return float(np.exp(random.uniform(np.log(low), np.log(high))))

    count, capacity = int(random.integers(2, 6)), int(random.integers(3, 31))
    hold, unit = log_uniform(1e-2, 1e4), log_uniform(1e-3, 1e4)
    servers = int(random.integers(1, capacity // 3 + 1)) if kind == "queue" else None
    erlangs = log_uniform(0.8, 4) * (servers or capacity)
    rates = (random.dirichlet([2] * count) * erlangs / hold).tolist()
    rewards = sorted((unit * log_uniform(1, 100) for _ in range(count)), reverse=True)
    if kind == "per second":
        return scenario(capacity, rates, hold, [0.0] * count, rewards)
    # At worst, the top class's reward pays for two holds.
    costs = [-rewards[0] / hold * log_uniform(0.005, 0.5)] * count if servers else []
    return scenario(capacity, rates, hold, rewards, costs, servers)
