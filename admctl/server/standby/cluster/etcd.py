"""The cluster's keys in etcd: admctl/NAME/term, and admctl/NAME/members/LEASE for each daemon.

It speaks etcd's own gRPC. The JSON gateway may be off, and takes no user from a certificate.
"""

import asyncio
import ssl
from collections import deque
from collections.abc import Awaitable, Callable
from typing import TypeVar
from urllib.parse import quote

from google.protobuf.message import DecodeError, Message
from msgspec import json

from admctl.client.channel import Channel, NoAnswer
from admctl.client.dial import dial
from admctl.client.sockets import Timeout, wait_in_loop
from admctl.core.errors import AdmctlError
from admctl.net.framing import Headers
from admctl.server.standby.cluster.election import LEASE_SECONDS, Member, Term, View, now
from admctl.server.standby.settings import Cluster, EtcdEndpoint
from admctl.v1 import etcd_pb2 as pb

T = TypeVar("T")

_TIMEOUT_SECONDS = 1.0  # so that one silent member of etcd does not cost the lease
_LOGIN_SECONDS = 3.0  # etcd checks a password slowly, on purpose
_HINTS = {
    "user name is empty": (
        "It has authentication on: set etcd_user and etcd_password_file, or an etcd_cert that "
        "names a user."
    ),
    "permission denied": "The user needs a role that may read and write the prefix {prefix}.",
}


class EtcdFailed(Exception):
    """No member of etcd gave a usable answer. A write may have taken effect all the same."""


class Etcd:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._prefix = f"admctl/{quote(cluster.name, safe='')}/"
        self._term_key = f"{self._prefix}term".encode()
        self._endpoints = deque(cluster.etcd)
        self._idle_channel: Channel | None = None
        self._credentials: Headers = ()
        self._lease = 0
        self._published: Member | None = None
        self.problem = ""  # once every member of etcd has failed in turn
        self._failures = 0

    async def poll(self, me: Member) -> View:
        """Renew this daemon's lease and entry, and read everyone's."""
        return await self._ask(lambda channel: self._poll(channel, me))

    async def swap(self, seen: View, term: Term) -> bool:
        """Replace the term, unless it has changed since it was seen."""
        key, old = self._term_key, seen.term_text
        expected = {"target": "TARGET_VALUE", "value": old} if old else {"version": 0}
        request = pb.EtcdTxnRequest(
            compare=[{"key": key, **expected}],
            success=[{"put": {"key": key, "value": json.encode(term)}}],
        )
        response = await self._ask(lambda channel: self._call(channel, "KV/Txn", request))
        return pb.EtcdTxnResponse.FromString(response).succeeded

    async def leave(self) -> None:
        """End the lease. The next poll takes a new one."""
        if lease := self._lease:
            self._lease, request = 0, pb.EtcdLeaseRequest(id=lease)
            await self._ask(lambda channel: self._call(channel, "Lease/LeaseRevoke", request))

    async def _ask(self, request: Callable[[Channel], Awaitable[T]]) -> T:
        """Ask one member of etcd. After a failure, the next request goes to another."""
        endpoint, channel, self._idle_channel = self._endpoints[0], self._idle_channel, None
        try:
            channel = channel or await self._connect(endpoint)
            answer = await self._logged_in(channel, request)
        except BaseException as error:
            if channel:
                channel.close()
            if isinstance(error, NoAnswer | AdmctlError | DecodeError | OSError | ValueError):
                self._note_failure(endpoint, str(error))
                raise EtcdFailed from None
            raise
        self._idle_channel, self.problem, self._failures = channel, "", 0
        return answer

    def _note_failure(self, endpoint: EtcdEndpoint, cause: str) -> None:
        self._endpoints.rotate(-1)
        self._failures += 1
        if self._failures >= len(self._endpoints):
            cause = cause.rpartition("etcdserver: ")[2].rstrip(".")[-300:]
            hint = _HINTS.get(cause, "").format(prefix=self._prefix)
            self.problem = f"Cannot use etcd at {endpoint}: {cause}. {hint}".rstrip()

    async def _connect(self, endpoint: EtcdEndpoint) -> Channel:
        tls = await asyncio.to_thread(self._tls) if endpoint.scheme == "https" else None
        timeout = Timeout(wait_in_loop, _TIMEOUT_SECONDS)
        return await dial(endpoint.address, endpoint.address, tls, timeout)

    def _tls(self) -> ssl.SSLContext:
        ca, cert, key = self._cluster.etcd_files
        context = ssl.create_default_context(cafile=ca)
        context.set_alpn_protocols(["h2"])
        if cert:
            context.load_cert_chain(cert, key, password="")
        return context

    async def _logged_in(self, channel: Channel, request: Callable[[Channel], Awaitable[T]]) -> T:
        """Log in whenever etcd refuses: a token expires, and authentication may come on later."""
        try:
            return await request(channel)
        except AdmctlError:
            if not (login := self._cluster.etcd_login):
                raise
        self._credentials = ()
        asked = pb.EtcdAuthenticateRequest(name=login.user, password=login.password())
        response = await self._call(channel, "Auth/Authenticate", asked, _LOGIN_SECONDS)
        token = pb.EtcdAuthenticateResponse.FromString(response).token
        self._credentials = ((b"token", token.encode()),)
        return await request(channel)

    async def _call(
        self, channel: Channel, method: str, request: Message, seconds: float = _TIMEOUT_SECONDS
    ) -> bytes:
        path, timeout = f"/etcdserverpb.{method}", Timeout(wait_in_loop, seconds)
        return await channel.call(path, request.SerializeToString(), timeout, self._credentials)

    async def _poll(self, channel: Channel, me: Member) -> View:
        asked_at, members_key = now(), f"{self._prefix}members/".encode()
        lease = await self._renew_lease(channel)
        if me != self._published:
            self._published, key = None, b"%b%d" % (members_key, lease)
            entry = pb.EtcdPutRequest(key=key, value=json.encode(me), lease=lease)
            await self._call(channel, "KV/Put", entry)
        found = await self._read_all(channel)
        term_text = found.get(self._term_key, b"")
        members = {
            int(key.removeprefix(members_key)): json.decode(text, type=Member)
            for key, text in found.items()
            if key.startswith(members_key)
        }
        self._published = members.get(lease)
        term = json.decode(term_text, type=Term) if term_text else None
        return View(term, members, lease, asked_at, term_text)

    async def _renew_lease(self, channel: Channel) -> int:
        if lease := self._lease:
            renewal = pb.EtcdLeaseRequest(id=lease)
            response = await self._call(channel, "Lease/LeaseKeepAlive", renewal)
            if pb.EtcdLeaseResponse.FromString(response).ttl > 0:
                return lease
        grant = pb.EtcdGrantRequest(ttl=LEASE_SECONDS)
        response = await self._call(channel, "Lease/LeaseGrant", grant)
        self._lease, self._published = pb.EtcdLeaseResponse.FromString(response).id, None
        return self._lease

    async def _read_all(self, channel: Channel) -> dict[bytes, bytes]:
        first = self._prefix.encode()
        request = pb.EtcdRangeRequest(key=first, range_end=first[:-1] + b"0")  # "0" follows "/"
        response = pb.EtcdRangeResponse.FromString(await self._call(channel, "KV/Range", request))
        return {each.key: each.value for each in response.entries}
