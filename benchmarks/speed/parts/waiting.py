"""What a long queue costs a release and its grant, and how punctually a wait ends."""

import time
from collections.abc import Iterator
from itertools import product
from queue import SimpleQueue
from statistics import median

import numpy as np

from admctl.engine.records import EVENT_DTYPE
from admctl.events import Op, Outcome
from admctl.v1 import admission_pb2 as pb
from admctl.v1.admission_pb2_grpc import AdmissionStub
from benchmarks.speed import daemon
from benchmarks.speed.figures import Figure, require
from benchmarks.speed.scale import Scale

_SLOTS, _FEW, _MANY = 16, 10, 100_000
_TURNS = 200
_SHORT_WAIT_SECONDS = 0.02
_POOL = """
[[pool]]
name = "{}-{}"
capacity = {slots}
fair_share = {fair}
[[pool.class]]
name = "any"
max_wait_seconds = 3600
"""


class _Queue:
    """A full pool with so many flows waiting, each from a source of its own."""

    def __init__(self, stub: AdmissionStub, pool: str, length: int) -> None:
        self._pool, self._oldest, self._span = pool, 1, _SLOTS + length
        self._requests: SimpleQueue[pb.DecideRequest | None] = SimpleQueue()
        self._responses = stub.Decide(iter(self._requests.get, None))
        for ids in np.array_split(np.arange(1, 1 + self._span), 4):
            self._exchange(self._batch(np.full(len(ids), Op.ADMIT), ids))

    def turn_over(self, count: int) -> float:
        """The seconds that one batch takes to release so many flows and ask for as many."""
        oldest = np.arange(self._oldest, self._oldest + count)
        self._oldest += count
        ids = np.column_stack([oldest, oldest + self._span]).ravel()
        request = self._batch(np.tile([Op.RELEASE, Op.ADMIT], count), ids)
        started = time.perf_counter()
        response = self._exchange(request)
        seconds = time.perf_counter() - started
        granted = sum(each.outcome == Outcome.ADMITTED for each in response.ended)
        is_in_turn = response.outcomes == bytes([Outcome.RELEASED, Outcome.WAITING]) * count
        require(is_in_turn and granted == count, "A release did not let the oldest waiter in.")
        return seconds

    def _batch(self, ops: np.ndarray, ids: np.ndarray) -> pb.DecideRequest:
        events = np.zeros(len(ids), EVENT_DTYPE)
        events["op"], events["id"] = ops, ids
        columns = {"tenants": ids.astype("<u8"), "waits": np.full(len(ids), 3600, "<f4")}
        packed = {name: each.tobytes() for name, each in (columns | {"packed": events}).items()}
        return pb.DecideRequest(pool=self._pool, **packed)

    def _exchange(self, request: pb.DecideRequest) -> pb.DecideResponse:
        self._requests.put(request)
        return next(self._responses)


def measure(scale: Scale) -> Iterator[Figure]:
    orders = {"oldest first": "false", "by fair share": "true"}
    tables = "".join(
        _POOL.format(order, length, slots=_SLOTS, fair=fair)
        for (order, fair), length in product(orders.items(), ("many", "few"))
    )
    with daemon.started(1, tables=tables) as running:
        stub = AdmissionStub(running.channel)
        for order in orders:
            many = _Queue(stub, f"{order}-many", scale.of(_MANY))
            few = _Queue(stub, f"{order}-few", _FEW)
            for count in (1, 1024):
                laps = [(many.turn_over(count), few.turn_over(count)) for _ in range(_TURNS)]
                ours, theirs = (1e6 * median(each) / count for each in zip(*laps, strict=True))
                case = f"a release and its grant, {order}, {count:,} a batch"
                yield Figure(case, ours, "µs", f"{_FEW} waiting", theirs, at_most=2)
        late = [_lateness(stub, f"{order}-few") for _ in range(scale.of(_TURNS))]
        yield Figure("the latest end of a wait, past its deadline", max(late), "ms", at_most=50)


def _lateness(stub: AdmissionStub, pool: str) -> float:
    flow = pb.Flow(key=str(started := time.perf_counter()))
    reply = stub.Admit(pb.AdmitRequest(pool=pool, flow=flow, wait_seconds=_SHORT_WAIT_SECONDS))
    require(not reply.admitted, "A full pool admitted a flow.")
    return 1000 * (time.perf_counter() - started - reply.waited_seconds)
