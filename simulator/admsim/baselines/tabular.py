"""Q-learning, REINFORCE and actor-critic as agents in the simulator's closed loop.

Their policies are tables, not stairways: they stay inside each class's bounds, but know nothing
of `keep_order`.
"""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

from admctl.config import PoolConfig
from admctl.events import MICROSECONDS
from admctl.jit import lean_kernel
from admsim.agents import Agent
from admsim.baselines import actor_critic, q_learning, reinforce
from admsim.baselines.table import Table, Tuning, new_table, record, worth
from admsim.draws import uniform
from admsim.flows import Flows
from admsim.loop import Loop, asking_position, decide, next_request, occupancy
from admsim.policy import Policy

_Q_LEARNING, _REINFORCE, _ACTOR_CRITIC = range(3)


class Method(NamedTuple):
    code: int
    default: Tuning
    steps: tuple[float, ...]
    seconds: tuple[float, ...]

    @property
    def grid(self) -> list[Tuning]:
        return [Tuning(*pair) for pair in product(self.steps, self.seconds)]


METHODS = {
    "q-learning": Method(_Q_LEARNING, Tuning(0.7, 4), (0.4, 0.55, 0.7, 0.85, 1), (0.25, 1, 4, 16)),
    "reinforce": Method(_REINFORCE, Tuning(0.3, 1), (0.1, 0.3, 1, 3, 10), (0.25, 0.5, 1, 2)),
    "actor-critic": Method(
        _ACTOR_CRITIC, Tuning(1, 0.55), (0.1, 0.3, 1, 3, 10), (0.25, 0.4, 0.55, 0.7)
    ),
}


def agent(name: str, pool: PoolConfig, seed: int, flows: Callable[[], Flows]) -> Agent:
    return tuned_agent(name, pool, seed, METHODS[name].default)


def tuned_agent(name: str, pool: PoolConfig, seed: int, tuning: Tuning) -> Agent:
    code = METHODS[name].code
    trail_length = max(round(tuning.second * pool.capacity), 2) if code == _REINFORCE else 1
    table = new_table(pool, tuning, trail_length, seed)
    return Agent(lambda loop: _play(loop, table, code), lambda: _policy(table))


def _policy(table: Table) -> Policy:
    """Summed up by the number of occupancies at which each class is more often admitted."""
    chances = table.cells["chance"][:-1].T.copy()
    return Policy(tuple((chances >= 0.5).sum(axis=1).tolist()), admit_probabilities=chances)


@lean_kernel
def _play(loop: Loop, table: Table, method: int) -> None:
    tally = table.tally[0]
    while next_request(loop):
        seen, position = occupancy(loop), asking_position(loop)
        cell = table.cells[seen, position]
        if tally.decisions >= len(table.trail):
            if method == _Q_LEARNING:
                q_learning.update(table, cell)
            elif method == _REINFORCE:
                reinforce.update(table)
            else:
                actor_critic.update(table, cell)
        admitted = decide(loop, uniform(tally) < cell.chance)
        reward = worth(table, seen, position, loop.state.pool[0].now_us / MICROSECONDS)
        record(table, seen, position, admitted, reward if admitted else 0.0)
