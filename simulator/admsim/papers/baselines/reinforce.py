"""REINFORCE with a baseline, for a task that never ends.

A decision's return is the reward of `horizon` × (capacity + 10) decisions, from itself on. The
baseline is its state's recent mean return. `step` is the first step of the log-odds.
"""

from admctl.config import PoolConfig
from admctl.core.jit import inline
from admsim.papers.baselines.table import Table, Tuning, cell_of, follow_score, oldest

_BASELINE_MEMORY = 100


def horizon(pool: PoolConfig, tuning: Tuning) -> int:
    """Twice as long in a queue, which is slower to forget a decision."""
    return round(tuning.horizon * (pool.capacity + 10) * (2 if pool.servers else 1))


@inline
def update(table: Table) -> None:
    tally, decision = table.tally[0], oldest(table)
    cell = cell_of(table, decision)
    if cell.visits == 0:
        cell.value = tally.trail_reward
    advantage = tally.trail_reward - cell.value
    cell.visits += 1
    cell.value += advantage / min(cell.visits, _BASELINE_MEMORY)
    follow_score(table, decision, advantage)
