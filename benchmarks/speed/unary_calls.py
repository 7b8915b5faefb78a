"""The two unary calls that admit a flow, timed against any server."""

from collections.abc import Callable
from statistics import median
from typing import NamedTuple

import grpc

from admctl.bridges.envoy import SHOULD_RATE_LIMIT
from admctl.jit import Array
from admctl.v1 import admission_pb2 as pb
from admctl.v1.admission_pb2_grpc import AdmissionStub
from admctl.v1.envoy_pb2 import EnvoyRateLimitRequest, EnvoyRateLimitResponse
from benchmarks.speed import calls
from benchmarks.speed.daemon import Daemon
from benchmarks.speed.figures import require
from benchmarks.speed.peers import empty_handler
from benchmarks.speed.processes import Server
from benchmarks.speed.stopwatch import Stopwatch
from benchmarks.speed.workload import departures, five_tuples


class Timings:
    """Of one server: calls made 64 at a time, and the wait for a call made alone."""

    def __init__(self, server: Server) -> None:
        self.crowded = Stopwatch(server)
        self._address = server.address
        self._waits_us: list[float] = []

    @property
    def p50_us(self) -> float:
        return median(self._waits_us)

    def lap(self, method: str, requests: list[bytes]) -> list[bytes]:
        alone, crowd = requests[: len(requests) // 4], requests[len(requests) // 4 :]
        with grpc.insecure_channel(self._address) as channel:
            replies, wait_us = calls.one_at_a_time(channel, method, alone)
        self._waits_us.append(wait_us)
        timing = self.crowded.lap(len(crowd))
        return replies + calls.many_at_once(self._address, method, crowd, timing)


class UnaryCall(NamedTuple):
    name: str
    method: str
    requests: Callable[[Array], list[bytes]]
    check_and_undo: Callable[[Daemon, Array, list[bytes]], None]

    def lap(self, ours: Daemon, count: int, timings: Timings) -> list[bytes]:
        """Time so many new flows, and return the requests for a peer to be given too."""
        arrivals = ours.workload.arrivals(count)
        requests = self.requests(arrivals)
        self.check_and_undo(ours, arrivals, timings.lap(self.method, requests))
        return requests

    def lap_empty(self, requests: list[bytes], timings: Timings) -> None:
        replies = timings.lap(self.method, requests)
        require(set(replies) == {empty_handler.REPLY}, "The empty handler gave another reply.")


def _admit_requests(arrivals: Array) -> list[bytes]:
    return [
        pb.AdmitRequest(flow=pb.Flow(**flow), dscp=dscp).SerializeToString()
        for flow, dscp in zip(five_tuples(arrivals), arrivals["dscp"].tolist(), strict=True)
    ]


def _release_admitted(ours: Daemon, arrivals: Array, replies: list[bytes]) -> None:
    outcomes = bytes(pb.AdmitResponse.FromString(reply).outcome for reply in replies)
    ours.workload.check(arrivals, outcomes)
    ours.send(departures(arrivals))


_ENVOY_LISTENER = "198.51.100.1"  # sets Envoy's flows apart from the workload's


def _envoy_requests(arrivals: Array) -> list[bytes]:
    def request(source: str) -> EnvoyRateLimitRequest:
        fields = {"source": source, "destination": f"{_ENVOY_LISTENER}:443", "start_us": "1"}
        entries = [{"key": key, "value": value} for key, value in fields.items()]
        return EnvoyRateLimitRequest(domain="uplink", descriptors=[{"entries": entries}])

    sources = ("{src_ip}:{src_port}".format_map(flow) for flow in five_tuples(arrivals))
    return [request(source).SerializeToString() for source in sources]


def _free_envoy_flows(ours: Daemon, arrivals: Array, replies: list[bytes]) -> None:
    forward = EnvoyRateLimitResponse(overall_code="CODE_OK").SerializeToString()
    envoys = pb.FlowFilter(flow=pb.Flow(dst_ip=_ENVOY_LISTENER))
    freed = AdmissionStub(ours.channel).FreeFlows(pb.FreeFlowsRequest(filter=envoys)).freed
    forwarded = replies.count(forward)
    require(forwarded == freed == len(arrivals), f"{forwarded} forwarded, and {freed} counted.")


ADMIT = UnaryCall("Admit", calls.ADMIT, _admit_requests, _release_admitted)
RATE_LIMIT = UnaryCall("Envoy's check", SHOULD_RATE_LIMIT, _envoy_requests, _free_envoy_flows)
