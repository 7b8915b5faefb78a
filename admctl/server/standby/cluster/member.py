"""A daemon's life in a cluster: it stands by, leads, and stands by again if it is replaced."""

import asyncio
import math
from contextlib import suppress

from admctl.core.errors import Unavailable
from admctl.net.addresses import Address, TcpAddress
from admctl.server import logs
from admctl.server.calls.health_reflection import Health
from admctl.server.calls.table import Method
from admctl.server.pools.registry import Pools
from admctl.server.standby.cluster.candidacy import Candidacy, Victory
from admctl.server.standby.cluster.copy import Origin
from admctl.server.standby.cluster.differences import lacking
from admctl.server.standby.cluster.etcd import Etcd, EtcdFailed
from admctl.server.standby.cluster.leadership import IN_DOUBT, Leadership
from admctl.server.standby.cluster.problems import ClusterProblems
from admctl.server.standby.settings import Cluster
from admctl.server.standby.succession import Succession
from admctl.store.folder import StateFolder
from admctl.v1 import admission_pb2 as pb
from admctl.v1 import cluster_pb2

_FETCH = cluster_pb2.DESCRIPTOR.services_by_name["ClusterService"].methods_by_name["Fetch"]
_REPORT_SECONDS = 0.1


class ClusterMember:
    def __init__(
        self,
        cluster: Cluster,
        pools: Pools,
        folder: StateFolder,
        health: Health,
        succession: Succession,
    ) -> None:
        self._cluster, self._pools, self._folder, self._health = cluster, pools, folder, health
        self._succession = succession
        self._etcd = Etcd(cluster)
        self._candidacy: Candidacy | None = None
        self._leadership: Leadership | None = None
        self._tasks: list[asyncio.Task[None]] = []
        self._problems = ClusterProblems(pools)

    def methods(self) -> list[Method]:
        return [Method.described(_FETCH, self._fetch)]

    def join(self, bound: Address, http: Address, tasks: asyncio.TaskGroup) -> None:
        """`bound` is where it serves gRPC, and `http` its page."""
        if isinstance(address := self._cluster.advertise, TcpAddress) and not address.port:
            self._cluster = self._cluster._replace(advertise=bound)
        self._cluster = self._cluster.with_page(http)
        self._tasks = [tasks.create_task(each) for each in (self._run(), self._keep_reporting())]

    async def leave(self) -> None:
        if self._leadership:
            await self._leadership.wait_for_a_standby()
        for task in self._tasks:
            task.cancel()
        self._health.set(False)
        if self._leadership:
            up_to_date = await self._leadership.resign()
            logs.info("resigned", "Gave up the lead.", standbys_with_everything=up_to_date)
        elif self._candidacy:
            await self._candidacy.follower.stop()
        with suppress(EtcdFailed):
            await self._etcd.leave()

    def describe(self, status: pb.DaemonStatus) -> None:
        status.cluster, status.etcd_reachable = self._cluster.name, not self._etcd.problem
        lag = math.inf
        if self._leadership and self._health.serving:
            status.leader = str(self._cluster.advertise)
            status.standbys += self._leadership.ready_standbys()
            lag = min(self._leadership.feed.standbys().values(), default=lag)
        elif self._candidacy:
            status.leader, lag = self._candidacy.leader, self._candidacy.follower.lag_seconds
            status.leader_page = self._candidacy.leader_page
        if math.isfinite(lag):
            status.lag_seconds = lag

    async def _run(self) -> None:
        while True:
            self._candidacy = Candidacy(self._cluster, self._etcd, self._pools, self._folder)
            logs.info("standing_by", "Standing by.", cluster=self._cluster.name)
            victory = await self._candidacy.win()
            await self._lead(victory, self._candidacy)

    async def _lead(self, victory: Victory, candidacy: Candidacy) -> None:
        leadership = Leadership(self._etcd, self._pools, victory.term, victory.asked_at)
        self._candidacy, self._leadership = None, leadership
        self._pools.require_lead = leadership.require_sure
        self._pools.why_none = "This daemon is taking the lead."
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(leadership.keep())
            await self._inherit_pools(candidacy)
            recoveries = await victory.warm.read()
            for recovery in recoveries.values():
                recovery.is_of_a_copy = candidacy.follower.origin.copied
            self._succession.take_over(victory.predecessor)
            await self._pools.open(recoveries)
            term = victory.term
            Origin(self._cluster.name, term.number, instance=term.instance).write(self._folder)
            if victory.loss:
                self._problems.announce("state_lost", victory.loss)
            self._report()
            logs.info("leading", "Leading.", cluster=self._cluster.name, term=term.number)
        logs.warning("replaced", "Another daemon has taken the lead.")
        leadership.feed.end()
        await self._pools.close()
        self._leadership = self._pools.require_lead = None

    async def _inherit_pools(self, candidacy: Candidacy) -> None:
        follower = candidacy.follower
        if differences := follower.differences:
            sentence = f"This daemon took the lead with other settings: {differences}."
            self._problems.announce("settings_changed", sentence)
        if inherited := lacking(self._pools.configs, follower.leaders_pools):
            await self._pools.configure(candidacy.pools_to_serve())
            self._problems.note_inherited(inherited)

    async def _fetch(self, request: cluster_pb2.FetchRequest) -> cluster_pb2.FetchResponse:
        if not (self._leadership and self._leadership.feed.has_begun()):
            raise Unavailable("This daemon does not lead.")
        return await self._leadership.feed.fetch(request)

    async def _keep_reporting(self) -> None:
        while True:
            self._report()
            await asyncio.sleep(_REPORT_SECONDS)

    def _report(self) -> None:
        leadership = self._leadership
        follower = self._candidacy.follower if self._candidacy else None
        self._health.set(bool(leadership and leadership.is_sure and self._pools.are_open))
        self._note("etcd", self._etcd.problem)
        self._note("lead", IN_DOUBT if leadership and not leadership.is_sure else "")
        self._note("following", follower.problem if follower else "")
        requests = leadership.feed.latest_requests() if leadership else []
        self._note("settings", self._problems.on_settings(follower, requests))
        self._pools.problems.pop("takeover", None)
        if news := self._problems.on_takeovers(follower, requests):  # logged as it happened
            self._pools.problems["takeover"] = news

    def _note(self, topic: str, problem: str) -> None:
        if problem and topic not in self._pools.problems:
            logs.warning(f"{topic}_failing", problem)
        if problem:
            self._pools.problems[topic] = problem
        elif self._pools.problems.pop(topic, None):
            logs.info(f"{topic}_recovered", f"The problem with {topic} is over.")
