"""A binary heap of timers. Of two that are due at once, that of the earlier flow comes first."""

import numpy as np

from admctl.core.jit import Array, Record, inline

TIMER = np.dtype([("due_us", "i8"), ("flow", "i8")])


@inline
def push(heap: Array, length: int, due_us: int, flow: int) -> None:
    hole = length
    while hole and _is_before(due_us, flow, heap[(hole - 1) >> 1]):
        heap[hole] = heap[(hole - 1) >> 1]
        hole = (hole - 1) >> 1
    heap[hole].due_us, heap[hole].flow = due_us, flow


@inline
def pop(heap: Array, length: int) -> int:
    """The first timer's flow. Its hole sinks to a leaf, and the last timer rises from there."""
    first, hole, last = heap[0].flow, 0, length - 1
    while 2 * hole + 2 < last:
        child = 2 * hole + 1
        child += _is_before(heap[child + 1].due_us, heap[child + 1].flow, heap[child])
        heap[hole] = heap[child]
        hole = child
    if 2 * hole + 1 < last:
        heap[hole] = heap[2 * hole + 1]
        hole = 2 * hole + 1
    push(heap, hole, heap[last].due_us, heap[last].flow)
    return first


@inline
def _is_before(due_us: int, flow: int, timer: Record) -> bool:
    return due_us - (flow < timer.flow) < timer.due_us
