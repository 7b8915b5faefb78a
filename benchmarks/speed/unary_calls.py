"""The unary calls that admit a flow, timed against any server."""

from collections.abc import Callable
from statistics import median
from typing import Any, NamedTuple

import grpc
import numpy as np

from admctl.events import Op, Outcome
from admctl.server.fronts.envoy import SHOULD_RATE_LIMIT
from admctl.v1 import admission_pb2 as pb
from admctl.v1.admission_pb2_grpc import AdmissionStub
from admctl.v1.envoy_pb2 import EnvoyRateLimitRequest, EnvoyRateLimitResponse
from benchmarks.speed import calls
from benchmarks.speed.figures import require
from benchmarks.speed.peers import empty_handler
from benchmarks.speed.processes import Server
from benchmarks.speed.stopwatch import Stopwatch
from benchmarks.speed.workload import BURST, events_for, five_tuples

_DESTINATION = "198.51.100.1"  # sets these flows apart from a workload's
_ALONE = BURST // 4


class UnaryCall(NamedTuple):
    name: str
    method: str
    request: Callable[[dict[str, Any]], bytes]
    admits: Callable[[bytes], bool] | None  # None where nothing is decided


class Timings:
    """Of one call on one server: made alone, and made 64 at a time."""

    def __init__(self, server: Server, call: UnaryCall) -> None:
        self.crowded = Stopwatch(server)
        self._address, self._call = server.address, call
        self._waits_us: list[float] = []
        flows = five_tuples(events_for(np.arange(BURST), Op.ADMIT))
        self._requests = [call.request(flow | {"dst_ip": _DESTINATION}) for flow in flows]

    @property
    def p50_us(self) -> float:
        return median(self._waits_us)

    def lap(self) -> None:
        alone, crowd, method = self._requests[:_ALONE], self._requests[_ALONE:], self._call.method
        with grpc.insecure_channel(self._address) as channel:
            replies, wait_us = calls.one_at_a_time(channel, method, alone)
            self._waits_us.append(wait_us)
            replies += calls.many_at_once(
                self._address, method, crowd, self.crowded.lap(len(crowd))
            )
            self._check_and_free(channel, replies)

    def _check_and_free(self, channel: grpc.Channel, replies: list[bytes]) -> None:
        if not self._call.admits:
            require(set(replies) == {empty_handler.REPLY}, "The empty handler gave another reply.")
            return
        request = pb.FreeFlowsRequest(filter={"flow": {"dst_ip": _DESTINATION}})
        freed = AdmissionStub(channel).FreeFlows(request).freed
        admitted = sum(map(self._call.admits, replies))
        require(
            admitted == freed == BURST, f"Of {BURST}, {admitted} got in and {freed} were counted."
        )


def _admit_request(flow: dict[str, Any]) -> bytes:
    return pb.AdmitRequest(flow=flow, dscp=46).SerializeToString()


def _took_a_slot(reply: bytes) -> bool:
    return int(pb.AdmitResponse.FromString(reply).outcome) == Outcome.ADMITTED


def _envoy_request(flow: dict[str, Any]) -> bytes:
    fields = {
        "source": "{src_ip}:{src_port}".format_map(flow),
        "destination": "{dst_ip}:{dst_port}".format_map(flow),
        "start_us": "1700000000000000",
        "class": "voice",
    }
    entries = [{"key": key, "value": value} for key, value in fields.items()]
    request = EnvoyRateLimitRequest(domain="uplink", descriptors=[{"entries": entries}])
    return request.SerializeToString()


def _lets_through(reply: bytes) -> bool:
    return EnvoyRateLimitResponse.FromString(reply) == EnvoyRateLimitResponse(
        overall_code="CODE_OK"
    )


ADMIT = UnaryCall("Admit", "/admctl.v1.Admission/Admit", _admit_request, _took_a_slot)
RATE_LIMIT = UnaryCall("Envoy's check", SHOULD_RATE_LIMIT, _envoy_request, _lets_through)
EMPTY = UnaryCall("empty handler", empty_handler.METHOD, _admit_request, None)
