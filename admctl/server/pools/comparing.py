"""Keeps a pool's comparison with its `baseline_limit`s up to date, away from the decisions.

Only flows decided under the current settings are compared. Earlier ones were decided by other
limits, and the age of those from before a restart is unknown.
"""

import asyncio
from time import monotonic

from msgspec.structs import replace

from admctl.config import PoolConfig
from admctl.learning.baseline import Comparison, compare
from admctl.learning.history import History
from admctl.pool.pool import Pool
from admctl.server import logs
from admctl.server.learner.child import describe
from admctl.server.learner.process import LearnerProcess
from admctl.server.pools.recent import Recent

_LEAST_REST_SECONDS = 1.0
_REST_PER_SECOND = 30  # of work, so that it takes little from the learner's process
_LONGEST_REST_SECONDS = 30.0
_STALE_SECONDS = 900  # with no flow for so long, it is no reason for a warning


class Comparer:
    def __init__(self, pool: Pool, recent: Recent) -> None:
        self._pool, self._recent = pool, recent
        self._first_entry = pool.engine.log.end
        self._latest: Comparison | None = None
        self._made_for: tuple[PoolConfig, int] | None = None
        self._last_flow_at = 0.0
        self._arrivals = 0

    @property
    def latest(self) -> Comparison | None:
        if self._latest is None or self._made_for != self._question:
            return None
        if self.age_seconds > _STALE_SECONDS:
            return replace(self._latest, behind_baseline=False, behind_no_control=False)
        return self._latest

    @property
    def age_seconds(self) -> float:
        """The age of the last flow that was compared."""
        return monotonic() - self._last_flow_at

    def start_afresh(self) -> None:
        self._first_entry = self._pool.engine.log.end

    def follow_reload(self, old: PoolConfig) -> None:
        """A new `baseline_limit` changes no decision, so it is tried on the flows already seen."""
        if _without_baselines(old) != _without_baselines(self._pool.config):
            self.start_afresh()

    async def keep_up(self, learner: LearnerProcess | None) -> None:
        """With no learner's process to map the log, as on the events clock, a thread reads it."""
        while True:
            began, question, arrivals = monotonic(), self._question, self._pool.engine.arrivals
            is_news = (question, arrivals) != (self._made_for, self._arrivals)
            if self._pool.config.baseline_limits and is_news:
                self._recent.sample()
                asked_at = began - (self._recent.idle_seconds or 0)
                self._latest = await self._compare(learner)
                self._last_flow_at = asked_at
                self._made_for, self._arrivals = question, arrivals
            rest = _LEAST_REST_SECONDS + _REST_PER_SECOND * (monotonic() - began)
            await asyncio.sleep(min(rest, _LONGEST_REST_SECONDS))

    @property
    def _question(self) -> tuple[PoolConfig, int]:
        return self._pool.config, self._first_entry

    async def _compare(self, learner: LearnerProcess | None) -> Comparison | None:
        pool, first_entry = self._pool, self._first_entry
        if first_entry == pool.engine.log.end:
            return None
        try:
            if learner:
                return await learner.compare(pool, first_entry)
            history = History(pool.engine.log, pool.moment())
            return await asyncio.to_thread(compare, pool.config, history, first_entry)
        except Exception as error:  # a figure for the page is no reason to stop deciding
            sentence = f"The baseline limits could not be replayed. {describe(error)}."
            logs.warning("comparison_failed", sentence, pool=pool.config.name)
            return None


def _without_baselines(config: PoolConfig) -> PoolConfig:
    classes = tuple(replace(each, baseline_limit=None) for each in config.classes)
    return replace(config, classes=classes)
