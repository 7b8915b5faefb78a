"""A standby's end of replication. Each fetch also renews its promise not to take over."""

import asyncio
import math
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from msgspec import json, to_builtins

from admctl.client.channel import Channel, NoAnswer
from admctl.client.dial import dial
from admctl.client.sockets import Timeout, wait_in_loop
from admctl.config import PoolConfig
from admctl.core.errors import AdmctlError
from admctl.net import addresses
from admctl.net.tls import client_context
from admctl.server import logs
from admctl.server.pools.registry import Pools
from admctl.server.standby.cluster.copy import REPLACED, Copy, Origin
from admctl.server.standby.cluster.differences import differences
from admctl.server.standby.cluster.election import LEASE_SECONDS, Term, now
from admctl.server.standby.cluster.lineage import JournalEnds, lost_changes
from admctl.server.standby.settings import Cluster
from admctl.store.folder import StateFolder
from admctl.store.metadata import config_from
from admctl.v1.cluster_pb2 import FetchRequest, FetchResponse

_FETCH = "/admctl.v1.ClusterService/Fetch"
_TIMEOUT_SECONDS = 2.0
_RETRY_SECONDS = 0.1
_SILENCE_SECONDS = 1.0  # a leader answers ten times as often
_DISK_RETRY_SECONDS = 1.0

Settings = tuple[dict[str, Any], ...]  # of a daemon's pools, perhaps from another version


class Follower:
    def __init__(
        self,
        cluster: Cluster,
        pools: Pools,
        folder: StateFolder,
        on_silence: Callable[[], None],
        read_journal_ends: Callable[[], Awaitable[JournalEnds]],
    ) -> None:
        """`on_silence` is called when the leader stops answering."""
        self.origin = Origin.read(folder, cluster.name)
        self._take_settings(self.origin.pools)
        self.caught_up_in_term = 0
        self.loss = ""  # what the folder had and the leader lacks
        self._lost: dict[str, str] = {}  # the same by pool, until it has been set aside
        self._compared: tuple[object, object, str] = (None, None, "")
        self.copies = 0  # that have been put in place
        self.problem = ""
        # The process that had this address before may have made a promise just now.
        self.promised_until = now() + LEASE_SECONDS
        self._cluster, self._pools, self._folder = cluster, pools, folder
        self._on_silence, self._read_journal_ends = on_silence, read_journal_ends
        self._hearing_until = self._whole_at = self._disk_works_at = 0.0
        self._copy: Copy | None = None
        self._leader: tuple[int, int] | None = None
        self._task: asyncio.Task[None] | None = None
        self._disk = ThreadPoolExecutor(1, "admctl-copy")

    @property
    def is_hearing(self) -> bool:
        return now() < self._hearing_until

    @property
    def lag_seconds(self) -> float:
        return now() - self._whole_at if self._whole_at else math.inf

    @property
    def differences(self) -> str:
        own, leaders = self._pools.configs, self.leaders_pools
        if self._compared[0] is not own or self._compared[1] is not leaders:
            self._compared = own, leaders, differences(own, leaders)
        return self._compared[2]

    async def follow(self, term: Term, tasks: asyncio.TaskGroup) -> None:
        if self._leader != (term.number, term.instance):
            await self.stop()
            self._leader, self._whole_at = (term.number, term.instance), 0.0
            self._task = tasks.create_task(self._keep_fetching(term))

    async def stop(self) -> None:
        """After this, it makes no promise and writes no file."""
        self.cancel()
        if copy := self._copy:
            await asyncio.wrap_future(self._disk.submit(copy.discard))
        self._copy, self.problem = None, ""

    def cancel(self) -> None:
        if self._task:
            self._task.cancel()
        self._task, self._leader, self._hearing_until = None, None, 0.0

    async def _keep_fetching(self, term: Term) -> None:
        request = FetchRequest(standby=str(self._cluster.advertise), instance=term.instance)
        self._lost, self.loss = await self._changes_lost_in(term), ""
        while True:
            try:
                channel = await _connect(self._cluster, term.leader)
                try:
                    while True:
                        await self._fetch(channel, term, request)
                finally:
                    channel.close()
            except (NoAnswer, AdmctlError) as error:
                cause = str(error).rstrip(".")
                self.problem = f"Cannot follow the leader at {term.leader}: {cause}."
            if self._hearing_until:
                self._hearing_until = 0.0
                self._on_silence()
            await asyncio.sleep(_RETRY_SECONDS)

    async def _fetch(self, channel: Channel, term: Term, request: FetchRequest) -> None:
        """With a failing disk it asks for no pools, and still promises."""
        # The first answer says which pools to ask for.
        copy = self._copy_of(term) if request.heard_at and now() >= self._disk_works_at else None
        request.differences, request.loss = self.differences, self.loss
        del request.places[:]
        request.places.extend(copy.places() if copy else ())
        timeout = Timeout(wait_in_loop, _TIMEOUT_SECONDS)
        response = FetchResponse.FromString(
            await channel.call(_FETCH, request.SerializeToString(), timeout)
        )
        heard_at = now()
        self.promised_until = heard_at + LEASE_SECONDS
        self._hearing_until = heard_at + _SILENCE_SECONDS
        request.heard_at, request.settings_digest = response.sent_at, response.settings_digest
        if response.settings:
            self._take_settings(tuple(json.decode(response.settings)))
        elif not response.settings_digest and (self.differences or not self._settings):
            self._take_settings(to_builtins(tuple(self._pools.configs)))  # 0.2 does not send them
        if copy and copy is self._copy_of(term):
            is_whole = await asyncio.wrap_future(self._disk.submit(self._store, copy, response))
            if is_whole:
                request.whole_at, self._whole_at = response.sent_at, heard_at
                self.caught_up_in_term = term.number

    async def _changes_lost_in(self, term: Term) -> dict[str, str]:
        origin = self.origin
        is_its_copy = origin.term == term.number and origin.instance in (0, term.instance)
        if is_its_copy or not term.lineage:  # a leader of version 0.2 records no lineage
            return {}
        return lost_changes(term.lineage, origin.term, await self._read_journal_ends())

    def _take_settings(self, settings: Settings) -> None:
        self._settings = settings
        self.leaders_pools: list[PoolConfig] = list(filter(None, map(config_from, settings)))

    def _copy_of(self, term: Term) -> Copy:
        """Of all the leader's pools, whichever this daemon's own file has."""
        settings = self._settings
        origin = Origin(self._cluster.name, term.number, True, term.instance, settings)
        if self._copy and self._copy.pool_names != [each["name"] for each in settings]:
            self._copy.discard()
            self._copy = None
        self._copy = self._copy or Copy(self._folder, origin, self._lost)
        self._copy.origin = origin
        return self._copy

    def _store(self, copy: Copy, response: FetchResponse) -> bool:
        """Whether the copy is now whole."""
        was_in_place = copy.is_in_place
        try:
            copy.store(response)
        except OSError as error:
            self.problem = f"Cannot copy the state into {self._folder.path}: {error.strerror}."
            self._disk_works_at = now() + _DISK_RETRY_SECONDS
            return False
        if copy.is_in_place and not was_in_place:
            self.origin, self.copies = copy.origin, self.copies + 1
            self._report_loss(copy)
        elif copy.is_in_place and self.origin.pools is not copy.origin.pools:
            self.origin = copy.origin
            self.origin.write(self._folder)
        self.problem = ""
        return copy.is_in_place and response.whole

    def _report_loss(self, copy: Copy) -> None:
        lost, self._lost = self._lost, {}
        parts = [f"of pool {name!r}, {lost[name]}" for name in copy.pool_names if name in lost]
        if parts:
            self.loss = (
                f"The leader took over without changes that {self._cluster.advertise} had stored, "
                f"so they are lost: {'; '.join(parts)}. Those journals are set aside there as "
                f"{self._folder.path}/*{REPLACED}."
            )
            logs.warning("state_replaced", self.loss)


async def _connect(cluster: Cluster, leader: str) -> Channel:
    address = named = addresses.parse(leader, "The leader's address")
    if cluster.certificate_name:
        named = addresses.TcpAddress(cluster.certificate_name, 0)
    tls = cluster.tls_files and client_context(*cluster.tls_files)
    return await dial(address, named, tls, Timeout(wait_in_loop, _TIMEOUT_SECONDS))
