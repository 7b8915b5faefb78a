"""Adds up flows by who holds them, in two parts: a quick copy of some rows, made between
decisions, and the sorting, which any thread may do as it reads only the copies.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from admctl.core.jit import Array, lean_kernel
from admctl.engine import sources
from admctl.engine.records import State

BY_SOURCE, BY_CLASS, BY_OWNER = range(3)


class Holdings(NamedTuple):
    """Columns, with a place for each flow or for each holder."""

    holder: Array  # the source's hash, or the id of the class or owner
    slots: Array
    started_us: Array
    tenant: Array
    src_head: Array
    src_tail: Array


class Ranking(NamedTuple):
    top: Holdings  # most slots first, each with its oldest flow's start
    flows: Array  # how many each of those has
    holder_count: int
    slots: int  # of all holders


def copy_rows(state: State, rows: Array, by: int) -> Holdings:
    copy = Holdings(*np.empty((3, len(rows)), np.int64), *np.empty((3, len(rows)), np.uint64))
    _copy_rows(state, rows, by, copy)
    return copy


@lean_kernel
def _copy_rows(state: State, rows: Array, by: int, copy: Holdings) -> None:
    for place, row in enumerate(rows):
        flow = state.flows[row]
        if by == BY_SOURCE:
            copy.holder[place] = sources.source_of(state, flow)
        else:
            copy.holder[place] = flow.class_id if by == BY_CLASS else flow.owner_id
        copy.slots[place], copy.started_us[place] = flow.size, flow.started_us
        copy.tenant[place] = flow.tenant
        copy.src_head[place], copy.src_tail[place] = flow.src_head, flow.src_tail


def rank(copies: Sequence[Holdings], most: int) -> Ranking:
    flows = Holdings(*map(np.concatenate, zip(*copies, strict=True)))
    order = np.argsort(flows.holder)
    firsts = np.flatnonzero(np.diff(flows.holder[order], prepend=-1))
    slots = np.add.reduceat(flows.slots[order], firsts)
    started_us = np.minimum.reduceat(flows.started_us[order], firsts)
    top = np.argsort(-slots, kind="stable")[:most]
    one_flow_each = Holdings(*(column[order[firsts[top]]] for column in flows))
    return Ranking(
        one_flow_each._replace(slots=slots[top], started_us=started_us[top]),
        np.diff(firsts, append=len(order))[top],
        len(firsts),
        int(slots.sum()),
    )
