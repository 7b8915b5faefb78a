"""Requests into event records, which are all that the engine takes."""

import asyncio
import struct
from collections.abc import Mapping, Sequence
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

from admctl.config import PoolConfig
from admctl.core.errors import BadRequest, LimitExceeded
from admctl.events import (
    CLASS_COLUMN,
    EVENT,
    MAX_DSCP,
    MAX_PORT,
    MAX_PROTOCOL,
    OP_COLUMN,
    Op,
    flow_id,
    pack_address,
    pack_event,
)
from admctl.server.maxima import MAX_BATCH_EVENTS
from admctl.server.tenants import number_of
from admctl.v1 import admission_pb2 as pb

BatchRequest = pb.DecideRequest | pb.ReconcileRequest

EVENTS_PER_SLICE = 512

_NO_SUCH_CLASS = 255
_MOST_TENANT_NAMES = 1024

_MOST = {
    "src_port": MAX_PORT,
    "dst_port": MAX_PORT,
    "protocol": MAX_PROTOCOL,
    "dscp": MAX_DSCP,
    "op": max(Op).value,
    "class": _NO_SUCH_CLASS,
}
_event_numbers = attrgetter(*_MOST, "time_us")


class Packed(NamedTuple):
    """A batch as the engine takes it. Any column may be empty."""

    records: bytes
    sizes: bytes
    tenants: bytes
    named: Sequence[str] = ()  # each event's `traffic_class`


def from_flow(flow: pb.Flow, op: int, time_us: int, dscp: int = 0, class_number: int = 0) -> bytes:
    try:
        return pack_event(
            pack_address(flow.src_ip),
            pack_address(flow.dst_ip),
            flow.src_port,
            flow.dst_port,
            flow.protocol,
            dscp,
            op,
            class_number,
            time_us,
            flow_id(flow.id, key) if (key := flow.key) else flow.id,
        )
    except struct.error:
        numbers = (flow.src_port, flow.dst_port, flow.protocol, dscp)
        raise BadRequest(_out_of_range(numbers)) from None


def from_either(events: Sequence[pb.Event], request: BatchRequest) -> Packed:
    """A request's batch in either encoding. Past `EVENTS_PER_SLICE` messages, use `in_slices`."""
    given = _packed_part(events, request)
    return _pack_events(events, 0, len(events)) if events else given


async def in_slices(events: Sequence[pb.Event], request: BatchRequest) -> Packed:
    """As `from_either`, letting other calls through."""
    slices = [_packed_part(events, request)]
    for start in range(0, len(events), EVENTS_PER_SLICE):
        await asyncio.sleep(0)
        slices.append(_pack_events(events, start, start + EVENTS_PER_SLICE))
    records, sizes, tenants, named = zip(*slices, strict=True)
    return Packed(b"".join(records), b"".join(sizes), b"".join(tenants), [*chain(*named)])


def _packed_part(events: Sequence[pb.Event], request: BatchRequest) -> Packed:
    packed = Packed(request.packed, request.sizes, request.tenants)
    count = len(events) or len(packed.records) // EVENT.size
    if count > MAX_BATCH_EVENTS:
        raise LimitExceeded(f"The batch has {count} events, over the limit of {MAX_BATCH_EVENTS}.")
    if events and any(packed):
        raise BadRequest("A batch must be either messages, or `packed` and its columns, not both.")
    for name in request.tenant_names[: min(count, _MOST_TENANT_NAMES)]:
        number_of(name)  # remembers it
    return packed


def _pack_events(events: Sequence[pb.Event], start: int, stop: int) -> Packed:
    records, sizes, tenants, named = [], [], [], []
    try:
        for event in events[start:stop]:
            source, destination = pack_address(event.src_ip), pack_address(event.dst_ip)
            id_ = flow_id(event.id, key) if (key := event.key) else event.id
            records.append(pack_event(source, destination, *_event_numbers(event), id_))
            sizes.append(event.size)
            tenants.append(number_of(name) if (name := event.tenant) else 0)
            named.append(event.traffic_class)
    except (struct.error, BadRequest) as error:
        fault = error if isinstance(error, BadRequest) else _out_of_range(_event_numbers(event))
        raise BadRequest(f"Event {start + len(records) + 1} of {len(events)}: {fault}") from None
    return Packed(
        b"".join(records),
        struct.pack(f"<{len(sizes)}I", *sizes),
        struct.pack(f"<{len(tenants)}Q", *tenants),
        named,
    )


def _out_of_range(numbers: Sequence[int]) -> str:
    return next(
        f"The {name} {number} is outside 0 to {most}."
        for (name, most), number in zip(_MOST.items(), numbers, strict=False)
        if not 0 <= number <= most
    )


def as_adoptions(packed: bytes) -> bytes:
    records = bytearray(packed)
    records[OP_COLUMN] = bytes([Op.ADOPT]) * len(records[OP_COLUMN])
    return bytes(records)


def with_named_classes(packed: bytes, named: Sequence[str], numbers: Mapping[str, int]) -> bytes:
    """An event whose name has no number keeps its class."""
    records = bytearray(packed)
    records[CLASS_COLUMN] = bytes(map(numbers.get, named, records[CLASS_COLUMN]))
    return bytes(records)


def renumbered(packed: bytes, class_names: Sequence[str], pool: PoolConfig) -> bytes:
    """Change class numbers from positions in the caller's list to positions in the pool's."""
    if not class_names:
        return packed
    if len(class_names) >= _NO_SUCH_CLASS:
        raise LimitExceeded(f"A request may list at most {_NO_SUCH_CLASS - 1} class names.")
    names = tuple(class_names)
    if names == pool.class_names:
        return packed
    theirs = packed[CLASS_COLUMN]
    ours = theirs.translate(_numbering(names, pool.class_names))
    if (index := ours.find(_NO_SUCH_CLASS)) >= 0:
        if theirs[index] <= len(names):
            pool.position(names[theirs[index] - 1])  # raises, naming the nearest
        raise BadRequest(
            f"Event {index + 1} of {len(theirs)} has class {theirs[index]}, but the request "
            f"lists only {len(names)} class names."
        )
    records = bytearray(packed)
    records[CLASS_COLUMN] = ours
    return bytes(records)


def _numbering(theirs: tuple[str, ...], ours: tuple[str, ...]) -> bytes:
    numbers = (ours.index(name) + 1 if name in ours else _NO_SUCH_CLASS for name in theirs)
    return bytes([0, *numbers]).ljust(256, bytes([_NO_SUCH_CLASS]))
