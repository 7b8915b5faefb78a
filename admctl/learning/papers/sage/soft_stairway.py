"""SAGE for a pool: gradient ascent on a stairway whose steps are blurred.

Class d is admitted at occupancy m with probability σ((limit_d − ½ − m) / softness). Occupancy is
still a birth-death chain, whose law is a product of one load for each occupancy below the state:
ρ_m ∝ Σ_d arrival_rate_d · π(admit | m, d).

A sharp stairway has no slope to follow, so the softness starts wide and shrinks with each batch.
Until it has, the pool explores by rejecting flows that a sharp stairway would admit.
"""

import math

import numpy as np

from admctl.config import PoolConfig
from admctl.core.jit import Array
from admctl.core.policy import Policy
from admctl.learning.history import History
from admctl.learning.papers import sage
from admctl.learning.papers.episode import LONGEST_ARRIVALS, Episode, keep_waiting, read_episode
from admctl.learning.step import Episodes, Step
from admctl.solver.models.one_slot import Model

_SHARPEST = 0.1
_MOST_SHARPENING = 100
_SHARPENING_BATCHES = 200
_STEP = 0.5  # a limit moves by this share of the softness, when the gradient is of its usual size
_LEAST_STEP = 0.15  # in slots, so that a sharp stairway still follows the load
_LONGEST_STEP = 3  # in usual steps
_FORGETTING = 0.05
_SHORTEST_BATCH = 100
_RELAXATIONS_PER_BATCH = 20
_BATCH_GROWTH = 0.01
_MOST_BATCH_GROWTH = 20
_SETTLING = 0.1  # the share of a batch to skip, while occupancy adjusts to the last step
# If occupancy takes over this share of a batch to forget its past, the pool is filling or draining.
_DRIFTING = 0.5
_MOST_OCCUPANCIES = 2048
_TINY = 1e-100
# A limit may lie this far past its bound. That sharpens the last step, and rounds to the bound.
_OVERHANG = 0.49


def learn(pool: PoolConfig, history: History, previous: Step) -> Step:
    limits, log_end = np.array(previous.policy.limits, float), history.moment.log_end
    if not isinstance(memory := previous.memory, Episodes):
        memory = Episodes(log_end, mean_squares=(0.0,) * len(limits))
        reason = "Blurring the limits, to measure which way each should move."
        return Step(
            Policy(previous.policy.limits, _softness(pool, 0)),
            reason,
            _batch(pool, 0, 0),
            memory=memory,
        )
    episode = read_episode(pool, history, previous, memory.log_end)
    if episode is None:
        return keep_waiting(previous)

    batches = memory.batches + 1
    slope = _steady_gradient(episode, limits, previous.policy.softness) * previous.policy.softness
    mean_squares = np.array(memory.mean_squares)
    mean_squares += (slope**2 - mean_squares) * max(_FORGETTING, 1 / batches)
    usual = np.sqrt(mean_squares) + _TINY
    usual_step = max(_STEP * previous.policy.softness, _LEAST_STEP)
    steps = usual_step * np.clip(slope / usual, -_LONGEST_STEP, _LONGEST_STEP)
    moved = _allowed(pool, limits + steps, usual)
    softness = _softness(pool, batches)
    return Step(
        Policy(tuple(moved.tolist()), softness),
        _reason(pool, moved - limits, len(episode.classes), softness),
        _batch(pool, batches, episode.relaxation),
        tuple(episode.model.arrival_rates.tolist()),
        tuple(episode.mean_holds.tolist()),
        memory=Episodes(log_end, batches=batches, mean_squares=tuple(mean_squares.tolist())),
    )


def admit_probabilities(
    pool: PoolConfig, limits: Array, softness: float, occupancies: Array
) -> Array:
    """The engine's rule, with a row for each occupancy and a column for each class."""
    lowest, highest = np.array(pool.bounds)
    m = occupancies[:, None]
    blurred = np.exp(-np.logaddexp(0, (m + 0.5 - limits) / softness))
    return np.where(m < lowest, 1.0, np.where(m < highest, blurred, 0.0))


def chances_under(pool: PoolConfig, policy: Policy) -> Array:
    """Of admission under a soft stairway: by class, and by occupancy below capacity."""
    limits, occupancies = np.array(policy.limits), np.arange(pool.capacity)
    return admit_probabilities(pool, limits, policy.softness, occupancies).T


def gradient(episode: Episode, limits: Array, softness: float) -> Array:
    """SAGE's estimate of how the reward per arrival changes with each limit.

    Only the occupancies are sampled. Each is followed by every outcome (admit a class, or reject),
    weighted by its chance, so the luck of the draw adds no noise.
    """
    model, count = episode.model, len(limits)
    occupancies, visits = _visits(episode.occupancies)
    admit = admit_probabilities(model.pool, limits, softness, occupancies)
    admissions = admit * model.arrival_rates / model.arrival_rates.sum()
    chances = np.column_stack([admissions, 1 - admissions.sum(axis=1)])
    # A rejection earns nothing, so its score drops out: it is the last outcome, all zeros.
    outcomes = np.eye(count + 1, count)
    batch = sage.Batch(
        features=_features(model, limits, softness, occupancies).repeat(count + 1, axis=0),
        rewards=(episode.worth(np.arange(count), occupancies[:, None]) @ outcomes.T).ravel(),
        scores=(outcomes * (1 - admit[:, None]) / softness).reshape(-1, count),
        weights=(visits[:, None] * chances).ravel(),
    )
    return sage.gradient(batch, np.eye(count))


def _steady_gradient(episode: Episode, limits: Array, softness: float) -> Array:
    """The gradient from the part of a batch that can stand for the stationary law, if any can."""
    seen = episode.occupancies[round(_SETTLING * len(episode.occupancies)) :]
    if episode._replace(occupancies=seen).relaxation > _DRIFTING * len(seen):
        return np.zeros(len(limits))
    half = (len(seen) + 1) // 2
    whole, first, second = (
        gradient(episode._replace(occupancies=part), limits, softness)
        for part in (seen, seen[:half], seen[-half:])
    )
    # A covariance over correlated samples is too small, and twice as much so in half a batch.
    return 2 * whole - (first + second) / 2


def _visits(occupancies: Array) -> tuple[Array, Array]:
    """The distinct occupancies and their counts, thinned out if there would be too many."""
    many = np.ptp(occupancies) > _MOST_OCCUPANCIES
    stride = len(occupancies) // _MOST_OCCUPANCIES + 1 if many else 1
    return np.unique(occupancies[::stride], return_counts=True)


def _features(model: Model, limits: Array, softness: float, occupancies: Array) -> Array:
    """The features 1{S > m}, already multiplied through ∂ log ρ_m to leave a column a class."""
    span = np.arange(occupancies[0], occupancies[-1] + 1)
    admit = admit_probabilities(model.pool, limits, softness, span)
    loads = admit @ model.arrival_rates + _TINY
    log_load_slopes = model.arrival_rates * admit * (1 - admit) / softness / loads[:, None]
    return (np.cumsum(log_load_slopes, axis=0) - log_load_slopes)[occupancies - occupancies[0]]


def _softness(pool: PoolConfig, batches: int) -> float:
    """A quarter of a small pool; in a large one, about as far as occupancy wanders."""
    widest = max(min(pool.capacity / 4, 2 * math.sqrt(pool.capacity)), 1)
    sharpest = max(widest / _MOST_SHARPENING, _SHARPEST)
    return widest * (sharpest / widest) ** min(batches / _SHARPENING_BATCHES, 1)


def _batch(pool: PoolConfig, batches: int, relaxation: float) -> int:
    """A batch that is short beside the relaxation would understate the covariance."""
    first = max(_SHORTEST_BATCH, pool.capacity)
    growth = min(1 + _BATCH_GROWTH * batches, _MOST_BATCH_GROWTH)
    return min(round(max(first * growth, _RELAXATIONS_PER_BATCH * relaxation)), LONGEST_ARRIVALS)


def _allowed(pool: PoolConfig, limits: Array, weights: Array) -> Array:
    lowest, highest = np.array(pool.bounds)
    ordered = _descending(limits, weights) if pool.keep_order else limits
    return np.clip(ordered, lowest - _OVERHANG, highest + _OVERHANG)


def _descending(values: Array, weights: Array) -> Array:
    """The nearest values in descending order: neighbours that cross meet at their weighted mean."""
    stairs: list[tuple[float, float, int]] = []
    for value, weight in zip(values, weights, strict=True):
        size = 1
        while stairs and stairs[-1][0] < value:
            earlier, earlier_weight, earlier_size = stairs.pop()
            weight, size = weight + earlier_weight, size + earlier_size
            value += (earlier - value) * (earlier_weight / weight)
        stairs.append((value, weight, size))
    return np.array([value for value, _, size in stairs for _ in range(size)])


def _reason(pool: PoolConfig, moves: Array, decisions: int, softness: float) -> str:
    most = int(np.abs(moves).argmax())
    found = "no limit moved"
    if moves[most]:
        direction = "higher" if moves[most] > 0 else "lower"
        found = f"the reward pointed most to a {direction} limit for {pool.class_names[most]}"
    return (
        f"Over the last {decisions:,} decisions, {found}. "
        f"Flows within about {2 * softness:.2g} slots of their limit are admitted by chance."
    )
