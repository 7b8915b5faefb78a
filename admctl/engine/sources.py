"""How many slots each source holds in each class.

A flow's source is its tenant, or else the leading bits of its source address. It is known here
only by a hash under a secret key. The counts are a second `index`, with a bucket for each source
and class that holds slots, one for the source's total if that is capped, and one for each of
`queue`'s lanes. So it has at most two for each row, and grows in step with the flows' index.
"""

from typing import Any

import numpy as np

from admctl.core.jit import Array, Record, inline, lean_kernel, plain_or_inline
from admctl.engine import index
from admctl.engine.intrinsics import at, signed
from admctl.engine.records import LIVE, LIVE_ADOPTED, Claim, State
from admctl.engine.table import mix, spread
from admctl.events import IPV4_PREFIX

NO_SOURCE = 0

_LOW_HALF = np.uint64(0xFFFF_FFFF)
_IPV4_TAIL = np.uint64(int.from_bytes(IPV4_PREFIX[8:], "little"))
_CLASS_BITS = 0xFF
_TOTAL_BIT = 1 << 9  # flipped in a source, it names the bucket of its slots in all classes


def masks(prefixes: tuple[int, int]) -> list[int]:
    """The words of an address that make a source: IPv4's tail, then IPv6's head and tail."""
    leading = (96 + prefixes[0], prefixes[1])
    packed = b"".join((2**128 - 2 ** (128 - bits)).to_bytes(16) for bits in leading)
    words: list[int] = np.frombuffer(packed, "<u8")[1:].tolist()
    return words


@plain_or_inline
def _is_ipv4(head: Any, tail: Any) -> Any:
    return (head == 0) & (tail & _LOW_HALF == _IPV4_TAIL)


@inline
def _network(pool: Record, head: Any, tail: Any) -> tuple[Any, Any]:
    """An address without the bits that do not tell sources apart."""
    if _is_ipv4(head, tail):
        return head, tail & pool.source_masks[0]
    return head & pool.source_masks[1], tail & pool.source_masks[2]


def in_network(state: State, flows: Array, head: Any, tail: Any) -> Any:
    """Which of these rows or events have an address that makes one source with the given one."""
    ipv4_mask, head_mask, tail_mask = state.pool[0]["source_masks"]
    heads, tails = flows["src_head"], flows["src_tail"]
    if _is_ipv4(head, tail):
        return _is_ipv4(heads, tails) & ((tails ^ tail) & ipv4_mask == 0)
    is_ipv6 = ~_is_ipv4(heads, tails) & (heads | tails != 0)
    return is_ipv6 & ((heads ^ head) & head_mask | (tails ^ tail) & tail_mask == 0)


@inline
def source_of(state: State, flow: Record) -> int:
    """A positive 63-bit hash, or NO_SOURCE. `flow` is a request or a row."""
    pool = state.pool[0]
    if flow.tenant:
        word = mix(flow.tenant, np.uint64(0), pool.source_key, 1)
    elif flow.src_head | flow.src_tail:
        head, tail = _network(pool, flow.src_head, flow.src_tail)
        word = mix(head, tail, pool.source_key, 0)
    else:
        return NO_SOURCE
    return signed(spread(word) >> np.uint64(1)) | 1


@inline
def _tag(source: int, class_id: int) -> int:
    """With the bucket's hash, 55 bits of the source: too many for two to be taken for one."""
    return source & 0xFFFF_FFFF & ~_CLASS_BITS | class_id


@inline
def prefetch_bucket(state: State, source: int) -> None:
    index.prefetch_probe(state, state.source_buckets, source >> 32)


@inline
def claim_of(state: State, flow: Record, class_id: int, size: int) -> Claim:
    """What a flow asks for or holds, with its source if the pool counts them."""
    source = source_of(state, flow) if state.uses.sources else NO_SOURCE
    if source == NO_SOURCE:
        return Claim(class_id, size, NO_SOURCE, 0, 0)
    bucket = _find(state, source, class_id)
    return Claim(class_id, size, source, bucket, signed(at(state.source_buckets, bucket).value))


@inline
def _find(state: State, source: int, class_id: int) -> int:
    """Its bucket, or the empty one where it belongs."""
    hashed, tag = source >> 32, _tag(source, class_id)
    bucket = index.home(state, hashed)
    while at(state.source_buckets, bucket).value:
        entry = at(state.source_buckets, bucket)
        if (entry.hash == hashed) & (entry.tag == tag):
            break
        bucket += 1
    return bucket


@inline
def value_of(state: State, source: int, class_id: int) -> int:
    return signed(at(state.source_buckets, _find(state, source, class_id)).value)


@inline
def total_of(state: State, source: int) -> int:
    return value_of(state, source ^ _TOTAL_BIT, 0)


@inline
def set_value(state: State, source: int, class_id: int, value: int) -> None:
    _put(state, _find(state, source, class_id), source, class_id, value)


@inline
def claim_in(state: State, flow: Record) -> Claim:
    return claim_of(state, flow, signed(flow.class_id), signed(flow.size))


@inline
def count(state: State, claim: Claim, sign: int) -> None:
    """Count a claim in (1) or out (-1). No other may have been counted since it was made."""
    if claim.source != NO_SOURCE:
        slots = claim.source_slots + sign * claim.size
        _put(state, claim.bucket, claim.source, claim.class_id, slots)
        if state.pool[0].caps_sources:
            bucket = _find(state, claim.source ^ _TOTAL_BIT, 0)
            total = at(state.source_buckets, bucket).value + sign * claim.size
            _put(state, bucket, claim.source ^ _TOTAL_BIT, 0, total)


@inline
def _put(state: State, bucket: int, source: int, class_id: int, value: int) -> None:
    if value > 0:
        entry = at(state.source_buckets, bucket)
        entry.hash, entry.tag, entry.value = source >> 32, _tag(source, class_id), value
    else:
        index.empty(state, state.source_buckets, bucket)


@lean_kernel
def count_all(state: State) -> None:
    """Fill empty buckets from the rows."""
    rows = state.pool[0].rows_used
    for row in range(rows):
        flow, ahead = state.flows[row], state.flows[min(row + 16, rows - 1)]
        prefetch_bucket(state, source_of(state, ahead))
        if LIVE <= flow.status <= LIVE_ADOPTED:
            count(state, claim_in(state, flow), 1)
