"""Load shedding: sets the pool's classes and floods in the kernel, and reports its drops."""

import asyncio
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from time import monotonic

from admctl.bridges.netfilter import checks, classify
from admctl.bridges.netfilter.floods import Floods
from admctl.bridges.netfilter.nft import Nft, NftError
from admctl.bridges.netfilter.queues import Queues
from admctl.bridges.netfilter.rules import Rules
from admctl.client.aio import LoopSession
from admctl.client.channel import Channel, NoAnswer
from admctl.client.leader import SERVICE
from admctl.client.values import Decision
from admctl.core.errors import AdmctlError
from admctl.v1 import admission_pb2 as pb

_SECONDS_BETWEEN_REPORTS = 0.5
# Until the daemon says, every packet goes in one queue, and none is shed.
_UNKNOWN = pb.GetMatchRulesResponse(classes=[pb.MatchRules()], source_prefixes=[32, 128])


class Shedder:
    def __init__(
        self, session: LoopSession, rules: Rules, queues: Queues, counts: Counter[str]
    ) -> None:
        self._counts = counts
        self._session, self._rules, self._queues, self._nft = session, rules, queues, Nft()
        self._channel: Channel | None = None
        self._pool = _UNKNOWN
        self._floods = Floods(_UNKNOWN.source_prefixes)
        self._is_filled = self._has_warned = False
        self._unreported: Counter[str] = Counter()

    async def start(self) -> None:
        """From here on, first packets are queued."""
        self._queues.grow_to(1)  # fails if another bridge is running, before its chain is touched
        await self._poll_daemon()
        if self._pool is _UNKNOWN:  # an answer would have updated it
            self._update_kernel()

    def stop(self) -> None:
        if self._queues.each:
            with suppress(NftError):  # the rules have been removed
                self._nft.run(classify.empty(self._rules))
        self._hang_up()

    def note(self, position: int, decisions: Iterable[tuple[bytes, Decision]]) -> None:
        """Take the decisions on one queue's packets. A flood is shed before this returns."""
        floods = self._floods.detect(position, decisions, monotonic())
        # A reload may have left packets in the queue of a class that is gone.
        if floods and self._pool is not _UNKNOWN and position < len(self._pool.classes):
            with suppress(NftError):  # the next heartbeat logs it
                self._nft.run(*classify.shed(self._rules, floods))

    async def keep_updating_kernel(self) -> None:
        while True:
            await asyncio.sleep(classify.HEARTBEAT_SECONDS)
            self._update_kernel()

    async def keep_polling_daemon(self) -> None:
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_REPORTS)
            await self._poll_daemon()

    def _update_kernel(self) -> None:
        try:
            if self._is_filled:
                self._count_drops()
            fill = () if self._is_filled else classify.fill(self._rules, self._pool)
            self._nft.run(*fill, *classify.heartbeat(self._rules))
            self._is_filled, self._has_warned = True, False
        except NftError as error:
            if not (self._is_filled or self._has_warned):
                self._has_warned = True
                checks.warn_of_rules(f"Connections may pass unchecked, as {error}.")
            self._is_filled = False
        lacks_daemon = self._pool is _UNKNOWN or bool(self._session.problem)
        for queue in self._queues.each:
            queue.pass_overflow(self._pool.shadow or (lacks_daemon and self._rules.fail_open))

    def _count_drops(self) -> None:
        shed = classify.drops_in(self._nft.run(classify.take_drops(self._rules)))
        for position, (each, queue) in enumerate(
            zip(self._pool.classes, self._queues.each, strict=False)
        ):
            if count := shed[position] + queue.take_drops():
                self._counts["shed"] += count
                self._unreported[each.name] += count

    async def _poll_daemon(self) -> None:
        """Report drops and fetch the classes, on a connection that no decision waits for."""
        link = self._session.link
        timeout = link.new_timeout()
        try:
            if not self._channel:
                self._channel = (await link.route.targets.find_leader(timeout, 0)).channel
            if reported := self._unreported.copy():
                report = pb.ReportDropsRequest(pool=link.pool, dropped=reported)
                await self._channel.call(
                    SERVICE + "ReportDrops", report.SerializeToString(), timeout
                )
                self._unreported -= reported
            request = pb.GetMatchRulesRequest(pool=link.pool).SerializeToString()
            response = await self._channel.call(SERVICE + "GetMatchRules", request, timeout)
        except (NoAnswer, AdmctlError):  # the session logs an outage
            self._hang_up()
            return
        if (pool := pb.GetMatchRulesResponse.FromString(response)) != self._pool:
            self._queues.grow_to(len(pool.classes))
            self._pool, self._floods, self._is_filled = pool, Floods(pool.source_prefixes), False
            self._update_kernel()

    def _hang_up(self) -> None:
        if self._channel:
            self._channel.close()
        self._channel = None
