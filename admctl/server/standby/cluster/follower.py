"""A standby's end of following: it fetches from the leader, and so renews its promise."""

import asyncio
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from admctl import addresses
from admctl.client import sockets
from admctl.client.channel import Channel, NoAnswer, no_answer
from admctl.client.sockets import Timeout, wait_in_loop
from admctl.errors import AdmctlError
from admctl.server.pools.registry import Pools
from admctl.server.standby.cluster.copy import Copy, Origin
from admctl.server.standby.cluster.election import LEASE_SECONDS, Term, now
from admctl.server.standby.settings import Cluster
from admctl.store.folder import StateFolder
from admctl.tls import client_context
from admctl.v1.cluster_pb2 import FetchRequest, FetchResponse

_FETCH = "/admctl.v1.ClusterService/Fetch"
_TIMEOUT_SECONDS = 2.0
_RETRY_SECONDS = 0.1
_HEARING_SECONDS = 1.0  # a leader answers ten times as often
_DISK_RETRY_SECONDS = 1.0


class Follower:
    def __init__(
        self, cluster: Cluster, pools: Pools, folder: StateFolder, on_silence: Callable[[], None]
    ) -> None:
        self.origin = Origin.read(folder, cluster.name)
        self.copies = 0  # that have been put in place
        self.problem = ""
        # The process that had this address before may have made a promise just now.
        self.promised_until = now() + LEASE_SECONDS
        self._cluster, self._pools, self._folder = cluster, pools, folder
        self._on_silence = on_silence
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
        copy = self._copy_of(term) if now() >= self._disk_works_at else None
        del request.places[:]
        request.places.extend(copy.places() if copy else ())
        timeout = Timeout(wait_in_loop, _TIMEOUT_SECONDS)
        response = FetchResponse.FromString(
            await channel.call(_FETCH, request.SerializeToString(), timeout)
        )
        heard_at = now()
        self.promised_until = heard_at + LEASE_SECONDS
        self._hearing_until = heard_at + _HEARING_SECONDS
        request.heard_at = response.sent_at
        if copy:
            is_whole = await asyncio.wrap_future(self._disk.submit(self._store, copy, response))
            if is_whole:
                request.whole_at, self._whole_at = response.sent_at, heard_at

    def _copy_of(self, term: Term) -> Copy:
        names = [each.name for each in self._pools.configs]
        if self._copy and self._copy.pool_names != names:
            self._copy.discard()
            self._copy = None
        origin = Origin(self._cluster.name, term.number, copied=True)
        self._copy = self._copy or Copy(self._folder, names, origin)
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
        self.problem = ""
        return copy.is_in_place and response.whole


async def _connect(cluster: Cluster, leader: str) -> Channel:
    address = named = addresses.parse(leader, "The leader's address")
    if cluster.certificate_name:
        named = addresses.TcpAddress(cluster.certificate_name, 0)
    tls = cluster.tls_files and client_context(*cluster.tls_files)
    timeout = Timeout(wait_in_loop, _TIMEOUT_SECONDS)
    try:
        *others, last = await sockets.resolve(address, timeout)
        for place in others:
            with suppress(ConnectionRefusedError):
                return Channel(await sockets.connect(named, place, tls, timeout), "admctl")
        return Channel(await sockets.connect(named, last, tls, timeout), "admctl")
    except OSError as error:
        raise no_answer(error) from None
