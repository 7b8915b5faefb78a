"""Actor-critic for a dispatcher, weighting each score by δ = R − R̄ + v(S′) − v(S).

A table of whole states would never see one twice among many servers. So v is a sum of small
tables: one by each queue's length, and one by their total.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from admctl.core.jit import Array, inline, kernel
from admsim.papers.dispatch.system import Example, Queues, act, choose, level, new_queues, softmax

_LONGEST = 255  # longer queues share a value
_MEAN_REWARD_STEP = 0.1  # relative to the critic's own


class Steps(NamedTuple):
    actor: float
    critic: float


def train(example: Example, steps: Steps, decisions: int, seed: int) -> Iterator[Array]:
    """θ, from zero, after each so many decisions."""
    queues, servers = new_queues(example, seed), len(example.service_rates)
    theta, values = np.zeros((example.levels, servers)), np.zeros((servers + 1, _LONGEST + 1))
    mean_reward = 0.0
    while True:
        mean_reward = _run(queues, theta, values, mean_reward, steps, decisions)
        yield theta.flatten()


@kernel
def _run(
    queues: Queues, theta: Array, values: Array, mean_reward: float, steps: Steps, decisions: int
) -> float:
    servers = len(queues.lengths)
    chances = np.empty(servers)
    before, after = np.empty(servers + 1, np.int64), np.empty(servers + 1, np.int64)
    for _ in range(decisions):
        row, value = level(queues), _look_up(queues, values, before)
        softmax(queues.example, theta[row], chances)
        chosen = choose(queues, chances)
        error = act(queues, chosen) - mean_reward - value
        error += _look_up(queues, values, after)
        mean_reward += _MEAN_REWARD_STEP * steps.critic * error
        for part in range(servers + 1):
            values[part, before[part]] += steps.critic * error / (servers + 1)
        for server in range(servers):
            theta[row, server] += steps.actor * error * ((server == chosen) - chances[server])
    return mean_reward


@inline
def _look_up(queues: Queues, values: Array, places: Array) -> float:
    """The state's value. Fills `places` with where it was read in each table."""
    total, servers = 0.0, len(queues.lengths)
    for part in range(servers + 1):
        length = queues.lengths[part] if part < servers else queues.tally[0].jobs
        places[part] = min(length, _LONGEST)
        total += values[part, places[part]]
    return total
