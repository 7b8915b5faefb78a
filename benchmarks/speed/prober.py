"""Single decisions at a fixed rate, from a process that nothing else can hold up.

Like a gateway's, one flow does not wait for another's answer. A wait counts from when its call
was due, so a stall is charged to every call that it delays.
"""

import itertools
import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from typing import Any

import grpc

from admctl.events import Outcome
from admctl.v1 import admission_pb2 as pb
from admctl.v1.admission_pb2_grpc import AdmissionStub
from benchmarks.speed.figures import require
from benchmarks.speed.processes import sleep_until

CALLS_A_SECOND = 500

_FLOWS_AT_ONCE = 64


def waits_during(address: str, disturbance: Callable[[], object]) -> list[float]:
    """Each call's wait in seconds, oldest first."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    prober = context.Process(target=_probe, args=(address, theirs), daemon=True)
    prober.start()
    theirs.close()
    ours.recv()
    disturbance()
    ours.send("stop")
    waits, wrong = ours.recv()
    prober.join()
    require(not wrong, f"{wrong} of the prober's flows were not admitted and then released.")
    return waits


def _probe(address: str, parent: Connection) -> None:
    waits: list[float] = []
    with grpc.insecure_channel(address) as channel, ThreadPoolExecutor(_FLOWS_AT_ONCE) as threads:
        stub, visits = AdmissionStub(channel), []
        stub.GetStatus(pb.GetStatusRequest())
        parent.send("connected")
        started = time.perf_counter()

        def when_due(turn: int, call: Callable[[Any], Any], request: object) -> int:
            due = started + turn / CALLS_A_SECOND
            sleep_until(due)
            outcome = call(request).outcome
            waits.append(time.perf_counter() - due)
            return outcome

        def is_admitted_and_released(turn: int) -> bool:
            flow = pb.Flow(id=turn)
            admitted = when_due(turn, stub.Admit, pb.AdmitRequest(flow=flow, traffic_class="voice"))
            released = when_due(turn + 1, stub.Release, pb.ReleaseRequest(flow=flow))
            return (admitted, released) == (Outcome.ADMITTED, Outcome.RELEASED)

        for turn in itertools.count(1, 2):
            visits.append(threads.submit(is_admitted_and_released, turn))
            sleep_until(started + (turn + 1.5) / CALLS_A_SECOND)
            if parent.poll():
                break
    parent.send((waits, sum(not visit.result() for visit in visits)))
