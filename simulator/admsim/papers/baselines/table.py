"""What the tabular learners share: a cell for each occupancy and class, and recent decisions.

They are given the help that the daemon's learners get. A reward per second is credited at
admission, times the stay measured so far. The reward on offer, which no decision changes, is
subtracted to remove its noise. No step depends on the units of reward or time.
"""

import math
from typing import NamedTuple

import numpy as np

from admctl.config import PoolConfig
from admctl.core.errors import LimitExceeded
from admctl.core.jit import Array, Record, inline
from admsim.traffic.draws import first_draw

MAX_CELLS = 250_000

_CELL = np.dtype(
    [
        ("chance", "f8"),  # of admitting
        ("forced", "?"),  # the bounds leave no choice here
        ("visits", "f8"),
        ("preference", "f8"),  # the log-odds of admitting
        ("mean_square", "f8"),  # of its recent slopes
        ("value", "f8"),  # of the state
        ("action_values", "f8", (2,)),  # reject, admit
        ("action_visits", "f8", (2,)),
    ],
    align=True,
)
_DECISION = np.dtype(
    [
        ("occupancy", "i8"),
        ("position", "i8"),
        ("admitted", "i8"),
        ("chance", "f8"),
        ("reward", "f8"),
    ],
    align=True,
)
_TALLY = np.dtype(
    [
        ("decisions", "i8"),
        ("admitted", "i8"),
        ("busy_seen", "f8"),  # servers, summed over decisions
        ("mean_reward", "f8"),
        ("trail_reward", "f8"),
        ("draws", "u8"),
    ],
    align=True,
)
_SCALE_MEMORY = 1000
_PATIENCE = 100  # visits before a cell's step starts to shrink
_SURE = 30.0  # log-odds; keeps exp in range


class Tuning(NamedTuple):
    step: float  # how fast the policy moves; for Q-learning, the power by which steps shrink
    exploration: float = 0.0  # Q-learning's chance of a random action, on a cell's first visit
    horizon: float = 0.0  # the decisions in REINFORCE's return, for each slot
    critic_decay: float = 0.0  # the power by which the critic's steps shrink

    def __str__(self) -> str:
        return ", ".join(f"{setting:g}" for setting in self if setting)


class Table(NamedTuple):
    cells: Array  # by occupancy, then class
    trail: Array  # a ring of the latest decisions
    tally: Array  # one record
    rewards: Array
    rewards_per_second: Array
    servers: int
    tuning: Tuning


def new_table(pool: PoolConfig, tuning: Tuning, trail_length: int, seed: int) -> Table:
    shape = (pool.capacity + 1, len(pool.classes))
    if math.prod(shape) > MAX_CELLS:
        raise LimitExceeded(
            f"A tabular learner keeps a cell for each occupancy and class: pool {pool.name!r} "
            f"needs {math.prod(shape):,}, over the limit of {MAX_CELLS:,}."
        )
    cells, tally = np.zeros(shape, _CELL), np.zeros(1, _TALLY)
    occupancies, (lowest, highest) = np.arange(shape[0])[:, None], np.array(pool.bounds)
    cells["forced"] = (occupancies < lowest) | (occupancies >= highest)
    cells["chance"] = np.where(cells["forced"], occupancies < lowest, 0.5)
    tally["draws"] = first_draw(seed)
    return Table(
        cells,
        np.zeros(trail_length, _DECISION),
        tally,
        np.array([each.reward for each in pool.classes], float),
        np.array([each.reward_per_second for each in pool.classes], float),
        pool.servers or pool.capacity,
        Tuning(*map(float, tuning)),
    )


@inline
def _reward(table: Table, occupancy: int, position: int, admitted: bool, seconds: float) -> float:
    """What a decision earns, less what its flow would earn in an empty pool."""
    tally = table.tally[0]
    busy_seconds = tally.busy_seen / max(tally.decisions, 1) * seconds  # as arrivals sample it
    hold = busy_seconds / max(tally.admitted - occupancy, 1)
    per_hold = table.rewards_per_second[position] * hold
    if admitted:
        return per_hold * max(occupancy + 1 - table.servers, 0) / table.servers
    return -(table.rewards[position] + per_hold)


@inline
def record(table: Table, occupancy: int, position: int, admitted: bool, seconds: float) -> None:
    tally, decision = table.tally[0], oldest(table)
    reward = _reward(table, occupancy, position, admitted, seconds)
    tally.trail_reward += reward - decision.reward
    decision.occupancy, decision.position = occupancy, position
    decision.admitted, decision.reward = admitted, reward
    decision.chance = table.cells[occupancy, position].chance
    tally.decisions += 1
    tally.admitted += admitted
    tally.busy_seen += min(occupancy, table.servers)


@inline
def oldest(table: Table) -> Record:
    return table.trail[table.tally[0].decisions % len(table.trail)]


@inline
def cell_of(table: Table, decision: Record) -> Record:
    return table.cells[decision.occupancy, decision.position]


@inline
def follow_score(table: Table, decision: Record, advantage: float) -> None:
    """A policy-gradient step on the decision's cell, scaled as RMSProp does."""
    cell, slope = cell_of(table, decision), (decision.admitted - decision.chance) * advantage
    cell.mean_square += (slope**2 - cell.mean_square) / min(cell.visits, _SCALE_MEMORY)
    if cell.forced or cell.mean_square == 0:
        return
    step = table.tuning.step / math.sqrt(cell.mean_square * (1 + cell.visits / _PATIENCE))
    cell.preference = min(max(cell.preference + step * slope, -_SURE), _SURE)
    cell.chance = 1 / (1 + math.exp(-cell.preference))
