"""Single decisions at a fixed rate, from a process that nothing else can hold up.

A wait counts from when its call was due, so a stall is charged to every call that it delays.
"""

import itertools
import multiprocessing
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

import grpc

from admctl.events import Outcome
from admctl.v1 import admission_pb2 as pb
from admctl.v1.admission_pb2_grpc import AdmissionStub
from benchmarks.speed.figures import require
from benchmarks.speed.processes import sleep_until

CALLS_A_SECOND = 500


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
    with grpc.insecure_channel(address) as channel:
        stub, wrong = AdmissionStub(channel), 0
        stub.GetStatus(pb.GetStatusRequest())
        parent.send("connected")
        started = time.perf_counter()

        def when_due(call: Callable[[Any], Any], request: object) -> int:
            due = started + len(waits) / CALLS_A_SECOND
            sleep_until(due)
            outcome = call(request).outcome
            waits.append(time.perf_counter() - due)
            return outcome

        for flow in (pb.Flow(id=number) for number in itertools.count(1)):
            admitted = when_due(stub.Admit, pb.AdmitRequest(flow=flow, traffic_class="voice"))
            released = when_due(stub.Release, pb.ReleaseRequest(flow=flow))
            wrong += (admitted, released) != (Outcome.ADMITTED, Outcome.RELEASED)
            if parent.poll():
                break
    parent.send((waits, wrong))
