"""Envoy's rate-limit service (arrivals) and access-log service (renewals and departures).

The two reach the daemon on separate calls, in no fixed order. So a flow's id is the time at which
its connection began, which keeps a late close from freeing a newer connection from the same port;
and closes are remembered, in case a check that Envoy gave up on is yet to come.
"""

from collections import OrderedDict
from collections.abc import AsyncIterator, Mapping
from socket import IPPROTO_TCP

from google.protobuf.empty_pb2 import Empty

from admctl.addresses import split_endpoint
from admctl.config import PoolConfig
from admctl.errors import BadRequest
from admctl.events import (
    FORWARDED,
    MAX_PORT,
    MICROSECONDS,
    NO_ADDRESS,
    Op,
    pack_address,
    pack_event,
)
from admctl.pool import Pool
from admctl.server.calls.table import Method
from admctl.server.pools.gatherer import Call
from admctl.server.pools.registry import Pools
from admctl.v1.envoy_pb2 import EnvoyAccessLogs, EnvoyRateLimitRequest, EnvoyRateLimitResponse

RATE_LIMIT_SERVICE = "envoy.service.ratelimit.v3.RateLimitService"
ACCESS_LOG_SERVICE = "envoy.service.accesslog.v3.AccessLogService"
SHOULD_RATE_LIMIT = f"/{RATE_LIMIT_SERVICE}/ShouldRateLimit"
STREAM_ACCESS_LOGS = f"/{ACCESS_LOG_SERVICE}/StreamAccessLogs"

_FORWARD, _CLOSE = (
    EnvoyRateLimitResponse(overall_code=code).SerializeToString()
    for code in ("CODE_OK", "CODE_OVER_LIMIT")
)
_CLOSES_REMEMBERED = 1 << 14
_IDS = 1 << 64
_NOT_AN_ENDPOINT = "A source or destination is not an IP address with a port."

Endpoint = tuple[bytes, int]
Connection = tuple[Endpoint, Endpoint, int]  # its source, its destination and its id


class EnvoyBridge:
    def __init__(self, pools: Pools) -> None:
        self._pools = pools
        self._closed: OrderedDict[Connection, None] = OrderedDict()

    def methods(self) -> list[Method]:
        return [
            Method(SHOULD_RATE_LIMIT, EnvoyRateLimitRequest, self.check, gathered=True),
            Method(STREAM_ACCESS_LOGS, EnvoyAccessLogs, self.report, streams_in=True),
        ]

    def check(self, request: EnvoyRateLimitRequest, call: Call) -> None:
        live = self._pools.named(request.domain)
        fields = {entry.key: entry.value for each in request.descriptors for entry in each.entries}
        connection = _described_connection(fields)
        if connection in self._closed:
            call.reply(_CLOSE)
            return
        name = fields.get("class")
        class_number = live.config.position(name) + 1 if name else 0
        live.gatherer.add(_event(Op.ADMIT, connection, class_number), _verdict, call)

    async def report(self, requests: AsyncIterator[EnvoyAccessLogs]) -> Empty:
        log_name = ""  # only the first message has it
        async for request in requests:
            log_name = request.identifier.log_name or log_name
            live = self._pools.named(log_name)
            events = []
            for entry in (each.common_properties for each in request.tcp_logs.log_entry):
                connection = _logged_connection(entry)
                if entry.intermediate_log_entry:
                    # Adopting an open connection renews it, if it is counted already.
                    number = _tagged_class_number(entry, live.config)
                    events.append(_event(Op.ADOPT, connection, number))
                else:
                    events.append(_event(Op.RELEASE, connection))
                    self._closed[connection] = None
            while len(self._closed) > _CLOSES_REMEMBERED:
                self._closed.popitem(last=False)
            await live.gatherer.decide(b"".join(events))
        return Empty()


def _verdict(_: Pool, result: bytes) -> bytes:
    return _FORWARD if result[0] in FORWARDED else _CLOSE


def _event(op: Op, connection: Connection, class_number: int = 0) -> bytes:
    (src_ip, src_port), (dst_ip, dst_port), id_ = connection
    return pack_event(src_ip, dst_ip, src_port, dst_port, IPPROTO_TCP, 0, op, class_number, 0, id_)


def _described_connection(fields: Mapping[str, str]) -> Connection:
    try:
        source, destination, start_us = fields["source"], fields["destination"], fields["start_us"]
    except KeyError as missing:
        raise BadRequest(f"The rate-limit descriptor has no entry {missing}.") from None
    if not (start_us.isdecimal() and len(start_us) < len(str(_IDS))):
        raise BadRequest("The descriptor's start_us must be %START_TIME(%s%6f)%.")
    return _parse(source), _parse(destination), int(start_us)


def _logged_connection(entry: EnvoyAccessLogs.Common) -> Connection:
    remote = entry.downstream_remote_address.socket_address
    local = entry.downstream_local_address.socket_address
    start_us = entry.start_time.seconds * MICROSECONDS + entry.start_time.nanos // 1000
    return (
        _endpoint(remote.address, remote.port_value),
        _endpoint(local.address, local.port_value),
        start_us % _IDS,
    )


def _tagged_class_number(entry: EnvoyAccessLogs.Common, config: PoolConfig) -> int:
    """A connection that has outlived its class goes by the match rules."""
    name = entry.custom_tags.get("class", "")
    return config.position(name) + 1 if name in config.class_names else 0


def _parse(text: str) -> Endpoint:
    """Envoy writes 192.0.2.1:80 or [2001:db8::1]:80; and for a unix socket, its path."""
    if text[:1] in "/@":
        return NO_ADDRESS, 0
    try:
        return _endpoint(*split_endpoint(text, needs_port=True))
    except BadRequest:  # it quotes the address, which must not reach the log
        raise BadRequest(_NOT_AN_ENDPOINT) from None


def _endpoint(address: str, port: int) -> Endpoint:
    if port <= MAX_PORT:
        try:
            return pack_address(address.partition("%")[0]), port
        except BadRequest:
            pass  # it quotes the address, which must not reach the log
    raise BadRequest(_NOT_AN_ENDPOINT)
