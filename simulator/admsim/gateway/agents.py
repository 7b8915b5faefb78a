"""Learners and rules that only the simulator has, by name.

Each module has `agent(name, pool, seed, flows) -> Agent`. Calling `flows()` gives the whole run's
flows in advance, which only a rule tuned in hindsight may do.
"""

from collections.abc import Callable
from importlib import import_module
from typing import NamedTuple

from admctl.config import PoolConfig
from admctl.core.policy import Policy
from admsim.gateway.loop import Loop
from admsim.traffic.flows import Flows

_MODULES: dict[str, str] = {
    **dict.fromkeys(("share-all", "mam", "rdm", "mar"), "admsim.hindsight"),
    **dict.fromkeys(("q-learning", "reinforce", "actor-critic"), "admsim.papers.baselines.tabular"),
}


class Agent(NamedTuple):
    """Vetoes flows in front of an engine whose limits are as high as allowed."""

    play: Callable[[Loop], object]  # calls a kernel built from the steps of `admsim.gateway.loop`
    policy: Callable[[], Policy]  # the one now in force, as a copy
    learns: bool = True  # if so, a run looks at its policy every so often
    bounded: bool = True  # False: `reserve` and `max_limit` do not hold it back


def agent_named(name: str, pool: PoolConfig, seed: int, flows: Callable[[], Flows]) -> Agent:
    agent: Agent = import_module(_MODULES[name]).agent(name, pool, seed, flows)
    return agent
