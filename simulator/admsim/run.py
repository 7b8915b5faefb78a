"""Flows through a real pool, in this process."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain

from msgspec.structs import replace

from admctl.config import SIMULATOR_LEARNERS, PoolConfig
from admctl.core.errors import BadRequest
from admctl.core.policy import Policy
from admctl.engine.records import NEVER
from admctl.learning.learners import Learner
from admctl.pool.pool import Pool
from admctl.solver.sizing import unbounded, without_waits
from admsim.gateway import gateway
from admsim.gateway.agents import Agent, agent_named
from admsim.gateway.loop import Loop, new_loop, play_stairway
from admsim.gateway.policy import Adoption, same
from admsim.gateway.result import Result, result_of
from admsim.traffic.flows import Flows, joined
from admsim.traffic.table import Traffic

_ENDLESS_LEASE_SECONDS = 1e12
_CHUNK = 1 << 18
_LOOKS_PER_DOUBLING = 32


def simulate(
    pool: PoolConfig,
    flows: Flows | Iterable[Flows],
    seed: int = 0,
    *,
    traffic: Sequence[Traffic] = (),
    learner: Learner | Agent | None = None,
    advance: Callable[[int], object] = lambda arrivals: None,
) -> Result:
    """Run from a cold start. `learner` stands in for the one that the pool names.

    `traffic`, in class order, matters only for retries and lost releases. Flows may come in chunks,
    to save memory; the result then lacks each flow's fate.
    """
    is_up_to_the_caller = learner is not None and not pool.is_queue
    objection = "" if is_up_to_the_caller else pool.objection_to_sizes("these flows have")
    if learner is None and pool.learner in SIMULATOR_LEARNERS:
        learner, flows = _named_agent(without_waits(pool), flows, seed)
    pool = _as_simulated(pool, traffic)
    player = (
        _AgentPlayer(pool, learner)
        if isinstance(learner, Agent)
        else _StairwayPlayer(pool, learner)
    )
    chunks, fates = (flows.chunks(_CHUNK), len(flows)) if isinstance(flows, Flows) else (flows, 0)
    loop = new_loop(player.pool.engine, gateway.new_gateway(pool, traffic, seed, fates))
    history = [Adoption(0, 0, player.policy())]
    for chunk in chain(chunks, [None]):
        if chunk and objection and chunk.has_sizes:
            raise BadRequest(objection)
        loop = loop._replace(gateway=gateway.with_chunk(loop.gateway, chunk))
        loop = _play_chunk(loop, player, history)
        advance(len(loop.gateway.start_us))
    _note_policy(loop, player, history)
    # An engine refers to itself, and a search would pile up gigabytes before the next collection.
    vars(player.pool.engine).clear()
    return result_of(pool, loop.gateway, history)


def with_limits(pool: PoolConfig, limits: Sequence[int]) -> PoolConfig:
    """The pool with a fixed stairway."""
    classes = [replace(each, limit=limit) for each, limit in zip(pool.classes, limits, strict=True)]
    return replace(pool, learner="fixed", classes=tuple(classes))


class _StairwayPlayer:
    """As in the daemon: the engine decides, and pauses where a learning step is due."""

    def __init__(self, config: PoolConfig, learner: Learner | None) -> None:
        # Seeded as in the daemon, so that both decide alike. A "fixed" pool would never step.
        self.pool = Pool(replace(config, learner="iga") if learner else config, learner=learner)
        self.play = play_stairway

    @property
    def due_at_arrivals(self) -> int:
        return self.pool.due_at_arrivals

    def step(self) -> None:
        self.pool.learn()

    def policy(self) -> Policy:
        policy = self.pool.policy
        return policy if policy.is_soft else Policy(policy.clamped(self.pool.config))


class _AgentPlayer:
    """An agent learns inside its kernel, and pauses only to have its policy noted."""

    def __init__(self, config: PoolConfig, agent: Agent) -> None:
        config = without_waits(config) if agent.bounded else unbounded(config)
        self.pool = Pool(with_limits(config, config.bounds.highest))
        self.play, self.policy = agent.play, agent.policy
        # A policy may be as large as the pool, so a larger pool's is copied less often.
        self._least_wait = 1 + config.capacity // 8
        self.due_at_arrivals = self._least_wait if agent.learns else NEVER

    def step(self) -> None:
        self.due_at_arrivals += max(self.due_at_arrivals // _LOOKS_PER_DOUBLING, self._least_wait)


_Player = _StairwayPlayer | _AgentPlayer


def _play_chunk(loop: Loop, player: _Player, history: list[Adoption]) -> Loop:
    engine = player.pool.engine
    is_last = loop.gateway.cursor[0]["no_more_chunks"]
    while (
        not gateway.is_done(loop.gateway)
        or loop.turn[0]["unanswered"]
        or (is_last and (engine.waiting_flows or engine.has_endings))
    ):
        if not engine.memory.has_free_row:
            engine.memory.grow()
        loop = loop._replace(state=engine.state, gateway=gateway.with_room(loop.gateway))
        loop.turn["pause_at_arrivals"] = due_at_arrivals = player.due_at_arrivals
        player.play(loop)
        if engine.has_turned:
            player.pool.follow_load()
        elif engine.arrivals >= due_at_arrivals:
            player.step()
        else:
            continue
        _note_policy(loop, player, history)
    return loop


def _note_policy(loop: Loop, player: _Player, history: list[Adoption]) -> None:
    policy, cursor = player.policy(), loop.gateway.cursor[0]
    if not same(policy, history[-1].policy):
        history.append(Adoption(int(cursor["now_us"]), int(cursor["arrivals"]), policy))


def _as_simulated(pool: PoolConfig, traffic: Sequence[Traffic]) -> PoolConfig:
    """Shadow mode decides just as enforcement does, and leases matter only if releases are lost."""
    leased = any(each.lost_releases for each in traffic)
    lease_seconds = pool.lease_seconds if leased else _ENDLESS_LEASE_SECONDS
    return replace(pool, shadow=False, lease_seconds=lease_seconds)


def _named_agent(
    pool: PoolConfig, flows: Flows | Iterable[Flows], seed: int
) -> tuple[Agent, Flows | Iterable[Flows]]:
    """The agent, and the flows to run: they are held whole only if it asked to see them."""

    def whole() -> Flows:
        nonlocal flows
        flows = flows if isinstance(flows, Flows) else joined(flows)
        return flows

    agent = agent_named(pool.learner, pool, seed, whole)
    return agent, flows
