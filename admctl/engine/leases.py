"""Flows in the order they were last heard of, which is the order in which their leases end."""

from admctl.engine.intrinsics import prefetch
from admctl.engine.records import NONE, State
from admctl.engine.table import note_change
from admctl.jit import Array, inline, lean_kernel


@inline
def _link_newest(state: State, row: int) -> None:
    pool, flow = state.pool[0], state.flows[row]
    flow.older, flow.newer = pool.newest, NONE
    if pool.newest == NONE:
        pool.oldest = row
    else:
        state.flows[pool.newest].newer = row
    pool.newest = row


@inline
def begin(state: State, row: int, owner_id: int) -> None:
    pool, flow = state.pool[0], state.flows[row]
    flow.heard_us, flow.epoch, flow.owner_id = pool.now_us, pool.epoch, owner_id
    state.owned[owner_id] += 1
    _link_newest(state, row)
    note_change(state, row)


@inline
def end(state: State, row: int) -> None:
    pool, flow = state.pool[0], state.flows[row]
    state.owned[flow.owner_id] -= 1
    if flow.older == NONE:
        pool.oldest = flow.newer
    else:
        state.flows[flow.older].newer = flow.newer
    if flow.newer == NONE:
        pool.newest = flow.older
    else:
        state.flows[flow.newer].older = flow.older


@inline
def owner_after(state: State, row: int, owner_id: int) -> int:
    """A request that names no owner leaves the flow with its own."""
    return owner_id if owner_id else state.flows[row].owner_id


@inline
def extend(state: State, row: int, owner_id: int) -> None:
    end(state, row)
    begin(state, row, owner_after(state, row, owner_id))


@inline
def prefetch_neighbours(state: State, row: int) -> None:
    """The links lie at the end of a row, so nearly always in the line where the next begins."""
    prefetch(state.flows, state.flows[row].older + 1)
    prefetch(state.flows, state.flows[row].newer + 1)


@inline
def oldest_has_lapsed(state: State) -> bool:
    pool = state.pool[0]
    return pool.oldest != NONE and pool.now_us - state.flows[pool.oldest].heard_us >= pool.lease_us


@lean_kernel
def link_in_order(state: State, rows: Array) -> None:
    state.pool[0].oldest = state.pool[0].newest = NONE
    for row in rows:
        _link_newest(state, row)
