"""One term of leading: keeping the lead, knowing when it is in doubt, and handing it over."""

import asyncio
from contextlib import suppress

from msgspec.structs import replace

from admctl.core.errors import Unavailable
from admctl.server.pools.registry import Pools
from admctl.server.standby.cluster.election import RENEW_SECONDS, Authority, Member, Term, View, now
from admctl.server.standby.cluster.etcd import Etcd, EtcdFailed
from admctl.server.standby.cluster.feed import Feed

IN_DOUBT = "This daemon has lost touch with etcd and with a standby, so it cannot be sure it leads."

_RETRY_SECONDS = 0.1
_READY_LAG_SECONDS = 1.0
_WAIT_FOR_STANDBY_SECONDS = 8.0  # still deciding
_WAIT_FOR_LAST_WRITES_SECONDS = 2.0
_WAIT_FOR_ETCD_SECONDS = 2.0


class Leadership:
    def __init__(self, etcd: Etcd, pools: Pools, term: Term, asked_at: float) -> None:
        self._etcd, self._pools, self._term = etcd, pools, term
        self._authority = Authority()
        self._confirm(term.successors, asked_at)
        self.feed = Feed(pools, self._authority, term.instance)

    @property
    def is_sure(self) -> bool:
        return now() < self._authority.until

    def require_sure(self) -> None:
        if now() >= self._authority.until:
            raise Unavailable(IN_DOUBT)

    def caught_up_standbys(self) -> set[str]:
        """Only those that etcd lists as successors, since no other could take over."""
        lags = self.feed.standbys()
        return {each for each in lags.keys() & self._listed if lags[each] < _READY_LAG_SECONDS}

    def ready_standbys(self) -> int:
        """Those that have caught up and have this daemon's settings."""
        differing = {each.standby for each in self.feed.latest_requests() if each.differences}
        return len(self.caught_up_standbys() - differing)

    async def keep(self) -> None:
        """Renew the lease and the list of successors, until another daemon has led."""
        while True:
            renew_at = 0.0
            with suppress(EtcdFailed):
                view = await self._etcd.poll(Member(self._term.leader))
                if not self._is_ours(view):
                    return
                if await self._renew(view):
                    renew_at = now() + RENEW_SECONDS
            await asyncio.sleep(_RETRY_SECONDS)
            while now() < renew_at and self.feed.standbys().keys() <= self._listed:
                await asyncio.sleep(_RETRY_SECONDS)

    async def wait_for_a_standby(self) -> None:
        """Before resigning, let a standby that has just started catch up."""
        until = now() + _WAIT_FOR_STANDBY_SECONDS
        while (self._listed or self.feed.standbys()) and now() < until:
            if self.caught_up_standbys():
                return
            await asyncio.sleep(_RETRY_SECONDS)

    async def resign(self) -> list[str]:
        """Stop deciding, and free the lead. Returns the standbys that have every change."""
        self.feed.begin_handover()
        await self._pools.close()
        until = now() + _WAIT_FOR_LAST_WRITES_SECONDS
        while not (up_to_date := self.feed.up_to_date_standbys()) and self.caught_up_standbys():
            if now() > until:
                break
            await asyncio.sleep(0.001)
        until = now() + _WAIT_FOR_ETCD_SECONDS
        while now() < until:
            with suppress(EtcdFailed):
                view = await self._etcd.poll(Member(self._term.leader))
                resigned = replace(self._term, successors=tuple(up_to_date), resigned=True)
                if not self._is_ours(view) or await self._etcd.swap(view, resigned):
                    break
            await asyncio.sleep(_RETRY_SECONDS)
        self.feed.end()
        return up_to_date

    def _is_ours(self, view: View) -> bool:
        """If etcd has lost the term, only an unbroken authority shows that nobody led since."""
        return view.term.instance == self._term.instance if view.term else self.is_sure

    async def _renew(self, view: View) -> bool:
        addresses = {each.address for each in view.others} | self.feed.standbys().keys()
        successors = tuple(sorted(addresses - {self._term.leader}))
        wanted = replace(self._term, lease=view.own_lease, successors=successors)
        if view.term != wanted or self._authority.successors != set(successors):
            self._authority.expect(successors)
            self._term = replace(wanted, edits=wanted.edits + 1)
            if not await self._etcd.swap(view, self._term):
                return False
        if view.own_lease in view.members:
            self._confirm(successors, view.asked_at)
        return True

    def _confirm(self, successors: tuple[str, ...], asked_at: float) -> None:
        self._listed = set(successors)
        self._authority.confirm(successors, asked_at)
