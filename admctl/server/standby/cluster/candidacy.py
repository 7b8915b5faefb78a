"""The standby role: replicate from the leader, until this daemon wins an election."""

import asyncio
import secrets
from contextlib import suppress
from typing import NamedTuple

from admctl.server.pools.registry import Pools
from admctl.server.standby.cluster.differences import Configs, share_no_pool, with_lacking
from admctl.server.standby.cluster.election import (
    RENEW_SECONDS,
    Member,
    Progress,
    Term,
    View,
    absentees,
    is_current,
    now,
    reason_to_wait,
)
from admctl.server.standby.cluster.etcd import Etcd, EtcdFailed
from admctl.server.standby.cluster.follower import Follower
from admctl.server.standby.cluster.lineage import JournalEnds, continued
from admctl.server.standby.settings import Cluster
from admctl.server.standby.warm import WarmPools
from admctl.store.folder import StateFolder

_ELECTING_SECONDS = 0.1  # between polls of etcd while no leader is heard


class Victory(NamedTuple):
    term: Term
    asked_at: float  # its lease was renewed after this
    warm: WarmPools
    predecessor: str  # the address of the last leader, if that was another daemon
    loss: str  # what its state may lack, if it is not current


class Candidacy:
    def __init__(self, cluster: Cluster, etcd: Etcd, pools: Pools, folder: StateFolder) -> None:
        self._address, self._etcd, self._pools = str(cluster.advertise), etcd, pools
        self._leader_lost = asyncio.Event()
        self.follower = Follower(cluster, pools, folder, self._leader_lost.set, self._read_ends)
        self.leader = self.leader_page = ""
        self._page = cluster.page
        self._warm = WarmPools(pools, folder, lambda: self.follower.copies, self.pools_to_serve)
        self._led_at = now()
        pools.why_none = "This daemon is a standby, and has not yet heard from etcd."

    async def win(self) -> Victory:
        async with asyncio.TaskGroup() as tasks:
            warming = tasks.create_task(self._warm.keep_up())
            while not (victory := await self._poll(tasks)):
                pause = RENEW_SECONDS if self.follower.is_hearing else _ELECTING_SECONDS
                with suppress(TimeoutError):
                    async with asyncio.timeout(pause):
                        await self._leader_lost.wait()
                self._leader_lost.clear()
            warming.cancel()
        return victory

    def pools_to_serve(self) -> Configs:
        """A pool that only the last leader's file had still has flows, and gateways that call."""
        return with_lacking(self._pools.configs, self.follower.leaders_pools)

    async def _read_ends(self) -> JournalEnds:
        return {name: each.progress for name, each in (await self._warm.read()).items()}

    async def _poll(self, tasks: asyncio.TaskGroup) -> Victory | None:
        with suppress(EtcdFailed):
            view = await self._etcd.poll(me := self._me())
            term = view.term
            if term and term.lease == view.own_lease:
                await self._etcd.leave()  # our swap took effect though it seemed to fail: undo it
                return None
            if term and not term.resigned and term.leader != self._address:
                await self.follower.follow(term, tasks)
            if term and (view.is_led or self.follower.is_hearing):
                self.leader, self.leader_page, self._led_at = term.leader, term.page, now()
                self._pools.why_none = f"This daemon is a standby. The leader is {term.leader}."
                return None
            self.leader = self.leader_page = ""
            if me.progress is None:  # still reading its state, as the others may be
                self._led_at = now()
            if not self._must_wait(view, me):
                await self.follower.stop()
                if not self._must_wait(view, me):  # it may have promised again meanwhile
                    return await self._claim_lead(view, me)
        return None

    def _me(self) -> Member:
        follower = self.follower
        read = None if follower.is_hearing else self._warm.progress()
        return Member(
            self._address,
            read and Progress(follower.origin.term, *read),
            follower.caught_up_in_term,
            bool(follower.differences),
            share_no_pool(self._pools.configs, follower.leaders_pools),
        )

    def _must_wait(self, view: View, me: Member) -> bool:
        promise_seconds = self.follower.promised_until - now()
        if reason := reason_to_wait(view, me, promise_seconds, now() - self._led_at):
            self._pools.why_none = f"There is no leader, and this standby waits because {reason}."
        return bool(reason)

    async def _claim_lead(self, view: View, me: Member) -> Victory | None:
        lineage = view.term.lineage if view.term else ()
        term = Term(
            number=1 + max(self.follower.origin.term, view.term.number if view.term else 0),
            leader=self._address,
            instance=secrets.randbits(53),
            lease=view.own_lease,
            successors=tuple(sorted({each.address for each in view.others})),
            page=self._page,
            lineage=continued(lineage, self.follower.origin.term, await self._read_ends()),
        )
        won = await self._etcd.swap(view, term)
        last = view.term.leader if view.term and view.term.leader != self._address else ""
        return Victory(term, view.asked_at, self._warm, last, _loss(view, me)) if won else None


def _loss(view: View, me: Member) -> str:
    if is_current(view.term, me):
        return ""
    absent = " and ".join(absentees(view))
    why = f"{absent} did not come back in time" if absent else "no daemon with newer state came"
    if me.progress and me.progress.log_entries:
        had = "state that may be out of date"
        lost = "Any changes made since its copy last caught up are"
    else:
        had, lost = "no stored flows", "The cluster's flows and learnt limits are"
    return (
        f"This daemon took the lead with {had}, as {why}. {lost} lost; reconciling puts the "
        "flows right."
    )
