"""The call that says why a source was refused, and what would happen to it now."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from admctl.config import UNBOUNDED
from admctl.core.errors import AdmctlError, BadRequest
from admctl.core.jit import Array, Record
from admctl.core.request import REQUEST_DTYPE
from admctl.engine import refusals, sources
from admctl.engine.engine import Engine
from admctl.engine.records import WAITING_ROW
from admctl.events import MICROSECONDS, flow_id, pack_address, tenant_id
from admctl.net.addresses import split_endpoint
from admctl.server import tenants
from admctl.server.calls import reasons
from admctl.server.calls.scan import ROWS_PER_SCAN, Scan, flow_message
from admctl.server.pacing import pause
from admctl.server.pools.registry import Pools
from admctl.v1 import admission_pb2 as pb

_MOST_REFUSALS = 100
_DECISIONS_PER_SLICE = 16
_COUNTS = ("size", "occupancy", "capacity", "limit", "class_slots", "source_slots", "promised")
_BOUNDS = ("max_slots", "max_per_source")


async def explain(pools: Pools, request: pb.ExplainRequest) -> pb.ExplainResponse:
    live = pools.named(request.pool)
    engine, subject = live.pool.engine, _Subject(live.pool.engine, request.source)
    response, scan, held = pb.ExplainResponse(), Scan(live, pb.FlowFilter(), subject.owns), None
    while scan.has_more():
        flows = engine.state.flows[scan.take(ROWS_PER_SCAN)]
        response.flows += len(flows)
        response.slots += int(flows["size"].sum())
        held = flows[0] if len(flows) else held
        await pause()
    for requests in subject.waiting_requests():
        response.waiting += len(requests)
        held = requests[0] if len(requests) else held
        await pause()
    refused = subject.refusals()
    latest_sizes = dict(refused[["class_id", "size"]][::-1].tolist())
    now = engine.foresee(subject.as_request(refused, held), latest_sizes)
    for decisions, records, describe in (
        (response.refusals, refused, _past),
        (response.now, now, _foreseen),
    ):
        for count, record in enumerate(records, 1):
            decisions.append(describe(engine, record))
            if count % _DECISIONS_PER_SLICE == 0:
                await pause()
    return response


class _Subject:
    """Everything that the operator's text could mean."""

    def __init__(self, engine: Engine, text: str) -> None:
        if not text:
            raise BadRequest("Name a source address, a tenant or a key.")
        self._engine, self._tenant = engine, tenant_id(text)
        self._numbers = [self._tenant, flow_id(0, text)]
        self._address: Array | None = None
        with suppress(AdmctlError):
            if address := split_endpoint(text)[0]:
                self._address = np.frombuffer(pack_address(address), "<u8")
        with suppress(ValueError):
            self._numbers += [number] if 0 < (number := int(text[:64], 0)) < 2**64 else []

    def owns(self, flows: Array) -> Array:
        """Which of these rows or requests are the subject's."""
        owned = np.zeros(len(flows), bool)
        for number in self._numbers:
            owned |= (flows["tenant"] == number) | (flows["id"] == number)
        if self._address is not None:
            owned |= sources.in_network(self._engine.state, flows, *self._address)
        return owned

    def waiting_requests(self) -> Iterator[Array]:
        """A slice of the table at a time."""
        engine = self._engine
        for start in range(0, engine.rows_used if engine.waiting_flows else 0, ROWS_PER_SCAN):
            rows = engine.state.flows[start : start + ROWS_PER_SCAN]
            requests = engine.state.waiters["request"][rows["older"][rows["status"] == WAITING_ROW]]
            yield requests[self.owns(requests)]

    def refusals(self) -> Array:
        """The latest first."""
        kept = self._engine.state.refusals
        places = refusals.remembered(self._engine.state)[::-1]
        own = kept[places[self.owns(kept["request"])[places]]]
        return own[np.argsort(-own["request"]["time_us"], kind="stable")[:_MOST_REFUSALS]]

    def as_request(self, refused: Array, held: Record) -> Record:
        """A request from the subject's source: that of its latest flow, if one is known."""
        request = np.zeros(1, REQUEST_DTYPE)[0]
        latest = refused[0]["request"] if len(refused) else held
        if latest is not None:
            for field in ("src_head", "src_tail", "tenant"):
                request[field] = latest[field]
        elif self._address is None:
            request["tenant"] = self._tenant
        else:
            request["src_head"], request["src_tail"] = self._address
        return request


def _past(engine: Engine, record: Record) -> pb.Decision:
    decision = _message(engine, record, reasons.past_wait(engine, record))
    decision.waited_seconds = record["waited_us"] / MICROSECONDS
    return decision


def _foreseen(engine: Engine, record: Record) -> pb.Decision:
    decision = _message(engine, record, reasons.future_wait(engine, record))
    decision.may_wait_seconds = reasons.may_wait_seconds(engine, record)
    return decision


def _message(engine: Engine, record: Record, of_its_wait: str) -> pb.Decision:
    counts = {name: int(record[name]) for name in _COUNTS}
    bounds = {name: int(record[name]) for name in _BOUNDS if record[name] != UNBOUNDED}
    return pb.Decision(
        age_seconds=(engine.now_us - record["request"]["time_us"]) / MICROSECONDS,
        flow=flow_message(record["request"]),
        tenant=tenants.name_of(int(record["request"]["tenant"])),
        traffic_class=engine.classes.names.get(record["class_id"], ""),
        cause=record["cause"].item(),
        reason=f"{reasons.bound_met(engine, record)} {of_its_wait}".rstrip(),
        waiting=record["waiting"].item(),
        shadow=bool(record["shadow"]),
        **counts,
        **bounds,
    )
