"""Turns the API's messages into request records, which are all that the engine takes."""

import asyncio
import struct
from collections.abc import Mapping, Sequence
from functools import lru_cache
from operator import attrgetter

import numpy as np

from admctl.config import MAX_WAIT_SECONDS, PoolConfig
from admctl.core.errors import BadRequest, LimitExceeded
from admctl.core.jit import Array
from admctl.core.request import REQUEST, REQUEST_DTYPE, pack_request, widen
from admctl.events import (
    EVENT,
    MAX_DSCP,
    MAX_PORT,
    MAX_PROTOCOL,
    OP_COLUMN,
    Op,
    flow_id,
    pack_address,
)
from admctl.server.maxima import MAX_BATCH_EVENTS
from admctl.server.tenants import number_of
from admctl.v1 import admission_pb2 as pb

Batch = pb.DecideRequest | pb.ReconcileRequest

EVENTS_PER_SLICE = 512

_NO_SUCH_CLASS = 255
_MOST_TENANT_NAMES = 1024
_ONE_RELEASE = bytes([Op.RELEASE])
_pack_destination = lru_cache(maxsize=1 << 10)(pack_address)  # most gateways have only a few

_MOST = {
    "src_port": MAX_PORT,
    "dst_port": MAX_PORT,
    "protocol": MAX_PROTOCOL,
    "dscp": MAX_DSCP,
    "op": max(Op).value,
    "class": _NO_SUCH_CLASS,
}
_event_numbers = attrgetter(*_MOST, "time_us")


def from_flow(
    flow: pb.Flow,
    op: int,
    time_us: int,
    dscp: int = 0,
    class_number: int = 0,
    tenant: int = 0,
    size: int = 0,
    wait_seconds: float = 0,
) -> bytes:
    try:
        return pack_request(
            pack_address(flow.src_ip),
            _pack_destination(flow.dst_ip),
            flow.src_port,
            flow.dst_port,
            flow.protocol,
            dscp,
            op,
            class_number,
            time_us,
            flow_id(flow.id, key) if (key := flow.key) else flow.id,
            tenant,
            size,
            wait_seconds and _in_range(wait_seconds),
        )
    except struct.error:
        numbers = (flow.src_port, flow.dst_port, flow.protocol, dscp)
        raise BadRequest(_out_of_range(numbers)) from None


def from_either(events: Sequence[pb.Event], packed: bytes, batch: Batch) -> tuple[Array, list[str]]:
    """A batch's requests, from either encoding, and the `traffic_class` of each that is a message.

    Past `EVENTS_PER_SLICE` messages, use `in_slices`.
    """
    _check(events, packed, batch)
    if not events:
        return widen(packed, batch.sizes, batch.tenants, _waits(batch)), []
    records, class_names = _from_events(events, 0, len(events))
    return np.frombuffer(records, REQUEST_DTYPE), class_names


def from_posted(batch: pb.DecideRequest) -> bytes:
    packed = batch.packed
    if len(packed) != EVENT.size or packed[OP_COLUMN] != _ONE_RELEASE or batch.events:
        raise BadRequest("A posted batch must be one packed release.")
    return packed.ljust(REQUEST.size, b"\0")


async def in_slices(events: Sequence[pb.Event], batch: Batch) -> tuple[Array, list[str]]:
    """As `from_either`, but other calls are served between slices."""
    if not events:
        return from_either(events, batch.packed, batch)
    _check(events, batch.packed, batch)
    records, class_names = bytearray(), []
    for start in range(0, len(events), EVENTS_PER_SLICE):
        await asyncio.sleep(0)
        more_records, more_names = _from_events(events, start, start + EVENTS_PER_SLICE)
        records += more_records
        class_names += more_names
    return np.frombuffer(records, REQUEST_DTYPE), class_names


def _check(events: Sequence[pb.Event], packed: bytes, batch: Batch) -> None:
    count = len(events) or len(packed) // EVENT.size
    if count > MAX_BATCH_EVENTS:
        raise LimitExceeded(f"The batch has {count} events, over the limit of {MAX_BATCH_EVENTS}.")
    if events and (packed or batch.sizes or batch.tenants or _waits(batch)):
        raise BadRequest("A batch must be either messages, or `packed` and its columns, not both.")
    if names := batch.tenant_names:
        for name in names[: min(count, _MOST_TENANT_NAMES)]:
            number_of(name)  # remembers it


def _from_events(events: Sequence[pb.Event], start: int, stop: int) -> tuple[bytearray, list[str]]:
    records, class_names = [], []
    try:
        for event in events[start:stop]:
            source, destination = pack_address(event.src_ip), _pack_destination(event.dst_ip)
            id_ = flow_id(event.id, key) if (key := event.key) else event.id
            tenant = number_of(name) if (name := event.tenant) else 0
            numbers = _event_numbers(event)
            wait = _in_range(wait) if (wait := event.wait_seconds) else 0
            rest = id_, tenant, event.size, wait
            records.append(pack_request(source, destination, *numbers, *rest))
            class_names.append(event.traffic_class)
    except (struct.error, BadRequest) as error:
        fault = error if isinstance(error, BadRequest) else _out_of_range(_event_numbers(event))
        raise BadRequest(f"Event {start + len(records) + 1} of {len(events)}: {fault}") from None
    return bytearray().join(records), class_names


def _waits(batch: Batch) -> bytes:
    return batch.waits if isinstance(batch, pb.DecideRequest) else b""


def _in_range(wait_seconds: float) -> float:
    """For single precision. What is negative or not a number stays so, for the engine to refuse."""
    return max(min(wait_seconds, MAX_WAIT_SECONDS), -1)


def _out_of_range(numbers: Sequence[int]) -> str:
    return next(
        f"The {name} {number} is outside 0 to {most}."
        for (name, most), number in zip(_MOST.items(), numbers, strict=False)
        if not 0 <= number <= most
    )


def set_classes(requests: Array, names: Sequence[str], numbers: Mapping[str, int]) -> None:
    """Give each request the number of the class that it names. The others keep their class."""
    classes = requests["class_number"]
    classes[:] = np.frombuffer(bytes(map(numbers.get, names, classes.tobytes())), np.uint8)


def renumber(requests: Array, class_names: Sequence[str], pool: PoolConfig) -> None:
    """Change class numbers from positions in the caller's list to positions in the pool's."""
    if not class_names:
        return
    if len(class_names) >= _NO_SUCH_CLASS:
        raise LimitExceeded(f"A request may list at most {_NO_SUCH_CLASS - 1} class names.")
    names = tuple(class_names)
    if names == pool.class_names:
        return
    theirs = requests["class_number"].tobytes()
    ours = theirs.translate(_numbering(names, pool.class_names))
    if (index := ours.find(_NO_SUCH_CLASS)) >= 0:
        if theirs[index] <= len(names):
            pool.position(names[theirs[index] - 1])  # raises, naming the nearest
        raise BadRequest(
            f"Event {index + 1} of {len(theirs)} has class {theirs[index]}, but the request "
            f"lists only {len(names)} class names."
        )
    requests["class_number"] = np.frombuffer(ours, np.uint8)


def _numbering(theirs: tuple[str, ...], ours: tuple[str, ...]) -> bytes:
    numbers = (ours.index(name) + 1 if name in ours else _NO_SUCH_CLASS for name in theirs)
    return bytes([0, *numbers]).ljust(256, bytes([_NO_SUCH_CLASS]))
