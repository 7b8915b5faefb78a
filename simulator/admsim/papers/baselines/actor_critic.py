"""One-step actor-critic for the average reward, with a table of state values.

    δ = R − R̄ + v(S′) − v(S)

`step` is the actor's first step, on the log-odds. A value's n-th update has size n^−critic_decay.
"""

from admctl.core.jit import Record, inline
from admsim.papers.baselines.table import Table, cell_of, follow_score, oldest

_MEAN_REWARD_STEP = 0.05  # relative to the critic's own


@inline
def update(table: Table, now: Record) -> None:
    tally, decision = table.tally[0], oldest(table)
    cell = cell_of(table, decision)
    error = decision.reward - tally.mean_reward + now.value - cell.value
    cell.visits += 1
    change = error * cell.visits**-table.tuning.critic_decay
    cell.value += change
    tally.mean_reward += _MEAN_REWARD_STEP * change
    follow_score(table, decision, error)
