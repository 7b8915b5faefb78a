"""A pool in service: its clock, its journal, and the work that goes on between calls."""

import asyncio
from collections.abc import Callable, Iterator, Mapping
from time import monotonic_ns

from msgspec.structs import replace

from admctl.config import PoolConfig
from admctl.core.jit import Array
from admctl.core.wording import CAPACITY_SOURCES
from admctl.engine.batch import BY_EVENTS
from admctl.engine.engine import private_buffer
from admctl.engine.records import NEVER
from admctl.events import MICROSECONDS
from admctl.learning.history import History
from admctl.learning.step import Step
from admctl.pool.capacity import Capacity
from admctl.pool.pool import Pool
from admctl.server import logs
from admctl.server.learner.child import checked_step, describe
from admctl.server.learner.process import LearnerFailed, LearnerProcess
from admctl.server.learner.shared_log import shared_buffer
from admctl.server.pacing import pause
from admctl.server.pools.comparing import Comparer
from admctl.server.pools.gateways import Gateways
from admctl.server.pools.gatherer import Gatherer
from admctl.server.pools.latency import Latency
from admctl.server.pools.recent import Recent
from admctl.server.pools.waits import Waits
from admctl.store.journal import Journal
from admctl.store.recovery import Recovery

_TICK_SECONDS = 0.1
_GATEWAY_TICK_SECONDS = 0.25
_SOONEST_ALARM_SECONDS = 0.001  # the loop counts in milliseconds
_LEASES_PER_SLICE = 256
_STRETCH_NS = 500_000
_LONGEST_BACK_OFF_SECONDS = 60
_ARRIVALS_AFTER_A_FAILURE = 1024


def new_pool(config: PoolConfig, on_wall_clock: bool) -> Pool:
    return Pool(config, 0, shared_buffer if on_wall_clock else private_buffer)


class LivePool:
    """Every front decides through `gatherer`, so none can forget the clock or the journal."""

    def __init__(self, pool: Pool, on_wall_clock: bool, recovery: Recovery | None = None) -> None:
        """`pool` is a `new_pool`. With its `recovery`, it is restored and then kept on disk."""
        self.pool, self.on_wall_clock = pool, on_wall_clock
        self.latency = Latency()
        self.learner_failures = 0
        self.learner_problem = self.backends_problem = ""
        self.policy_changed = asyncio.Event()  # set, and replaced, at each change
        self._step_due = asyncio.Event()
        self._state_problem = ""
        self.journal: Journal | None = None
        pool.learner = self._learn_in_line
        if recovery:
            self.journal = Journal(recovery)
            for loss in self.journal.losses:
                logs.warning("state_lost", loss, pool=pool.config.name)
        self.config = self.pool.config
        self.gatherer = Gatherer(self.pool, self._decide, timed=not on_wall_clock)
        self.waits = Waits(self.pool.engine, self.gatherer.release_first)
        self.gateways = Gateways(self.pool.engine)
        self._alarm: asyncio.TimerHandle | None = None
        self._alarm_us = NEVER
        self.recent = Recent(self.pool)
        self.comparer = Comparer(self.pool, self.recent)
        self.limits = self.pool.engine.limits
        self.pool.on_step.append(self._on_step)
        self._origin_ns = monotonic_ns() - 1000 * self.pool.engine.now_us

    def _decide(self, requests: Array) -> bytes:
        """A result for each request, stored before it is returned."""
        started_ns = monotonic_ns()
        now_us = (started_ns - self._origin_ns) // 1000 if self.on_wall_clock else BY_EVENTS
        results = self.pool.answer(requests, now_us)
        self.commit()
        if self.pool.step_is_due:
            self._step_due.set()
        self.latency.observe((monotonic_ns() - started_ns) / 1000)
        return results.tobytes()

    def commit(self) -> None:
        """Store what has changed, and then tell the callers whose waits have ended."""
        if self.journal:
            self.journal.commit()
        engine = self.pool.engine
        if engine.has_endings:
            self.waits.announce()
        if engine.waiting_flows and self.on_wall_clock:
            self._set_alarm(engine.next_due_us())

    def _set_alarm(self, due_us: int) -> None:
        """Waits must end on time, even if no other call comes."""
        if due_us < self._alarm_us:
            if self._alarm:
                self._alarm.cancel()
            seconds = max((due_us - self._now_us()) / MICROSECONDS, _SOONEST_ALARM_SECONDS)
            self._alarm = asyncio.get_running_loop().call_later(seconds, self._on_alarm)
            self._alarm_us = due_us

    def _on_alarm(self) -> None:
        self._alarm_us = NEVER
        self.gatherer.flush()
        self.catch_up()
        self.commit()

    def _now_us(self) -> int:
        return (monotonic_ns() - self._origin_ns) // 1000

    def catch_up(self) -> bool:
        """Bring the pool's time up to now and end some lapsed leases. True if more may be due."""
        if not self.on_wall_clock:
            return False
        self.gatherer.flush_posted()
        return self.pool.engine.expire(self._now_us(), _LEASES_PER_SLICE) == _LEASES_PER_SLICE

    # Changes by the operator

    def reconfigure(self, settings: PoolConfig) -> None:
        self._change(lambda: self.pool.reconfigure(settings))

    def set_capacity(self, capacity: Capacity, comment: str = "") -> None:
        if capacity == self.pool.capacity:
            return
        before, after = self.config.capacity, capacity.slots(self.pool.settings)
        how = CAPACITY_SOURCES[capacity.source]
        reason = f"The capacity went from {before:,} to {after:,}, {how}{_ending(comment)}"
        self._change(lambda: self.pool.set_capacity(capacity, reason))
        if after != before:
            logs.info("capacity_set", reason, pool=self.config.name, capacity=after)

    def _change(self, change: Callable[[], None]) -> None:
        self.gatherer.flush()
        self.catch_up()
        change()
        self.comparer.follow_reload(self.config)
        self.config = self.pool.config
        self.commit()
        self.announce_policy()

    def set_policy(self, limits: Mapping[str, int], frozen: bool | None, comment: str) -> None:
        pool = self.pool
        toggled = frozen not in (None, pool.frozen)
        actions = ["set the limits"] * bool(limits)
        actions += ["froze the learner" if frozen else "resumed the learner"] * toggled
        if not actions:
            return
        reason = f"An operator {' and '.join(actions)}{_ending(comment)}"
        self.catch_up()
        latest = pool.changes[-1]
        if limits:
            pool.set_limits(limits, reason)
            self.comparer.start_afresh()
        else:
            pool.enforce(replace(pool.step, reason=reason, wait_arrivals=1))
        pool.frozen ^= toggled
        if pool.changes[-1] is latest:
            pool.record_change(reason)
        self.commit()
        logs.info("policy_set", reason, pool=self.config.name, limits=self.limits)

    def _on_step(self, _: Step) -> None:
        before, self.limits = self.limits, self.pool.engine.limits
        if self.limits != before:
            self.announce_policy()

    def announce_policy(self) -> None:
        self.policy_changed.set()
        self.policy_changed = asyncio.Event()

    # Between calls

    async def keep_up(self) -> None:
        """End leases, prompt the learner and tend the journal, whether or not traffic comes."""
        while True:
            busy = self.catch_up()
            self.recent.keep_up()
            if self.on_wall_clock and not busy:
                if not self.pool.lifted:  # only an arrival can find the pool busy again
                    self.pool.follow_load()
                self.pool.hasten()
                if self.pool.step_is_due:
                    self._step_due.set()
            self.commit()
            if self.journal:
                busy |= self.journal.maintain()
                self._report_state(self.journal.health.problem)
            await (pause() if busy else asyncio.sleep(_TICK_SECONDS))

    async def watch_gateways(self) -> None:
        while True:
            await asyncio.sleep(_GATEWAY_TICK_SECONDS)
            if self.gateways.by_owner:
                self.gatherer.flush()
                self.catch_up()
                self.gateways.flows_freed += await self.in_stretches(self.gateways.sweep())

    async def in_stretches(self, drops: Iterator[int]) -> int:
        """Carry out a walk through the flow table, letting calls through. Sums its counts."""
        paused_ns, total = monotonic_ns(), 0
        for count in drops:
            total += count
            self.commit()
            if monotonic_ns() - paused_ns > _STRETCH_NS:
                await pause()
                paused_ns = monotonic_ns()
        return total

    async def keep_learning(self, learner: LearnerProcess) -> None:
        back_off_seconds = 1
        while True:
            while not self.pool.step_is_due:
                self._step_due.clear()
                await self._step_due.wait()
            try:
                await learner.learn(self.pool)
            except LearnerFailed as failure:
                self._report_failure(str(failure))
                await asyncio.sleep(back_off_seconds)
                back_off_seconds = min(2 * back_off_seconds, _LONGEST_BACK_OFF_SECONDS)
                continue
            back_off_seconds, self.learner_problem = 1, ""
            self.commit()

    async def close(self) -> None:
        self.waits.close()
        self.gatherer.flush()
        if self._alarm:
            self._alarm.cancel()
        self.announce_policy()
        journal, self.journal = self.journal, None
        if journal:
            await asyncio.to_thread(journal.close)

    def _learn_in_line(self, config: PoolConfig, history: History, previous: Step) -> Step:
        """On the events clock a step comes in mid-batch, so its failure must not stop the batch."""
        try:
            self.learner_problem = ""
            return checked_step(config, history, previous)
        except Exception as error:
            self._report_failure(describe(error))
            return replace(previous, wait_arrivals=_ARRIVALS_AFTER_A_FAILURE, memory=None)

    def _report_failure(self, cause: str) -> None:
        self.learner_failures += 1
        self.learner_problem = f"The learner failed, so the limits stay as they were. {cause}."
        logs.warning("learner_failed", self.learner_problem, pool=self.config.name)

    def _report_state(self, problem: str) -> None:
        if problem == self._state_problem:
            return
        self._state_problem = problem
        if problem:
            logs.warning("state_failing", problem, pool=self.config.name)
        else:
            logs.info("state_recovered", "State is being stored again.", pool=self.config.name)


def _ending(comment: str) -> str:
    return f": {comment}" if comment else "."
