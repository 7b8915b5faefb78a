"""A dispatcher that sends Poisson arrivals to single-server queues, by a softmax policy.

θ has a row for each level, min(jobs, k), and a column for each server. Admission control is one
server and the choice to reject, whose preference is 0. Load balancing is one level. In both,

    p(s) ∝ Π (λ·π(i | level) / μ_i) ^ x[level, i],

where x counts server i's jobs by level: 1{s_i > level} below k, and max(s_i − k, 0) at k.
"""

import math
from typing import NamedTuple

import numpy as np

from admctl.core.jit import Array, inline, kernel
from admctl.learning.papers.sage import Batch
from admsim.traffic.draws import first_draw, uniform

GROUPS = 4

_TALLY = np.dtype([("jobs", "i8"), ("draws", "u8")], align=True)


class Example(NamedTuple):
    arrival_rate: float
    service_rates: Array
    room: float  # for jobs, over all queues; a job that finds none is lost
    reward: float  # for each job admitted
    holding_cost: float  # for each job and unit of time
    levels: int
    may_reject: bool

    @property
    def parameters(self) -> int:
        return self.levels * len(self.service_rates)


def admission(arrival_rate: float, k: int) -> Example:
    """M/M/1 with μ = 1, reward 5 and holding cost 1, and a θ for each queue length up to k."""
    return Example(float(arrival_rate), np.ones(1), math.inf, 5.0, 1.0, k + 1, True)


def balancing(servers: int, imbalance: float, load: float, holding_cost: float) -> Example:
    """Four equal groups with rates 1, δ, δ², δ³, room for 2.5 jobs a server, and reward 1."""
    rates = np.repeat(float(imbalance) ** np.arange(GROUPS), servers // GROUPS)
    return Example(load * rates.sum(), rates, 2.5 * servers, 1.0, float(holding_cost), 1, False)


class Queues(NamedTuple):
    example: Example
    lengths: Array
    tally: Array  # one record
    rates_so_far: Array  # of service, server by server


def new_queues(example: Example, seed: int) -> Queues:
    tally = np.array([(0, first_draw(seed))], _TALLY)
    lengths = np.zeros(len(example.service_rates), np.int64)
    return Queues(example, lengths, tally, np.cumsum(example.service_rates))


class Dispatcher:
    """An example as SAGE sees it."""

    def __init__(self, example: Example, seed: int) -> None:
        self._queues = new_queues(example, seed)

    def run(self, theta: Array, decisions: int) -> Batch:
        return Batch(*_run(self._queues, theta, decisions))

    def log_load_jacobian(self, theta: Array) -> Array:
        return _log_load_jacobian(chances_of(self._queues.example, theta))


@kernel
def chances_of(example: Example, theta: Array) -> Array:
    """π(server | level), with a row for each level."""
    preferences = theta.reshape(example.levels, -1)
    chances = np.empty_like(preferences)
    for row in range(example.levels):
        softmax(example, preferences[row], chances[row])
    return chances


@inline
def softmax(example: Example, preferences: Array, chances: Array) -> None:
    top = 0.0 if example.may_reject else preferences[0]
    for preference in preferences:
        top = max(top, preference)
    total = math.exp(-top) if example.may_reject else 0.0
    for server in range(len(chances)):
        chances[server] = math.exp(preferences[server] - top)
        total += chances[server]
    for server in range(len(chances)):
        chances[server] /= total


@inline
def level(queues: Queues) -> int:
    return min(queues.tally[0].jobs, queues.example.levels - 1)


@inline
def choose(queues: Queues, chances: Array) -> int:
    """A server, or one past the last to reject."""
    draw = uniform(queues.tally[0])
    for server in range(len(chances)):
        draw -= chances[server]
        if draw < 0:
            return server
    return len(chances)


@inline
def act(queues: Queues, server: int) -> float:
    """Carry out a decision, move on to the next arrival, and return the reward.

    Arrivals see time averages, so each is charged for holding the jobs it finds for 1/λ.
    """
    example, tally = queues.example, queues.tally[0]
    reward = -example.holding_cost * tally.jobs / example.arrival_rate
    if server < len(queues.lengths) and tally.jobs < example.room:
        queues.lengths[server] += 1
        tally.jobs += 1
        reward += example.reward
    _serve_until_an_arrival(queues)
    return reward


@inline
def _serve_until_an_arrival(queues: Queues) -> None:
    """Uniformisation: every server's clock ticks, busy or not, so the total rate is constant."""
    tally, service_rate = queues.tally[0], queues.rates_so_far[-1]
    while True:
        draw = uniform(tally) * (service_rate + queues.example.arrival_rate)
        if draw >= service_rate:
            return
        server = len(queues.lengths) - 1
        while server > 0 and draw < queues.rates_so_far[server - 1]:
            server -= 1
        if queues.lengths[server] > 0:
            queues.lengths[server] -= 1
            tally.jobs -= 1


@kernel
def _run(queues: Queues, theta: Array, decisions: int) -> tuple[Array, Array, Array]:
    chances = chances_of(queues.example, theta)
    levels, servers = chances.shape
    features = np.empty((decisions, levels, servers))
    rewards, scores = np.empty(decisions), np.zeros((decisions, levels, servers))
    for t in range(decisions):
        row = level(queues)
        chosen = choose(queues, chances[row])
        for server in range(servers):
            length = queues.lengths[server]
            for below in range(levels - 1):
                features[t, below, server] = length > below
            features[t, levels - 1, server] = max(length - levels + 1, 0)
            scores[t, row, server] = (server == chosen) - chances[row, server]
        rewards[t] = act(queues, chosen)
    return features.reshape(decisions, -1), rewards, scores.reshape(decisions, -1)


@kernel
def _log_load_jacobian(chances: Array) -> Array:
    """A load changes as its chance does: with the preferences of its own level only."""
    levels, servers = chances.shape
    jacobian = np.zeros((levels, servers, levels, servers))
    for row in range(levels):
        for i in range(servers):
            for j in range(servers):
                jacobian[row, i, row, j] = (i == j) - chances[row, j]
    return jacobian.reshape(levels * servers, -1)
