"""gRPC calls whose requests are serialised beforehand and whose replies are read afterwards."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext

import grpc

from admctl.jit import Array
from admctl.v1 import admission_pb2 as pb
from benchmarks.speed.workload import five_tuples, in_batches

DECIDE = "/admctl.v1.Admission/Decide"
IN_FLIGHT = 8  # batches, for gRPC and Redis alike

Timing = AbstractContextManager[None]


def packed_requests(events: Array, size: int) -> list[bytes]:
    batches = in_batches(events, size)
    return [pb.DecideRequest(packed=batch.tobytes()).SerializeToString() for batch in batches]


def message_requests(events: Array, size: int) -> list[bytes]:
    return [_as_messages(batch).SerializeToString() for batch in in_batches(events, size)]


def decide(channel: grpc.Channel, requests: Iterator[bytes], timing: Timing | None = None) -> bytes:
    """The outcomes of all the batches, sent on one stream."""
    room, replies = threading.Semaphore(IN_FLIGHT), []
    call: grpc.StreamStreamMultiCallable[bytes, bytes] = channel.stream_stream(DECIDE)
    with timing or nullcontext():
        for reply in call(each for each in requests if room.acquire()):
            room.release()
            replies.append(reply)
    return b"".join(pb.DecideResponse.FromString(reply).outcomes for reply in replies)


def _as_messages(events: Array) -> pb.DecideRequest:
    request = pb.DecideRequest()
    for flow, (dscp, op) in zip(five_tuples(events), events[["dscp", "op"]].tolist(), strict=True):
        request.events.add(dscp=dscp, op=op, **flow)
    return request
