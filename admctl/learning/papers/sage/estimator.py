"""SAGE, the score-aware gradient estimator, and its policy-gradient loop.

Where a policy π(a|s, θ) gives the state a product-form law p(s) ∝ Π ρ_i(θ)^x_i(s), the gradient of
the mean reward per decision is

    ⟨∂ log ρ, Cov[x(S), R]⟩ + E[R ∂ log π(A|S)].

Both terms are averages over single decisions, so there is no value function to learn, and the
law's normalising constant is never needed.
"""

import math
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from admctl.core.jit import Array


class Batch(NamedTuple):
    """Decisions made under one θ, a row for each."""

    features: Array  # x(S), a column for each load ρ_i
    rewards: Array  # R, which may depend on S, A and fresh chance, but not on θ
    scores: Array  # ∂ log π(A|S), a column for each parameter
    weights: Array | None = None  # how often each row occurred; by default, equally


class System(Protocol):
    """A running system with a product-form law."""

    def run(self, theta: Array, decisions: int) -> Batch:
        """Make so many more decisions under θ, carrying on from the current state."""

    def log_load_jacobian(self, theta: Array) -> Array:
        """∂ log ρ_i / ∂θ_j, in row i and column j."""


class Schedule(NamedTuple):
    batch_size: int = 100
    step: float = 0.1
    longest_gradient: float = math.inf  # a longer estimate is cut to this length
    halving_batches: float = math.inf  # the step is step / (1 + batches so far / this)


DEFAULT_SCHEDULE = Schedule()


def gradient(batch: Batch, log_load_jacobian: Array) -> Array:
    """Estimate how the mean reward per decision changes with each parameter."""
    features, rewards, scores, weights = batch
    shares = 1 / len(rewards) if weights is None else weights / weights.sum()
    weighted = shares * rewards
    covariances = (weighted - shares * weighted.sum()) @ features
    return covariances @ log_load_jacobian + weighted @ scores


def ascend(
    system: System, start: ArrayLike, schedule: Schedule = DEFAULT_SCHEDULE
) -> Iterator[Array]:
    """θ after each batch, for as long as the caller keeps asking."""
    theta = np.array(start, float)
    for batches in count():
        slope = gradient(system.run(theta, schedule.batch_size), system.log_load_jacobian(theta))
        excess = max(math.sqrt(slope @ slope) / schedule.longest_gradient, 1)
        theta = theta + schedule.step / (1 + batches / schedule.halving_batches) / excess * slope
        yield theta
