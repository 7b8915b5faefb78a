"""Envoy's rate-limit service (arrivals) and access-log service (renewals and departures).

The two reach the daemon on separate calls, in no fixed order. So a flow's id is the time at which
its connection began, which keeps a late close from freeing a newer connection from the same port;
and closes of unknown flows are remembered, in case a check that Envoy gave up on is yet to come.
"""

from collections import OrderedDict
from collections.abc import Mapping
from socket import IPPROTO_TCP
from typing import Any, NoReturn

import grpc
from google.protobuf.message import DecodeError

from admctl.addresses import split_endpoint
from admctl.config import PoolConfig
from admctl.errors import BadRequest
from admctl.events import (
    FORWARDED,
    MAX_PORT,
    MICROSECONDS,
    NO_ADDRESS,
    Op,
    Outcome,
    pack_address,
    pack_event,
)
from admctl.server import logs
from admctl.server.pools.registry import Pools
from admctl.v1.envoy_pb2 import EnvoyAccessLogs, EnvoyRateLimitRequest, EnvoyRateLimitResponse

RATE_LIMIT_SERVICE = "envoy.service.ratelimit.v3.RateLimitService"
ACCESS_LOG_SERVICE = "envoy.service.accesslog.v3.AccessLogService"
SERVICE_NAMES = (RATE_LIMIT_SERVICE, ACCESS_LOG_SERVICE)
SHOULD_RATE_LIMIT = f"/{RATE_LIMIT_SERVICE}/ShouldRateLimit"
STREAM_ACCESS_LOGS = f"/{ACCESS_LOG_SERVICE}/StreamAccessLogs"

_FORWARD, _CLOSE = (
    EnvoyRateLimitResponse(overall_code=code).SerializeToString()
    for code in ("CODE_OK", "CODE_OVER_LIMIT")
)
_CLOSES_REMEMBERED = 1 << 14
_IDS = 1 << 64
_NOT_AN_ENDPOINT = "A source or destination is not an IP address with a port."

_Methods = dict[str, "grpc.RpcMethodHandler[Any, Any]"]
Endpoint = tuple[bytes, int]
Connection = tuple[Endpoint, Endpoint, int]  # its source, its destination and its id


class EnvoyBridge:
    """Both services, apart from any transport. Faults in a request raise `BadRequest`."""

    def __init__(self, pools: Pools) -> None:
        self._pools = pools
        self._closed: OrderedDict[Connection, None] = OrderedDict()

    def check(self, message: bytes) -> bytes:
        """Answer a ShouldRateLimit request."""
        request = EnvoyRateLimitRequest.FromString(message)
        live = self._pools.named(request.domain)
        fields = {entry.key: entry.value for each in request.descriptors for entry in each.entries}
        connection = _described_connection(fields)
        if connection in self._closed:
            return _CLOSE
        name = fields.get("class")
        class_number = live.config.position(name) + 1 if name else 0
        (outcome,) = live.decide(_event(Op.ADMIT, connection, class_number))
        return _FORWARD if outcome in FORWARDED else _CLOSE

    def report(self, message: bytes, log_name: str) -> str:
        """Apply one message of an access-log stream. Pass the result along with the next."""
        request = EnvoyAccessLogs.FromString(message)
        log_name = request.identifier.log_name or log_name
        live = self._pools.named(log_name)
        entries = [entry.common_properties for entry in request.tcp_logs.log_entry]
        connections = [_logged_connection(entry) for entry in entries]
        events = [
            # Adopting an open connection renews it, if it is counted already.
            _event(Op.ADOPT, connection, _tagged_class_number(entry, live.config))
            if entry.intermediate_log_entry
            else _event(Op.RELEASE, connection)
            for entry, connection in zip(entries, connections, strict=True)
        ]
        for connection, outcome in zip(connections, live.decide(b"".join(events)), strict=True):
            if outcome == Outcome.UNKNOWN_FLOW:
                self._closed[connection] = None
        while len(self._closed) > _CLOSES_REMEMBERED:
            self._closed.popitem(last=False)
        return log_name


def handlers(pools: Pools) -> list[grpc.GenericRpcHandler]:
    """The bridge, for a `grpc.aio` server."""
    bridge = EnvoyBridge(pools)

    async def should_rate_limit(message: bytes, context: Any) -> bytes:
        try:
            return bridge.check(message)
        except (BadRequest, DecodeError) as error:
            await _refuse(context, error)

    async def stream_access_logs(_: object, context: Any) -> bytes:
        log_name = ""
        try:
            while (message := await context.read()) is not grpc.aio.EOF:
                log_name = bridge.report(message, log_name)
        except (BadRequest, DecodeError) as error:
            await _refuse(context, error)
        return b""

    check: _Methods = {"ShouldRateLimit": grpc.unary_unary_rpc_method_handler(should_rate_limit)}
    report: _Methods = {
        "StreamAccessLogs": grpc.stream_unary_rpc_method_handler(stream_access_logs)
    }
    return [
        grpc.method_handlers_generic_handler(RATE_LIMIT_SERVICE, check),
        grpc.method_handlers_generic_handler(ACCESS_LOG_SERVICE, report),
    ]


async def _refuse(context: Any, error: Exception) -> NoReturn:
    """Envoy fails open without a word, so the daemon's log must say what is wrong."""
    logs.warning("envoy_refused", f"Refused a request from Envoy: {error}")
    await context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
    raise AssertionError("abort raises")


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
