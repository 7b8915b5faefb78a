"""IGA on signs read from sliding windows over the log.

What follows a decision depends only on the occupancy that it leaves. So the cost of a slot at m is
the mean reward of the next T decisions after leaving m, less that after leaving m + 1.

The windows sum the reward forgone rather than the reward earned. The two differ by the reward on
offer, which no decision changes: leaving it out removes its noise, and a pool that rejects nothing
finds that slots cost exactly nothing.
"""

import math
from typing import NamedTuple

import numpy as np

from admctl.config import PoolConfig
from admctl.core.jit import Array
from admctl.core.policy import Policy
from admctl.learning.history import History
from admctl.learning.papers.episode import LONGEST_ARRIVALS, Episode, keep_waiting, read_episode
from admctl.learning.reasons import describe_move
from admctl.learning.step import Episodes, Step
from admctl.solver.models.q_differences import QDifferences, follow_signs

_SHORTEST_EPISODE = 200
_EPISODE_GROWTH = 1.25
_RELAXATIONS_PER_WINDOW = 3
_FEWEST_WINDOWS = 8  # end to end, in an episode
_FEWEST_SAMPLES = 10
_MOST_BANDS = 32
_STANDARD_ERRORS = 1.0


class Slopes(NamedTuple):
    """The cost of a slot between neighbouring occupancies that were seen often enough."""

    occupancies: Array  # one more than there are costs
    costs: Array
    errors: Array


def learn(pool: PoolConfig, history: History, previous: Step) -> Step:
    limits = previous.policy.clamped(pool)
    if not isinstance(memory := previous.memory, Episodes):
        first = min(max(_SHORTEST_EPISODE, 4 * pool.capacity), LONGEST_ARRIVALS)
        reason = f"Keeping these limits for a first episode of {first:,} arrivals."
        memory = Episodes(history.moment.log_end, (0,) * len(limits))
        return Step(Policy(limits), reason, wait_arrivals=first, memory=memory)
    episode = read_episode(pool, history, previous, memory.log_end)
    if episode is None:
        return keep_waiting(previous)

    least, most = _cost_range(episode, max(limits))
    raised = np.maximum(follow_signs(pool, limits, _signs(episode, most)), limits).tolist()
    moved = tuple(np.minimum(follow_signs(pool, raised, _signs(episode, least)), raised).tolist())
    # Moves that keep their direction are signal. Otherwise the next episode must see finer gains.
    moves = np.subtract(moved, limits)
    climbing = (np.sign(moves) @ np.sign(memory.moves)) > 0
    wait = math.ceil(previous.wait_arrivals * (1 if climbing else _EPISODE_GROWTH))
    return Step(
        Policy(moved),
        _reason(pool, limits, moved, len(episode.classes)),
        wait_arrivals=min(wait, LONGEST_ARRIVALS),
        arrival_rates=tuple(episode.model.arrival_rates.tolist()),
        mean_holds=tuple(episode.mean_holds.tolist()),
        memory=Episodes(history.moment.log_end, tuple(moves.tolist())),
    )


def following_sums(values: Array, window: int) -> Array:
    """For each value that has `window` more after it, their sum."""
    totals = np.cumsum(values)
    return totals[window:] - totals[: max(len(totals) - window, 0)]


def slopes(occupancies_after: Array, forgone: Array, window: int) -> Slopes:
    """Compare the windows that follow each occupancy. A wide range is grouped into bands."""
    sums = following_sums(forgone, window)
    after = occupancies_after[: len(sums)]
    width = np.ptp(occupancies_after) // _MOST_BANDS + 1
    bands = (after - occupancies_after.min()) // width
    counts = np.bincount(bands)
    enough = counts >= _FEWEST_SAMPLES
    centres, means, squares = (
        np.bincount(bands, each)[enough] / counts[enough] for each in (after, sums, sums**2)
    )
    variances = np.maximum(squares - means**2, 0) / counts[enough]
    gaps = np.diff(centres)
    return Slopes(centres, np.diff(means) / gaps, np.sqrt(variances[1:] + variances[:-1]) / gaps)


def _cost_range(episode: Episode, top_limit: int) -> tuple[Array, Array]:
    """The least and the most that a slot plausibly costs, at each occupancy below capacity."""
    model = episode.model
    earned = episode.worth(episode.classes, episode.occupancies) * episode.admitted
    forgone = np.maximum(episode.worth(episode.classes, 0), 0) - earned
    seen = slopes(episode.occupancies + episode.admitted, forgone, _window(episode))

    # A slot costs more the fuller the pool, so each slope also bounds the states beyond it.
    least, most = np.zeros(model.pool.capacity), np.full(model.pool.capacity, np.inf)
    margins = _STANDARD_ERRORS * seen.errors
    least[np.ceil(seen.occupancies[1:]).astype(int) - 1] = np.maximum(seen.costs - margins, 0)
    most[seen.occupancies[:-1].astype(int)] = np.maximum(seen.costs + margins, 0)
    least = np.maximum.accumulate(least)

    # No window starts above every limit, and none is needed from the last slot on: a flow that
    # takes it keeps all others out until one more has left, and costs the reward of that wait.
    last = max(top_limit - 1, 0)
    reward_rate = max(earned.sum() / episode.seconds, 0)
    least[last:] = most[last:] = reward_rate / model.deaths[last + 1 :]
    most[last::-1] = np.minimum.accumulate(most[last::-1])
    return np.minimum(least, most), np.maximum(least, most)


def _window(episode: Episode) -> int:
    longest = len(episode.admitted) // _FEWEST_WINDOWS
    return max(min(round(_RELAXATIONS_PER_WINDOW * episode.relaxation), longest), 1)


def _signs(episode: Episode, slot_costs: Array) -> QDifferences:
    model = episode.model
    return QDifferences(
        model.arrival_rates, model.rewards, episode.rewards_per_second, model.stays, slot_costs
    )


def _reason(pool: PoolConfig, old: tuple[int, ...], new: tuple[int, ...], decisions: int) -> str:
    found = "no change showed a gain" if new == old else "that showed a gain"
    return (
        f"{describe_move(pool, old, new)}: in the reward that followed each of the last "
        f"{decisions:,} decisions, {found} beyond the noise."
    )
