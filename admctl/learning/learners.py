"""The learners by name.

A learner is a module with one pure function, `learn(pool, history, previous step) -> next step`.
All it remembers travels in the step, so it can be killed, restarted or stored at any time.
"""

from collections.abc import Callable
from functools import partial
from importlib import import_module

from msgspec.structs import replace

from admctl.config import PoolConfig
from admctl.core.policy import Policy
from admctl.learning.history import History
from admctl.learning.iga import learner as iga
from admctl.learning.step import Step

Learner = Callable[[PoolConfig, History, Step], Step]

_ARRIVALS_BETWEEN_LOOKS = 256
_MODULES = {
    "iga": "iga.learner",
    "iga-model": "iga.learner",
    "iga-window": "papers.window",
    "sage": "papers.sage.soft_stairway",
}


def first_step(pool: PoolConfig) -> Step:
    """What is in force before any learning."""
    step = Step(Policy(pool.starting_limits), "The starting limits, from the configuration.")
    return iga.start(pool, step)


def learner_named(name: str) -> Learner:
    learn: Learner = import_module(f"admctl.learning.{_MODULES[name]}").learn
    return partial(_unless_sized, learn)


def _unless_sized(learn: Learner, pool: PoolConfig, history: History, previous: Step) -> Step:
    """Any request may state a size, so no check of the configuration can keep sizes out."""
    moment = history.moment
    objection = pool.objection_to_sizes("some requests have")
    if not objection or sum(moment.slots) <= sum(moment.live):
        return learn(pool, history, previous)
    return replace(
        previous,
        policy=Policy(previous.policy.clamped(pool)),
        reason="Keeping these limits while flows have sizes.",
        wait_arrivals=_ARRIVALS_BETWEEN_LOOKS,
        memory=None,
        notes=(f"{objection} The sizes are counted, but nothing is learnt.",),
    )
