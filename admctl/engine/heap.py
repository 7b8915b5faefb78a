"""A pairing heap whose nodes are rows of an array, so that many heaps can share one.

A heap is known by its root, the node with the least (rank, tie). Inserting takes constant time, and
removing any node takes amortised logarithmic time.
"""

from admctl.core.jit import Array, inline, subroutine
from admctl.engine.intrinsics import at, signed
from admctl.engine.records import NONE


@inline
def insert(nodes: Array, root: int, index: int, rank: int, tie: int) -> int:
    """Returns the new root, as does `remove`."""
    node = at(nodes, index)
    node.rank, node.tie, node.child = rank, tie, NONE
    return _meld(nodes, root, index)


@subroutine
def remove(nodes: Array, root: int, index: int) -> int:
    node = at(nodes, index)
    if index == root:
        root = NONE
    else:
        before = at(nodes, node.before)
        if before.child == index:
            before.child = node.sibling
        else:
            before.sibling = node.sibling
        if node.sibling != NONE:
            at(nodes, node.sibling).before = node.before
    return _meld(nodes, root, _meld_siblings(nodes, signed(node.child)))


@inline
def _meld_siblings(nodes: Array, first: int) -> int:
    """In pairs from the left, and then into one from the right."""
    pairs = root = NONE
    while first != NONE:
        second = signed(at(nodes, first).sibling)
        rest = NONE if second == NONE else signed(at(nodes, second).sibling)
        pair = _meld(nodes, second, first)
        at(nodes, pair).sibling, pairs, first = pairs, pair, rest
    while pairs != NONE:
        pair, pairs = pairs, signed(at(nodes, pairs).sibling)
        root = _meld(nodes, root, pair)
    return root


@inline
def _meld(nodes: Array, one: int, other: int) -> int:
    if one == NONE or other == NONE:
        return max(one, other)
    parent, child = at(nodes, one), at(nodes, other)
    if child.rank < parent.rank or (child.rank == parent.rank and child.tie < parent.tie):
        one, other, parent, child = other, one, child, parent
    child.sibling, child.before = parent.child, one
    if parent.child != NONE:
        at(nodes, parent.child).before = other
    parent.child = other
    return one
