"""The learners by name.

A learner is a module with one pure function, `learn(pool, history, previous step) -> next step`.
All it remembers travels in the step, so it can be killed, restarted or stored at any time.
"""

from collections.abc import Callable
from importlib import import_module

from admctl.config import PoolConfig
from admctl.learning.history import History
from admctl.learning.step import Step

Learner = Callable[[PoolConfig, History, Step], Step]

_MODULES = {
    "iga": "iga.learner",
    "iga-model": "iga.model",
    "iga-window": "iga.window",
    "sage": "sage.soft_stairway",
}


def learner_named(name: str) -> Learner:
    learn: Learner = import_module(f"admctl.learning.{_MODULES[name]}").learn
    return learn
