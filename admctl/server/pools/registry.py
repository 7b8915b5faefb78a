"""All of a daemon's pools, and the tasks that tend them."""

import asyncio
import secrets
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from admctl.config import MAX_NAME_LENGTH, ClassConfig, PoolConfig, TenantConfig
from admctl.config.names import hint
from admctl.core.errors import LimitExceeded, Unavailable, UnknownPool
from admctl.engine import batch, holders, records
from admctl.events import NO_ADDRESS, Op, pack_event
from admctl.pool.pool import Pool
from admctl.server.gateway_problems import GatewayProblems
from admctl.server.learner.process import LearnerProcess
from admctl.server.pacing import pause
from admctl.server.pools import backends
from admctl.server.pools.live_pool import LivePool, new_pool
from admctl.store.folder import StateFolder
from admctl.store.recovery import Recovery
from admctl.v1 import admission_pb2 as pb


class Pools:
    def __init__(self, clock: str, folder: StateFolder | None, tasks: asyncio.TaskGroup) -> None:
        self.clock = clock
        self.configs: Sequence[PoolConfig] = ()
        self.instance = 0  # changes whenever the pools are opened
        self.learner = LearnerProcess()
        self.reloads = Counter({"applied": 0, "refused": 0})
        self.problems: dict[str, str] = {}  # sentences for the operator, by topic
        self.gateway_problems = GatewayProblems()
        self.describe_daemon: Callable[[], pb.DaemonStatus] = pb.DaemonStatus
        self.why_none = "This daemon is starting."  # while no pool is open
        self.require_lead: Callable[[], None] | None = None  # raises unless it may decide now
        self._changing = asyncio.Lock()
        self._folder = folder
        self._task_group = tasks
        self._by_name: dict[str, LivePool] = {}
        self._first_name = ""
        self._tasks: dict[LivePool, list[asyncio.Task[None]]] = {}

    def __iter__(self) -> Iterator[LivePool]:
        return iter(list(self._by_name.values()))

    @property
    def are_open(self) -> bool:
        return bool(self._by_name)

    def named(self, name: str) -> LivePool:
        """The named pool; with no name, the first."""
        if self.require_lead:
            self.require_lead()
        live = self._by_name.get(name or self._first_name)
        if not live:
            if not self._by_name:
                raise Unavailable(self.why_none)
            shown = name[:MAX_NAME_LENGTH]
            raise UnknownPool(f"There is no pool {shown!r}; {hint(name, self._by_name)}.")
        return live

    async def configure(self, configs: Sequence[PoolConfig]) -> None:
        """Take new settings. If a pool cannot be opened, nothing changes."""
        async with self._changing:
            if self.are_open:
                await self._match(configs, {})
            self.configs = configs

    async def open(self, begun: Mapping[str, Recovery] | None = None) -> None:
        """Put the pools in service. A standby has `begun` to recover them."""
        async with self._changing:
            self.instance = secrets.randbits(53)  # a JSON number is exact only to 53 bits
            await self._match(self.configs, begun or {})

    async def close(self) -> None:
        async with self._changing:
            self._by_name, self.why_none = {}, "This daemon has stopped deciding."
            # Not just those in service: a reload cut short may have left removed ones open.
            await asyncio.gather(*map(self._close, list(self._tasks)))
            self.learner.stop()

    async def _match(self, configs: Sequence[PoolConfig], begun: Mapping[str, Recovery]) -> None:
        old = self._by_name
        opened = await self._open([config for config in configs if config.name not in old], begun)
        available = old | opened
        self.configs = configs
        self._by_name = {config.name: available[config.name] for config in configs}
        self._first_name = configs[0].name
        for live in old.values():
            live.announce_policy()  # to watchers of "the first pool", which may now be another
        for live in opened.values():
            self._start_tasks(live)
        for name in old.keys() - self._by_name.keys():
            await self._close(old[name])
        await self._reconfigure(configs)

    async def _open(
        self, configs: Sequence[PoolConfig], begun: Mapping[str, Recovery]
    ) -> dict[str, LivePool]:
        opened: dict[str, LivePool] = {}
        try:
            for config in configs:
                opened[config.name] = await asyncio.to_thread(self._recover, config, begun)
        except Exception:
            await asyncio.gather(*(live.close() for live in opened.values()))
            raise
        return opened

    def _recover(self, config: PoolConfig, begun: Mapping[str, Recovery]) -> LivePool:
        on_wall_clock, recovery = self.clock == "wall", begun.get(config.name)
        pool = recovery.pool if recovery else new_pool(config, on_wall_clock)
        if self._folder and not recovery:
            recovery = Recovery(self._folder, pool)
        return LivePool(pool, on_wall_clock, recovery)

    async def _reconfigure(self, configs: Sequence[PoolConfig]) -> None:
        refusals = []
        for live, config in zip(self, configs, strict=True):
            if config != live.pool.settings:
                try:
                    live.reconfigure(config)
                except LimitExceeded as error:
                    refusals.append(f"Pool {config.name!r} keeps its old settings. {error}")
                await pause()
        if refusals:
            raise LimitExceeded(f"{' '.join(refusals)} All other changes were made.")

    def _start_tasks(self, live: LivePool) -> None:
        work = [live.keep_up(), live.watch_gateways(), backends.follow(live)]
        work += [live.comparer.keep_up(self.learner if live.on_wall_clock else None)]
        if live.on_wall_clock:
            work += [live.keep_learning(self.learner), live.recent.recall()]
        self._tasks[live] = [self._task_group.create_task(each) for each in work]

    async def _close(self, live: LivePool) -> None:
        for task in self._tasks.pop(live):
            task.cancel()
        live.gatherer.notices.close()
        await live.close()


def load_kernels() -> None:
    """Use each of the engine's kernels once, so that no caller waits for the compiler."""
    config = PoolConfig("scratch", 1, (ClassConfig("any"),))
    pool = Pool(config)
    pool.decide(pack_event(NO_ADDRESS, NO_ADDRESS, 0, 0, 0, 0, Op.ADMIT, 0, 0, 1), 0)
    pool.reconfigure(replace(config, tenants=(TenantConfig("any", 1),)))
    for _ in range(8):  # until the index splits
        pool.engine.memory.grow()
    pool.engine.expire(0, 1)
    batch.requeue(pool.engine.state, np.zeros(0, np.int64), True)
    pool.engine.drop(np.zeros(1, np.int64))
    list(pool.engine.drop_unheard("", 0))
    list(pool.engine.drop_lapsed(np.zeros(1, records.SWEEP)))
    pool.engine.foresee()
    holders.copy_rows(pool.engine.state, np.zeros(0, np.int64), holders.BY_SOURCE)
