"""Keeps a pool's comparison with its `baseline_limit`s up to date, away from the decisions."""

import asyncio

from admctl.config import PoolConfig
from admctl.learning.baseline import Comparison, compare
from admctl.learning.history import History
from admctl.pool import Pool
from admctl.server import logs
from admctl.server.learner.child import describe
from admctl.server.learner.process import LearnerProcess

_LEAST_REST_SECONDS = 1.0
_REST_PER_SECOND = 30  # so that it takes little from the learner, whose process it shares
_LONGEST_REST_SECONDS = 30.0


class Comparer:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._latest: Comparison | None = None
        self._config: PoolConfig | None = None
        self._arrivals = 0

    @property
    def latest(self) -> Comparison | None:
        return self._latest if self._config is self._pool.config else None

    async def keep_up(self, learner: LearnerProcess | None) -> None:
        """With no learner's process to map the log, as on the events clock, a thread reads it."""
        pool, clock = self._pool, asyncio.get_running_loop().time
        while True:
            began, news = clock(), (pool.config, pool.engine.arrivals)
            if pool.config.baseline_limits and news != (self._config, self._arrivals):
                self._latest = await self._compare(learner)
                self._config, self._arrivals = news
            rest = _LEAST_REST_SECONDS + _REST_PER_SECOND * (clock() - began)
            await asyncio.sleep(min(rest, _LONGEST_REST_SECONDS))

    async def _compare(self, learner: LearnerProcess | None) -> Comparison | None:
        pool = self._pool
        try:
            if learner:
                return await learner.compare(pool)
            history = History(pool.engine.log, pool.moment())
            return await asyncio.to_thread(compare, pool.config, history)
        except Exception as error:  # a figure for the page is no reason to stop deciding
            sentence = f"The baseline limits could not be replayed. {describe(error)}."
            logs.warning("comparison_failed", sentence, pool=pool.config.name)
            return None
