"""The cluster's keys in etcd: admctl/NAME/term, and admctl/NAME/members/LEASE for each daemon."""

import asyncio
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar
from urllib.parse import quote

from etcd3gw.client import Etcd3Client
from etcd3gw.exceptions import Etcd3Exception
from etcd3gw.lease import Lease
from msgspec import json

from admctl.server.standby.cluster.election import LEASE_SECONDS, Member, Term, View, now
from admctl.server.standby.settings import Cluster, EtcdEndpoint

T = TypeVar("T")

_TIMEOUT_SECONDS = 1.0  # so that one silent member of etcd does not cost the lease


class EtcdFailed(Exception):
    """No member of etcd gave a usable answer. A write may have taken effect all the same."""


class Etcd:
    def __init__(self, cluster: Cluster) -> None:
        self._prefix = f"admctl/{quote(cluster.name, safe='')}/"
        self._term_key = f"{self._prefix}term"
        self._clients = deque(_client(endpoint, cluster) for endpoint in cluster.etcd)
        self._thread = ThreadPoolExecutor(1, "admctl-etcd")  # the client blocks
        self._lease = 0
        self._published: Member | None = None
        self.problem = ""  # once every member of etcd has failed in turn
        self._failures = 0

    async def look(self, me: Member) -> View:
        """Renew this daemon's lease and entry, and read everyone's."""
        return await self._ask(lambda client: self._look(client, me))

    async def swap(self, seen: View, term: Term) -> bool:
        """Replace the term, unless it has changed since it was seen."""
        key, old, new = self._term_key, seen.term_text, json.encode(term)
        return await self._ask(
            lambda client: client.replace(key, old, new) if old else client.create(key, new)
        )

    async def leave(self) -> None:
        """End the lease. The next look takes a new one."""
        if lease := self._lease:
            self._lease = 0
            await self._ask(lambda client: Lease(lease, client).revoke())

    async def _ask(self, request: Callable[[Etcd3Client], T]) -> T:
        """Of one member. If it fails, the next request goes to the next."""
        client, loop = self._clients[0], asyncio.get_running_loop()
        try:
            answer = await loop.run_in_executor(self._thread, request, client)
        except (Etcd3Exception, OSError, LookupError, ValueError) as error:
            self._clients.rotate(-1)
            self._failures += 1
            if self._failures >= len(self._clients):
                cause = getattr(error, "detail_text", None) or repr(error)
                self.problem = f"Cannot use etcd at {client.base_url}: {cause[-300:]}"
            raise EtcdFailed from None
        self.problem, self._failures = "", 0
        return answer

    def _look(self, client: Etcd3Client, me: Member) -> View:
        asked_at, members_key = now(), f"{self._prefix}members/"
        if not self._lease or Lease(self._lease, client).refresh() <= 0:
            self._lease, self._published = client.lease(LEASE_SECONDS).id, None
        lease = self._lease
        if me != self._published:
            self._published = None
            client.put(f"{members_key}{lease}", json.encode(me), Lease(lease, client))
        found = {about["key"].decode(): text for text, about in client.get_prefix(self._prefix)}
        term_text = found.get(self._term_key, b"")
        members = {
            int(key.removeprefix(members_key)): json.decode(text, type=Member)
            for key, text in found.items()
            if key.startswith(members_key)
        }
        self._published = members.get(lease)
        term = json.decode(term_text, type=Term) if term_text else None
        return View(term, members, lease, asked_at, term_text)


def _client(endpoint: EtcdEndpoint, cluster: Cluster) -> Etcd3Client:
    ca, cert, key = (str(file) if file else None for file in cluster.etcd_files)
    host, port = endpoint.address
    client = Etcd3Client(
        host, port, endpoint.scheme, ca, key, cert, _TIMEOUT_SECONDS, api_path="/v3/"
    )
    client.session.trust_env = False  # a proxy in the environment is not meant for this
    return client
