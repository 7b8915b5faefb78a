"""gRPC calls whose requests are serialised beforehand and whose replies are read afterwards."""

import asyncio
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from statistics import median

import grpc
import uvloop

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


def one_at_a_time(
    channel: grpc.Channel, method: str, requests: list[bytes]
) -> tuple[list[bytes], float]:
    """The replies, and the median wait in microseconds."""
    call: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(method)
    replies, waits = [], []
    for request in requests:
        started = time.perf_counter()
        replies.append(call(request))
        waits.append(time.perf_counter() - started)
    return replies, 1e6 * median(waits)


def many_at_once(address: str, method: str, requests: list[bytes], timing: Timing) -> list[bytes]:
    """The replies to unary calls made 64 at a time."""
    waiting, replies = enumerate(requests), [b""] * len(requests)

    async def caller(channel: grpc.aio.Channel) -> None:
        call: grpc.aio.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(method)
        for index, request in waiting:
            replies[index] = await call(request)

    async def callers() -> None:
        async with grpc.aio.insecure_channel(address) as channel:
            await channel.channel_ready()
            with timing:
                await asyncio.gather(*(caller(channel) for _ in range(64)))

    uvloop.run(callers())
    return replies


def _as_messages(events: Array) -> pb.DecideRequest:
    request = pb.DecideRequest()
    for flow, (dscp, op) in zip(five_tuples(events), events[["dscp", "op"]].tolist(), strict=True):
        request.events.add(dscp=dscp, op=op, **flow)
    return request
