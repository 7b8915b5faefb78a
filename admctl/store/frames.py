"""The kernels that copy rows and log entries into a frame, and back."""

import math

from admctl.engine import log
from admctl.engine.intrinsics import prefetch
from admctl.engine.records import FREE, LIVE, SHADOWED
from admctl.jit import Array, Record, inline, lean_kernel
from admctl.store.layout import (
    ENTRY,
    ENTRY_BYTES,
    FRAME,
    FRAME_BYTES,
    FREED,
    FREED_BYTES,
    ROW,
    ROW_BYTES,
)

_LOOK_AHEAD = 16


@inline
def _copy_flow(source: Record, target: Record) -> None:
    target.src_head, target.src_tail = source.src_head, source.src_tail
    target.dst_head, target.dst_tail = source.dst_head, source.dst_tail
    target.src_port, target.dst_port = source.src_port, source.dst_port
    target.protocol, target.id = source.protocol, source.id
    target.class_id, target.owner_id = source.class_id, source.owner_id
    target.started_us, target.heard_us = source.started_us, source.heard_us
    target.log_index, target.status = source.log_index, source.status


@inline
def _copy_entry(source: Record, target: Record) -> None:
    target.time_us, target.held_us, target.back = source.time_us, source.held_us, source.back
    target.occupancy, target.class_id, target.kind = source.occupancy, source.class_id, source.kind


@inline
def _parts(frame: Array, entries: int, rows: int, freed: int) -> tuple[Array, Array, Array]:
    rows_at = FRAME_BYTES + entries * ENTRY_BYTES
    freed_at = rows_at + rows * ROW_BYTES
    return (
        frame[FRAME_BYTES:rows_at].view(ENTRY),
        frame[rows_at:freed_at].view(ROW),
        frame[freed_at : freed_at + freed * FREED_BYTES].view(FREED),
    )


@lean_kernel
def pack(
    frame: Array,
    flows: Array,
    rows: Array,
    heard_by_us: int,
    ring: Array,
    first_entry: int,
    entries: int,
) -> tuple[int, int]:
    """Copy log entries and the listed rows, but for flows heard of later than `heard_by_us`.

    Marks the rows unchanged, and returns how many it stored in full and how many as free.
    """
    held = freed = 0
    for row in rows:
        flow = flows[row]
        flow.changed = False
        freed += flow.status == FREE
        held += (flow.status != FREE) & (flow.heard_us <= heard_by_us)
    stored_entries, stored_rows, stored_freed = _parts(frame, entries, held, freed)
    for index in range(entries):
        _copy_entry(ring[(first_entry + index) & (len(ring) - 1)], stored_entries[index])
    held = freed = 0
    for row in rows:
        flow = flows[row]
        if flow.status == FREE:
            stored_freed[freed].row = row
            freed += 1
        elif flow.heard_us <= heard_by_us:
            _copy_flow(flow, stored_rows[held])
            stored_rows[held].row = row
            held += 1
    return held, freed


@inline
def _unpack_rows(header: Record, stored_rows: Array, flows: Array) -> int:
    unsound = 0
    for index in range(len(stored_rows)):
        prefetch(flows, stored_rows[min(index + _LOOK_AHEAD, len(stored_rows) - 1)].row, 0)
        stored = stored_rows[index]
        in_order = 0 <= stored.started_us <= stored.heard_us <= header.now_us
        if in_order and stored.row < header.rows_used and LIVE <= stored.status <= SHADOWED:
            _copy_flow(stored, flows[stored.row])
            flows[stored.row].size = 1
        else:
            unsound += 1
    return unsound


@inline
def _unpack_entries(header: Record, stored_entries: Array, ring: Array, numbers: Array) -> int:
    unsound = 0
    for index in range(len(stored_entries)):
        stored, number = stored_entries[index], header.first_entry + index
        if not (
            stored.kind < log.KINDS
            and 0 <= stored.time_us <= header.now_us
            and 0 <= stored.occupancy <= header.rows_used
            and 0 <= stored.held_us < math.inf
            and stored.back >= 0
        ):
            unsound += 1
        elif number >= header.log_end - len(ring):
            place = number & (len(ring) - 1)
            _copy_entry(stored, ring[place])
            ring[place].size, numbers[place] = 1, number
    return unsound


@lean_kernel
def unpack(chunk: Array, offsets: Array, flows: Array, ring: Array, numbers: Array) -> int:
    """Apply the frames at these offsets, and count the records in them that make no sense.

    Each frame must lie within the chunk, and `flows` have room for its `rows_used`. `numbers`
    gets the number of the entry in each place of the ring.
    """
    unsound = 0
    for offset in offsets:
        frame = chunk[offset:]
        header = frame[:FRAME_BYTES].view(FRAME)[0]
        entries, rows, freed = _parts(frame, header.entries, header.rows, header.freed)
        unsound += _unpack_entries(header, entries, ring, numbers)
        unsound += _unpack_rows(header, rows, flows)
        for index in range(len(freed)):
            if freed[index].row < header.rows_used:
                flows[freed[index].row].status = FREE
            else:
                unsound += 1
    return unsound


@lean_kernel
def unbroken_since(ring: Array, numbers: Array, end: int, now_us: int) -> int:
    """The first entry from which the log runs to its end with none missing or out of order."""
    start = end
    while start > 0:
        place = (start - 1) & (len(ring) - 1)
        if numbers[place] != start - 1 or ring[place].time_us > now_us:
            break
        start, now_us = start - 1, ring[place].time_us
    return start
