"""Flows in the order they were last heard of, which is the order in which their leases end."""

from admctl.core.jit import Array, inline, lean_kernel
from admctl.engine.intrinsics import at, prefetch
from admctl.engine.records import NEVER, NONE, State
from admctl.engine.table import mark_changed


@inline
def _link_newest(state: State, row: int) -> None:
    pool, flow = state.pool[0], at(state.flows, row)
    flow.older, flow.newer = pool.newest, NONE
    if pool.newest == NONE:
        pool.oldest = row
    else:
        at(state.flows, pool.newest).newer = row
    pool.newest = row


@inline
def begin(state: State, row: int, owner_id: int) -> None:
    pool, flow = state.pool[0], at(state.flows, row)
    flow.heard_us, flow.epoch, flow.owner_id = pool.now_us, pool.epoch, owner_id
    state.owned[owner_id] += 1
    _link_newest(state, row)
    mark_changed(state, row)


@inline
def end(state: State, row: int) -> None:
    pool, flow = state.pool[0], at(state.flows, row)
    state.owned[flow.owner_id] -= 1
    if flow.older == NONE:
        pool.oldest = flow.newer
    else:
        at(state.flows, flow.older).newer = flow.newer
    if flow.newer == NONE:
        pool.newest = flow.older
    else:
        at(state.flows, flow.newer).older = flow.older


@inline
def owner_after(state: State, row: int, owner_id: int) -> int:
    """A request that names no owner leaves the flow with its own."""
    return owner_id if owner_id else at(state.flows, row).owner_id


@inline
def extend(state: State, row: int, owner_id: int) -> None:
    end(state, row)
    begin(state, row, owner_after(state, row, owner_id))


@inline
def prefetch_neighbours(state: State, row: int) -> None:
    prefetch(state.flows, at(state.flows, row).older, 0)
    prefetch(state.flows, at(state.flows, row).newer, 0)


@inline
def next_lapse_us(state: State) -> int:
    pool = state.pool[0]
    return NEVER if pool.oldest == NONE else at(state.flows, pool.oldest).heard_us + pool.lease_us


@lean_kernel
def link_in_order(state: State, rows: Array) -> None:
    state.pool[0].oldest = state.pool[0].newest = NONE
    for row in rows:
        _link_newest(state, row)
