"""Flows through a daemon, over gRPC."""

import dataclasses
import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import numpy as np
from msgspec.structs import replace

from admctl.config import PoolConfig
from admctl.engine.records import NEVER
from admctl.events import MICROSECONDS
from admsim.gateway import gateway
from admsim.gateway.policy import Adoption, same
from admsim.gateway.result import Result, result_of
from admsim.remote import batches
from admsim.remote.target import Target
from admsim.remote.time_scale import TimeScale, steady
from admsim.remote.waits import Waits
from admsim.traffic.flows import Flows
from admsim.traffic.table import Traffic

BATCH_EVENTS = 4096

_LOOK_SECONDS = 0.1
_SHORTEST_LEASE_SECONDS = 1e-5
_LONGEST_LEASE_SECONDS = 1e12


def drive(
    daemon: Target,
    pool: PoolConfig,
    flows: Flows | Iterable[Flows],
    seed: int = 0,
    traffic: Sequence[Traffic] = (),
    time_scale: TimeScale | None = None,
    batch_events: int = BATCH_EVENTS,
) -> Iterator[Result]:
    """Yields the result so far, many times a second; the last is final. See `admsim.run.simulate`.

    With no time scale, the wall clock gets real time, and the events clock runs flat out.
    """
    chunks, fates = ([flows], len(flows)) if isinstance(flows, Flows) else (flows, 0)
    driver = _Driver(daemon, pool, traffic, seed, fates, time_scale, batch_events)
    for chunk in chain(chunks, [None]):
        driver.source = gateway.with_chunk(driver.source, chunk)
        while not driver.is_done():
            driver.send_batch()
            if driver.look_is_due():
                yield driver.look()
    yield driver.look()


class _Driver:
    def __init__(
        self,
        daemon: Target,
        pool: PoolConfig,
        traffic: Sequence[Traffic],
        seed: int,
        fates: int,
        time_scale: TimeScale | None,
        batch_events: int,
    ) -> None:
        daemon.use_classes(pool.class_names)
        self._daemon, self._pool = daemon, pool
        self._time_scale = time_scale or (steady(1) if daemon.on_wall_clock else None)
        # How many simulated seconds pass in one of the pool's.
        self._speed = (
            self._time_scale.simulated(1) if self._time_scale and daemon.on_wall_clock else 1.0
        )
        lease_seconds = min(daemon.status.lease_seconds * self._speed, _LONGEST_LEASE_SECONDS)
        leased = replace(pool, lease_seconds=max(lease_seconds, _SHORTEST_LEASE_SECONDS))
        self.source = gateway.new_gateway(leased, traffic, seed, fates)
        loses_releases = any(each.lost_releases for each in traffic)
        # A needless release would move the instant at which the pool notices a lapsed lease.
        self._trusting = not (loses_releases or pool.has_waits)
        lease_us = round(leased.lease_seconds * MICROSECONDS) * loses_releases
        self._waits = Waits(daemon, pool, self._speed, lease_us)
        # Any event may end a wait, and what that flow does next may come before the next event.
        one_by_one = pool.has_waits and not daemon.on_wall_clock
        self._batch = batches.new_batch(1 if one_by_one else batch_events)
        self._batch.requests["src_head"] = daemon.namespace
        self._load_kernels()
        daemon.origin_us = daemon.refresh().time_us
        self._began = self._looked = time.monotonic()
        self._history = [Adoption(0, 0, daemon.policy())]
        self._sent_since_look = 0

    def is_done(self) -> bool:
        """Nobody waits in real time for the last flows to leave: `connect` drops them."""
        if not self.source.cursor[0]["no_more_chunks"]:
            return gateway.is_done(self.source)
        if self._time_scale:
            return not (self._waits or gateway.has_retries_waiting(self.source))
        return not self._waits and gateway.is_done(self.source)

    def send_batch(self) -> None:
        before_us, tick_us = self._wait_for_events(), self._waits.next_tick_us()
        if tick_us < before_us and tick_us <= gateway.next_time_us(self.source):
            self._waits.tick(self.source)
            return
        count = batches.fill(self.source, self._batch, min(before_us, tick_us), self._trusting)
        # Now, since the answers will free visits and hide that the batch was cut short for them.
        self.source = gateway.with_room(self.source)
        if count:
            requests = self._batch.requests[:count]
            if self._pool.has_waits:
                requests["wait_seconds"] = self._waits.seconds_for(requests)
            answers = self._daemon.decide(requests)
            batches.settle(self.source, self._batch, answers.outcomes, answers.causes)
            if self._pool.has_waits:
                self._waits.follow(self.source, answers, self._batch)
            self._sent_since_look += count

    def look_is_due(self) -> bool:
        """Often enough for a person, and before the daemon can forget a change of limits."""
        waited = time.monotonic() - self._looked
        return self._sent_since_look >= BATCH_EVENTS or waited >= _LOOK_SECONDS

    def look(self) -> Result:
        self._looked, self._sent_since_look = time.monotonic(), 0
        arrivals = int(self.source.cursor[0]["arrivals"])
        for pool_time_us, policy in self._daemon.new_policies():
            if not same(policy, self._history[-1].policy):
                time_us = max(round((pool_time_us - self._daemon.origin_us) * self._speed), 0)
                self._history.append(Adoption(time_us, arrivals, policy))
        result = result_of(self._pool, self.source, self._history)
        return dataclasses.replace(result, history_is_whole=not result.policy.is_soft)

    def _wait_for_events(self) -> int:
        """Sleep until the next event, look or end of a wait. Returns the simulated time."""
        if not self._time_scale:
            return NEVER
        next_us = min(gateway.next_time_us(self.source), self._waits.next_tick_us())
        due = self._began + self._time_scale.real(next_us / MICROSECONDS)
        seconds = max(min(due, self._looked + _LOOK_SECONDS) - time.monotonic(), 0)
        if seconds and self._waits and self._daemon.on_wall_clock:
            self._waits.listen(self.source, seconds)
        else:
            time.sleep(seconds)
        simulated = self._time_scale.simulated(time.monotonic() - self._began)
        return min(int(simulated * MICROSECONDS) + 1, NEVER)

    def _load_kernels(self) -> None:
        """Before the clock starts."""
        batches.fill(self.source, self._batch, 0, False)
        nothing = np.frombuffer(b"", np.uint8)
        batches.settle(self.source, self._batch, nothing, nothing)
        if self._pool.has_waits:
            batches.end_wait(gateway.new_gateway(self._pool, (), 0, 0), 0, 0, 0, 0, 0)
