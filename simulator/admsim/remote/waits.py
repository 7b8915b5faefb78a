"""The gateway's flows that wait in a daemon.

On the events clock a daemon's time moves only with an event, and a wait that ended unheard might
have had consequences before the next. So while flows wait, each moment at which one may end gets a
tick: an event that does nothing but tell the time.
"""

from heapq import heappop, heappush
from typing import NamedTuple

import numpy as np

from admctl.config import PoolConfig
from admctl.core.jit import Array
from admctl.core.request import REQUEST_DTYPE
from admctl.engine.records import NEVER
from admctl.engine.steps import ADMITTED, RELEASE, RENEWED, WAITING
from admctl.events import MICROSECONDS
from admsim.gateway.gateway import Gateway
from admsim.remote import batches
from admsim.remote.target import Answers, Target

_NO_SUCH_FLOW = 2**64 - 1
_HAIR = 1 + 1e-6  # so that a wait in 32 bits is never the shorter


class _Wait(NamedTuple):
    number: int  # of its visit
    request: Array  # one record
    since_us: int
    asked_us: int  # later than `since_us` if the daemon has lost it since


class Waits:
    def __init__(self, daemon: Target, pool: PoolConfig, speed: float, lease_us: int) -> None:
        """`lease_us` is 0 unless releases get lost. All times are the simulation's."""
        self._daemon, self._speed, self._lease_us = daemon, speed, lease_us
        self._longest_us = np.rint([each.max_wait_seconds * MICROSECONDS for each in pool.classes])
        self._by_ticket: dict[int, _Wait] = {}
        self._ticks_us: list[int] = []  # a heap
        self._breaks = daemon.breaks

    def __bool__(self) -> bool:
        return bool(self._by_ticket)

    def seconds_for(self, requests: Array, waited_us: Array | int = 0) -> Array:
        """How much longer each may wait, by the daemon's clock."""
        left_us = np.maximum(self._longest_us[requests["class_number"] - 1] - waited_us, 0)
        return left_us * _HAIR / MICROSECONDS / self._speed

    def next_tick_us(self) -> int:
        return self._ticks_us[0] if self and self._ticks_us else NEVER

    def tick(self, source: Gateway) -> None:
        now_us = heappop(self._ticks_us)
        while self._ticks_us and self._ticks_us[0] == now_us:
            heappop(self._ticks_us)
        source.cursor["now_us"] = now_us
        tick = np.zeros(1, REQUEST_DTYPE)
        tick["op"], tick["id"], tick["time_us"] = RELEASE, _NO_SUCH_FLOW, now_us
        self.follow(source, self._daemon.decide(tick))
        if self and not self._ticks_us:  # the daemon's own settings kept one waiting for longer
            self._tick_at(now_us + MICROSECONDS)

    def listen(self, source: Gateway, seconds: float) -> None:
        """Sleep on the wall clock, but no longer than until a wait ends."""
        self.follow(source, self._daemon.decide(np.zeros(0, REQUEST_DTYPE), seconds))

    def follow(
        self, source: Gateway, answers: Answers, batch: batches.Outbox | None = None
    ) -> None:
        """Note the waits that a batch began, and act on those that have ended."""
        now_us, lost = int(source.cursor[0]["now_us"]), []
        if self._breaks != self._daemon.breaks:
            lost, self._by_ticket = list(self._by_ticket.values()), {}
            self._breaks = self._daemon.breaks
        if batch:
            began = np.flatnonzero(answers.outcomes == WAITING)
            for ticket, index in zip(answers.tickets, began, strict=True):
                number, since_us, _ = batch.sent[index].tolist()
                self._begin(ticket, _Wait(number, batch.requests[[index]], since_us, since_us))
        self._end(source, answers)
        for wait in lost:
            self._ask_again(source, wait._replace(asked_us=now_us))
        while self._ticks_us and self._ticks_us[0] < now_us:
            heappop(self._ticks_us)
        if self._lease_us and (batch or answers.ended):  # a lease may have begun
            self._tick_at(now_us + self._lease_us)

    def _begin(self, ticket: int, wait: _Wait) -> None:
        self._by_ticket[ticket] = wait
        self._tick_at(wait.since_us + int(self._longest_us[wait.request[0]["class_number"] - 1]))

    def _end(self, source: Gateway, answers: Answers) -> None:
        for end in answers.ended:
            wait = self._by_ticket.pop(end.ticket)
            now_us = wait.asked_us + round(end.waited_seconds * self._speed * MICROSECONDS)
            batches.end_wait(source, wait.number, wait.since_us, now_us, end.outcome, end.cause)
            self._tick_at(now_us)  # it counts as an arrival, which may make a learning step due

    def _ask_again(self, source: Gateway, wait: _Wait) -> None:
        request = wait.request
        request["time_us"] = wait.asked_us
        request["wait_seconds"] = self.seconds_for(request, wait.asked_us - wait.since_us)
        answers = self._daemon.decide(request)
        if answers.tickets:
            self._by_ticket[answers.tickets[0]] = wait
        else:
            outcome, cause = int(answers.outcomes[0]), int(answers.causes[0])
            outcome = ADMITTED if outcome == RENEWED else outcome
            batches.end_wait(source, wait.number, wait.since_us, wait.asked_us, outcome, cause)
        self._end(source, answers)

    def _tick_at(self, time_us: int) -> None:
        if not self._daemon.on_wall_clock:
            heappush(self._ticks_us, time_us)
