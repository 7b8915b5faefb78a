"""A workload's flows as single calls, in each of the forms that the daemon takes."""

import re
import subprocess
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import msgspec
import numpy as np

from admctl.core.jit import Array
from admctl.events import Op, Outcome
from admctl.net.framing import frame
from admctl.v1 import admission_pb2 as pb
from admctl.v1.envoy_pb2 import EnvoyRateLimitRequest, EnvoyRateLimitResponse
from benchmarks.speed import load
from benchmarks.speed.calls import DECIDE
from benchmarks.speed.daemon import Daemon
from benchmarks.speed.figures import require
from benchmarks.speed.processes import scratch_folder
from benchmarks.speed.stopwatch import Stopwatch
from benchmarks.speed.workload import BURST, CLASSES, departures, five_tuples, flow_numbers

START_US = 1_800_000_000_000_000  # every flow's id, as Envoy makes one of the time

_ADMISSION = "/admctl.v1.Admission"
_CHECK = "/envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit"
_CLASS_BY_DSCP = {dscp: name for name, (_, dscp) in CLASSES.items()}
_FORWARD = EnvoyRateLimitResponse(overall_code="CODE_OK").SerializeToString()


class Form(NamedTuple):
    name: str
    protocol: load.Protocol
    request: Callable[[int, dict[str, Any], int], load.Request]  # of an op, a flow and its DSCP
    outcome: Callable[[bytes], int]
    ends_in_batches: bool = False  # packed ones, which are timed but not counted as calls


def lap(
    ours: Daemon, form: Form, calls: int, connections: int, depth: int, watch: Stopwatch
) -> float:
    """So many calls, as live flows end and new ones take their places. Gives the median gap."""
    events_per_call = 2 if form.ends_in_batches else 1
    events = ours.workload.turnover(calls * events_per_call)
    # A flow keeps to one connection, so that its end cannot overtake its start.
    lane_of = flow_numbers(events) % connections
    lanes = [
        list(_requests(form, events, np.flatnonzero(lane_of == lane), BURST // connections))
        for lane in range(connections)
    ]
    port = ours.api_port if form.protocol is load.JSON else ours.server.port
    requests = [[request for request, _ in lane] for lane in lanes]
    timing = watch.lap(len(events) // events_per_call)
    replies = load.drive(port, form.protocol, requests, depth, timing)
    outcomes = np.zeros(len(events), np.uint8)
    for lane, answers in zip(lanes, replies.by_lane, strict=True):
        require(len(answers) == len(lane), "A call was refused.")
        for ((path, _), place), answer in zip(lane, answers, strict=True):
            outcomes[place] = _batch_outcomes(answer) if path == DECIDE else form.outcome(answer)
    ours.workload.check(events, outcomes)
    return replies.median_gap_us


def h2load_rate(ours: Daemon, form: Form, calls: int, connections: int, depth: int) -> float:
    """By an outside tool, which can only repeat one request: the same flow asks again and again."""
    (arrival,) = events = ours.workload.arrivals(1)
    ours.send(events)
    path, body = form.request(Op.ADMIT, next(five_tuples(events)), int(arrival["dscp"]))
    before = ours.metric("admctl_decisions_total")
    with scratch_folder() as folder:
        (folder / "body").write_bytes(frame(body))
        command = ["h2load", f"-n{calls}", f"-c{connections}", f"-m{depth}", "-d", f"{folder}/body"]
        command += ["-Hcontent-type: application/grpc", "-Hte: trailers"]
        printed = subprocess.check_output(
            [*command, f"http://{ours.server.address}{path}"], text=True
        )
    decided = ours.metric("admctl_decisions_total") - before
    require(decided == calls, f"Of h2load's {calls} calls, {decided:.0f} were decided.")
    ours.send(departures(events))
    return float(re.findall(r"([\d.]+) req/s", printed)[0])


def _requests(
    form: Form, events: Array, places: Array, batch_size: int
) -> Iterator[tuple[load.Request, Any]]:
    """Each with the place of its event, or the places of its batch's."""
    ended: list[int] = []
    chosen = events[places]
    rows = zip(places.tolist(), chosen[["op", "dscp"]].tolist(), five_tuples(chosen), strict=True)
    for place, (op, dscp), flow in rows:
        if op == Op.ADMIT or not form.ends_in_batches:
            yield form.request(op, flow, dscp), place
        else:
            ended.append(place)
        if ended and (len(ended) == batch_size or place == places[-1]):
            batch = pb.DecideRequest(packed=events[ended].tobytes())
            yield (DECIDE, batch.SerializeToString()), ended
            ended = []


def _batch_outcomes(reply: bytes) -> list[int]:
    return list(pb.DecideResponse.FromString(reply).outcomes)


def _grpc_request(op: int, flow: dict[str, Any], dscp: int) -> load.Request:
    flow = flow | {"id": START_US}
    if op == Op.ADMIT:
        return f"{_ADMISSION}/Admit", pb.AdmitRequest(flow=flow, dscp=dscp).SerializeToString()
    return f"{_ADMISSION}/Release", pb.ReleaseRequest(flow=flow).SerializeToString()


def _grpc_outcome(reply: bytes) -> int:
    """A ReleaseResponse is its outcome alone."""
    is_release = len(reply) == len(pb.ReleaseResponse(outcome=1).SerializeToString())
    return (pb.ReleaseResponse if is_release else pb.AdmitResponse).FromString(reply).outcome


def _json_request(op: int, flow: dict[str, Any], dscp: int) -> load.Request:
    fields = {"flow": flow | {"id": START_US}} | ({"dscp": dscp} if op == Op.ADMIT else {})
    return f"/v1/{Op(op).name.lower()}", msgspec.json.encode(fields)


def _json_outcome(reply: bytes) -> int:
    return pb.Outcome.Value(msgspec.json.decode(reply).get("outcome", "OUTCOME_UNSPECIFIED"))


def _envoy_request(_: int, flow: dict[str, Any], dscp: int) -> load.Request:
    fields = {
        "source": "{src_ip}:{src_port}".format_map(flow),
        "destination": "{dst_ip}:{dst_port}".format_map(flow),
        "start_us": str(START_US),
        "class": _CLASS_BY_DSCP[dscp],
    }
    entries = [{"key": key, "value": value} for key, value in fields.items()]
    request = EnvoyRateLimitRequest(domain="uplink", descriptors=[{"entries": entries}])
    return _CHECK, request.SerializeToString()


def _envoy_outcome(reply: bytes) -> int:
    return Outcome.ADMITTED if reply == _FORWARD else Outcome.REJECTED_RESERVED


ADMIT = Form("Admit and Release", load.GRPC, _grpc_request, _grpc_outcome)
CHECK = Form("Envoy's check", load.GRPC, _envoy_request, _envoy_outcome, ends_in_batches=True)
JSON = Form("JSON admit and release", load.JSON, _json_request, _json_outcome)
