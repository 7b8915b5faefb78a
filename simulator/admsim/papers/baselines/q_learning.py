"""Tabular average-reward Q-learning, with the mean reward learnt from the same errors.

    δ = R − R̄ + max Q(S′, ·) − Q(S, A)

The n-th update of a value has size n^−step. On its n-th visit a cell explores with probability
exploration / √n.
"""

import math

from admctl.core.jit import Record, inline
from admsim.papers.baselines.table import Table, cell_of, oldest

_MEAN_REWARD_STEP = 0.05  # relative to the values' own
_MOST_EXPLORING = 0.98  # under 1, so that the likelier action is the greedy one


@inline
def update(table: Table, now: Record) -> None:
    tally, decision = table.tally[0], oldest(table)
    cell, action = cell_of(table, decision), decision.admitted
    error = decision.reward - tally.mean_reward + _best_value(now) - cell.action_values[action]
    cell.visits += 1
    cell.action_visits[action] += 1
    change = error * cell.action_visits[action] ** -table.tuning.step
    cell.action_values[action] += change
    tally.mean_reward += _MEAN_REWARD_STEP * change
    if not cell.forced:
        stray = min(table.tuning.exploration / math.sqrt(cell.visits), _MOST_EXPLORING) / 2
        cell.chance = 1 - stray if cell.action_values[1] >= cell.action_values[0] else stray


@inline
def _best_value(cell: Record) -> float:
    if cell.forced:
        return cell.action_values[int(cell.chance)]
    return max(cell.action_values[0], cell.action_values[1])
