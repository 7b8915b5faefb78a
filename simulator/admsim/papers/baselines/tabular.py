"""Q-learning, REINFORCE and actor-critic as agents in the simulator's closed loop.

Their policies are tables, not stairways: they stay inside each class's bounds, but know nothing
of `keep_order`.
"""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

from admctl.config import PoolConfig
from admctl.core.jit import lean_kernel
from admctl.core.policy import Policy
from admctl.events import MICROSECONDS
from admsim.gateway.agents import Agent
from admsim.gateway.loop import Loop, asking_position, decide, next_request, occupancy
from admsim.gateway.policy import ChanceTable
from admsim.papers.baselines import actor_critic, q_learning, reinforce
from admsim.papers.baselines.table import Table, Tuning, new_table, record
from admsim.traffic.draws import uniform
from admsim.traffic.flows import Flows

NO_UPDATES, _Q_LEARNING, _REINFORCE, _ACTOR_CRITIC = range(4)


class Algorithm(NamedTuple):
    code: int
    default: Tuning
    grid: list[Tuning]  # what an experiment may choose from


def _grid(steps: tuple[float, ...], **others: tuple[float, ...]) -> list[Tuning]:
    [(name, values)] = others.items()
    return [Tuning(step, **{name: value}) for step, value in product(steps, values)]


_ACTOR_STEPS = (0.05, 0.15, 0.5, 1.5, 5)
METHODS = {
    "q-learning": Algorithm(
        _Q_LEARNING,
        Tuning(0.5, exploration=0.5),
        _grid((0.3, 0.4, 0.5, 0.7, 0.9), exploration=(0.1, 0.5, 2, 8)),
    ),
    "reinforce": Algorithm(
        _REINFORCE, Tuning(0.15, horizon=1), _grid(_ACTOR_STEPS, horizon=(0.25, 0.5, 1, 2))
    ),
    "actor-critic": Algorithm(
        _ACTOR_CRITIC,
        Tuning(0.5, critic_decay=0.4),
        _grid(_ACTOR_STEPS, critic_decay=(0.1, 0.25, 0.4, 0.6)),
    ),
}


def agent(name: str, pool: PoolConfig, seed: int, flows: Callable[[], Flows]) -> Agent:
    return tuned_agent(name, pool, seed, METHODS[name].default)


def tuned_agent(name: str, pool: PoolConfig, seed: int, tuning: Tuning) -> Agent:
    code = METHODS[name].code
    trail_length = reinforce.horizon(pool, tuning) if code == _REINFORCE else 1
    table = new_table(pool, tuning, trail_length, seed)
    return Agent(lambda loop: play(loop, table, code), lambda: policy(table))


def policy(table: Table) -> Policy:
    """Summed up by the number of occupancies at which each class is more often admitted."""
    chances = table.cells["chance"][:-1].T.copy()
    return ChanceTable(tuple((chances >= 0.5).sum(axis=1).tolist()), admit_probabilities=chances)


@lean_kernel
def play(loop: Loop, table: Table, method: int) -> None:
    tally = table.tally[0]
    while next_request(loop):
        seen, position = occupancy(loop), asking_position(loop)
        cell = table.cells[seen, position]
        if tally.decisions >= len(table.trail):
            if method == _Q_LEARNING:
                q_learning.update(table, cell)
            elif method == _REINFORCE:
                reinforce.update(table)
            elif method == _ACTOR_CRITIC:
                actor_critic.update(table, cell)
        admitted = decide(loop, uniform(tally) < cell.chance)
        record(table, seen, position, admitted, loop.state.pool[0].now_us / MICROSECONDS)
