"""The waiting flows, in the order in which they are served, and by deadline.

Within a class, each source's waiters form a lane, oldest first, and the lanes' heads form a heap.
Under fair share the source that holds least is on top, and otherwise the oldest head. A lane whose
source is at its cap is parked at the bottom, where it blocks no one. So finding the next flow never
walks the queue, however long it is.
"""

from admctl.config import MAX_WAITING
from admctl.core.jit import Array, inline, subroutine
from admctl.engine import heap, sources, tenants
from admctl.engine.growing import sparse_zeros
from admctl.engine.intrinsics import at, rarely, signed
from admctl.engine.records import ENDING, LINK, NEVER, NODE, NONE, WAITER, Claim, State

_PARKED = NEVER  # as a rank
_LANE_BIT = 1 << 8  # flipped in a source, it names the bucket that holds its lane's head


def new_arrays() -> dict[str, Array]:
    dtypes = {"waiters": WAITER, "turns": NODE, "deadlines": NODE, "ages": LINK, "lanes": LINK}
    arrays = {name: sparse_zeros(MAX_WAITING + 1, dtype) for name, dtype in dtypes.items()}
    # A kernel stops once MAX_WAITING have ended, and as many again may end in its last step.
    return arrays | {"endings": sparse_zeros(2 * (MAX_WAITING + 1), ENDING)}


@inline
def new_waiter(state: State) -> int:
    pool = state.pool[0]
    index: int = pool.first_free_waiter
    if index == NONE:
        index, pool.waiters_used = pool.waiters_used, pool.waiters_used + 1
    else:
        pool.first_free_waiter = at(state.ages, index).next
    return index


@inline
def free_waiter(state: State, index: int) -> None:
    at(state.ages, index).next = state.pool[0].first_free_waiter
    state.pool[0].first_free_waiter = index


@subroutine
def add(state: State, index: int) -> None:
    """Put a waiter behind the others of its class and its source."""
    pool, waiter = state.pool[0], at(state.waiters, index)
    tally = at(state.classes, waiter.class_id)
    _count(state, index, 1)
    deadline_us = waiter.since_us + waiter.patience_us
    pool.soonest = heap.insert(state.deadlines, pool.soonest, index, deadline_us, waiter.ticket)
    tally.oldest_waiter = _append(state.ages, tally.oldest_waiter, index)
    head = lane_head(state, waiter.class_id, waiter.source)
    if _append(state.lanes, head, index) == index:
        _set_lane_head(state, waiter.class_id, waiter.source, index)
        _line_up(state, index)
        waiter.lane_length, tally.lanes = 1, tally.lanes + 1
    else:
        at(state.waiters, head).lane_length += 1


@subroutine
def remove(state: State, index: int) -> None:
    pool, waiter = state.pool[0], at(state.waiters, index)
    tally = at(state.classes, waiter.class_id)
    _count(state, index, -1)
    pool.soonest = heap.remove(state.deadlines, pool.soonest, index)
    tally.oldest_waiter = _unlink(state.ages, tally.oldest_waiter, index)
    head = lane_head(state, waiter.class_id, waiter.source)
    at(state.waiters, head).lane_length -= 1
    heir = _unlink(state.lanes, head, index)
    if heir != head:
        tally.next_waiter = heap.remove(state.turns, tally.next_waiter, index)
        _set_lane_head(state, waiter.class_id, waiter.source, heir)
        if heir == NONE:
            tally.lanes -= 1
        else:
            at(state.waiters, heir).lane_length = waiter.lane_length
            _line_up(state, heir)


@subroutine
def reorder(state: State) -> None:
    """Call this after each change in a source's slots, while any flow is waiting."""
    pool = state.pool[0]
    if pool.moved_source and pool.caps_sources:
        for class_id in pool.class_ids[: pool.class_count]:
            _rerank(state, signed(class_id), pool.moved_source)
    elif pool.moved_source:
        _rerank(state, pool.moved_class, pool.moved_source)
    pool.moved_source = sources.NO_SOURCE


@subroutine
def _rerank(state: State, class_id: int, source: int) -> None:
    tally = at(state.classes, class_id)
    head = lane_head(state, class_id, source) if tally.waiting else NONE
    if head != NONE and _rank(state, head) != at(state.turns, head).rank:
        tally.next_waiter = heap.remove(state.turns, tally.next_waiter, head)
        _line_up(state, head)


@inline
def has_any(state: State) -> bool:
    return state.uses.waits and rarely(state.pool[0].waiting)


@inline
def next_deadline_us(state: State) -> int:
    pool = state.pool[0]
    return at(state.deadlines, pool.soonest).rank if has_any(state) else NEVER


@inline
def is_parked(state: State, head: int) -> bool:
    return at(state.turns, head).rank == _PARKED


@inline
def newest_of(state: State, class_id: int) -> int:
    return signed(at(state.ages, at(state.classes, class_id).oldest_waiter).previous)


@inline
def lane_head(state: State, class_id: int, source: int) -> int:
    if source == sources.NO_SOURCE:
        return at(state.classes, class_id).sourceless_lane
    return sources.value_of(state, source ^ _LANE_BIT, class_id) - 1


@inline
def _set_lane_head(state: State, class_id: int, source: int, head: int) -> None:
    if source == sources.NO_SOURCE:
        at(state.classes, class_id).sourceless_lane = head
    else:
        sources.set_value(state, source ^ _LANE_BIT, class_id, head + 1)


@inline
def _line_up(state: State, head: int) -> None:
    waiter = at(state.waiters, head)
    tally, rank = at(state.classes, waiter.class_id), _rank(state, head)
    tally.next_waiter = heap.insert(state.turns, tally.next_waiter, head, rank, waiter.ticket)


@inline
def _rank(state: State, head: int) -> int:
    waiter = at(state.waiters, head)
    if waiter.source == sources.NO_SOURCE:
        return 0
    held = sources.value_of(state, waiter.source, waiter.class_id)
    claim = Claim(waiter.class_id, waiter.size, waiter.source, 0, held)
    if held + waiter.size > tenants.most_in_class(state, claim):
        return _PARKED
    return held * state.pool[0].fair_share


@inline
def _count(state: State, index: int, sign: int) -> None:
    pool, waiter = state.pool[0], at(state.waiters, index)
    at(state.classes, waiter.class_id).waiting += sign
    pool.waiting += sign
    state.owned[waiter.request.owner_id].waiting += sign


# Circular lists, each known by its first member. Both functions return the new first.


@inline
def _append(links: Array, first: int, index: int) -> int:
    if first == NONE:
        first = at(links, index).previous = index
    last = at(links, first).previous
    at(links, index).previous, at(links, index).next = last, first
    at(links, last).next = at(links, first).previous = index
    return first


@inline
def _unlink(links: Array, first: int, index: int) -> int:
    previous, following = at(links, index).previous, signed(at(links, index).next)
    at(links, previous).next, at(links, following).previous = following, previous
    if index != first:
        return first
    return NONE if following == index else following
