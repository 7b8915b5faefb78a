"""What comes next among many timers: a tournament tree.

Node 1 is the root, the second half of the array are the timers, and every other node copies the
earlier of its two children. Setting a timer walks one path of known length whose addresses do not
depend on the data, so unlike a heap it mispredicts no branch and overlaps its cache misses.
"""

import numpy as np

from admctl.core.jit import Array, Record, inline
from admctl.engine.intrinsics import choose
from admctl.engine.records import NEVER

# Of two timers due at once, the lower ticket comes first.
_NODE = np.dtype([("due_us", "i8"), ("ticket", "i8")], align=True)


def new_agenda(due_us: Array, tickets: Array, timers: int) -> Array:
    """Room for `timers`, rounded up to a power of two. Those not given are never due."""
    width = 1 << (timers - 1).bit_length()
    nodes = np.zeros(2 * width, _NODE)
    nodes["due_us"] = NEVER
    given = nodes[width : width + len(due_us)]
    given["due_us"], given["ticket"] = due_us, tickets
    while width > 1:
        left, right = nodes[width : 2 * width : 2], nodes[width + 1 : 2 * width : 2]
        right_wins = right["due_us"] - (right["ticket"] < left["ticket"]) < left["due_us"]
        width //= 2
        nodes[width : 2 * width] = np.where(right_wins, right, left)
    return nodes


def doubled(agenda: Array) -> Array:
    timers = agenda[len(agenda) // 2 :]
    return new_agenda(timers["due_us"], timers["ticket"], len(agenda))


@inline
def earliest(agenda: Array) -> Record:
    return agenda[1]


@inline
def timer_of(agenda: Array, timer: int) -> Record:
    return agenda[len(agenda) // 2 + timer]


@inline
def set_timer(agenda: Array, timer: int, due_us: int, ticket: int) -> None:
    node = np.uint64(len(agenda) // 2 + timer)
    one = np.uint64(1)
    agenda[node].due_us, agenda[node].ticket = due_us, ticket
    while node > one:
        rival = agenda[node ^ one]
        rival_wins = rival.due_us - (rival.ticket < ticket) < due_us
        due_us = choose(rival_wins, rival.due_us, due_us)
        ticket = choose(rival_wins, rival.ticket, ticket)
        node >>= one
        agenda[node].due_us, agenda[node].ticket = due_us, ticket
