"""The decision log: a ring of arrivals and departures, and all that a learner may know.

Entries are numbered from the pool's first, and a departure points back at the entry that gave
the flow its slot. A flow that waits is logged when its wait ends. There are no addresses. The ring
and its length share one buffer, so that another process can read while the engine writes.
"""

import mmap
from typing import Any

import numpy as np

from admctl.core.jit import Array, inline, plain_or_inline
from admctl.engine.intrinsics import at
from admctl.engine.records import Claim, State

# The kinds of entry. Ask about them through the predicates below, never by their order.
REJECTED = 0
ADMITTED = 1
READMITTED = 2  # a retry of a flow logged as rejected, so no new arrival
ADOPTED = 3
RELEASED = 4  # `held_us` is the flow's duration
LOST = 5  # expired or dropped; it lasted at least `held_us`
ADOPTED_LEFT = 6  # `held_us` counts only from its adoption
SHADOWED = 7  # rejected, but shadow mode let it through; it holds no slot
SHADOW_RELEASED = 8  # as RELEASED, of such a flow
SHADOW_LOST = 9  # as LOST, of such a flow
GROWN = 10  # a live flow took `size` more slots
SHRUNK = 11  # or gave so many back
KINDS = 12

ENTRY = np.dtype(
    [
        ("time_us", "<i8"),
        ("held_us", "<f4"),  # for a decision: how long the flow had waited
        # For an end or a resize: entries since the flow was let through. For a decision: how many
        # milliseconds the flow was willing to wait.
        ("back", "<i4"),
        ("occupancy", "<i4"),  # just before this entry
        ("class_id", "u1"),
        ("kind", "u1"),
        ("cause", "u1"),  # for a rejection
        ("size", "<i4"),
        ("source", "<u4"),  # a keyed mark; 0 if the flow has none, or the pool does not count them
        ("source_slots", "<i4"),  # held by that source in that class, just before this entry
    ],
    align=True,
)
FAR_BACK = 2**31 - 1  # the most that `back` says

_HEADER_BYTES = 64
_FEWEST_ENTRIES = 1 << 20
_MOST_ENTRIES = 1 << 22

Buffer = mmap.mmap | Array


# Each predicate takes one kind or an array of them, in Python or in a kernel.


@plain_or_inline
def is_rejection(kind: Any) -> Any:
    return (kind == REJECTED) | (kind == SHADOWED)


@plain_or_inline
def is_arrival(kind: Any) -> Any:
    """New demand, whether admitted or not."""
    return is_rejection(kind) | (kind == ADMITTED)


@plain_or_inline
def is_decision(kind: Any) -> Any:
    return is_arrival(kind) | (kind == READMITTED)


@plain_or_inline
def takes_slots(kind: Any) -> Any:
    return (kind == ADMITTED) | (kind == READMITTED) | (kind == ADOPTED)


@plain_or_inline
def frees_slots(kind: Any) -> Any:
    return (kind == RELEASED) | (kind == LOST) | (kind == ADOPTED_LEFT)


@plain_or_inline
def is_end(kind: Any) -> Any:
    """A flow left, with or without slots. Such an entry has `held_us` and `back`."""
    return frees_slots(kind) | (kind == SHADOW_RELEASED) | (kind == SHADOW_LOST)


@plain_or_inline
def is_measured(kind: Any) -> Any:
    """An end whose `held_us` is the flow's whole duration."""
    return (kind == RELEASED) | (kind == SHADOW_RELEASED)


@plain_or_inline
def is_resize(kind: Any) -> Any:
    return (kind == GROWN) | (kind == SHRUNK)


@plain_or_inline
def flow_change(kind: Any) -> Any:
    """1, -1 or 0: what the entry did to the number of flows that hold slots."""
    return 1 * takes_slots(kind) - 1 * frees_slots(kind)


@plain_or_inline
def slot_change(kind: Any) -> Any:
    """1, -1 or 0: what the entry did to occupancy, for each slot of its size."""
    return flow_change(kind) + 1 * (kind == GROWN) - 1 * (kind == SHRUNK)


def buffer_bytes(flows: int) -> int:
    """Room for so many flows to turn over four times, within the fewest and most entries."""
    entries = min(max(1 << (8 * flows - 1).bit_length(), _FEWEST_ENTRIES), _MOST_ENTRIES)
    return _HEADER_BYTES + entries * ENTRY.itemsize


class DecisionLog:
    def __init__(self, buffer: Buffer) -> None:
        self.buffer = buffer
        raw = np.frombuffer(buffer, np.uint8)
        self.length, self._first_kept = raw[:16].view(np.int64).reshape(2, 1)
        self.ring = raw[_HEADER_BYTES:].view(ENTRY)

    @property
    def end(self) -> int:
        """The number that the next entry will get."""
        return int(self.length[0])

    @property
    def start(self) -> int:
        """The oldest entry that is safe to read: the next write lands on the one before."""
        return max(int(self._first_kept[0]), self.end - len(self.ring) + 1)

    def read(self, start: int, end: int) -> Array:
        """A copy of the entries up to `end`, from `start` or the oldest that is still kept."""
        start = min(max(start, self.start), end)
        entries = np.empty(end - start, ENTRY)
        for ring_part, part in self._spans(start, entries):
            part[:] = ring_part
        overwritten_meanwhile = max(self.start - start, 0)
        return entries[overwritten_meanwhile:]

    def write(self, start: int, entries: Array) -> None:
        """Put back entries that were read, oldest first. A gap loses all that came before it."""
        if start > self.end:
            self._first_kept[0] = start
        end = start + len(entries)
        kept = np.ascontiguousarray(entries[-len(self.ring) :])
        for ring_part, part in self._spans(end - len(kept), kept):
            ring_part[:] = part
        self.length[0] = max(self.end, end)

    def restore(self, start: int, end: int) -> None:
        """Say which entries the ring holds, after filling it directly."""
        self._first_kept[0], self.length[0] = start, end

    def _spans(self, start: int, entries: Array) -> list[tuple[Array, Array]]:
        """The ring's bytes beside those of `entries`, split where the ring wraps."""
        ring, flat = self.ring.view(np.uint8), entries.view(np.uint8)
        tail = ring[start % len(self.ring) * ENTRY.itemsize :][: len(flat)]
        return [(tail, flat[: len(tail)]), (ring[: len(flat) - len(tail)], flat[len(tail) :])]


@inline
def append(state: State, kind: int, claim: Claim, cause: int, held_us: int, back: int) -> int:
    """Log what is about to happen to the pool, and return the entry's number."""
    pool, index = state.pool[0], state.log_length[0]
    entry = at(state.log, index & (len(state.log) - 1))
    entry.time_us, entry.occupancy = pool.now_us, pool.occupancy
    entry.kind, entry.class_id, entry.size, entry.cause = kind, claim.class_id, claim.size, cause
    entry.source, entry.source_slots = claim.source & 0xFFFF_FFFF, claim.source_slots
    entry.held_us, entry.back = held_us, min(back, FAR_BACK)
    state.log_length[0] = index + 1
    return index
