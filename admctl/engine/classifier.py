"""Which class a flow belongs to, in time that does not grow with the number of rules.

For each field, a table gives the classes that the field's value allows, one bit a class. The
lowest bit left after ANDing them is the first match. Small fields index their table directly;
addresses are found by binary search among the edges of the configured networks.
"""

from bisect import bisect_left
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from admctl.config import MAX_CLASSES, PoolConfig
from admctl.core.jit import Array, Record, inline
from admctl.engine.intrinsics import at, lowest_bit, swap_bytes
from admctl.events import MAX_DSCP, MAX_PORT, MAX_PROTOCOL

_TABLES = np.dtype(
    [
        ("class_count", "i8"),
        ("default_position", "i8"),
        ("reads_ports", "?"),
        ("reads_addresses", "?"),
        ("class_ids", "u1", (MAX_CLASSES,)),
        ("dscp", "u8", (MAX_DSCP + 1,)),
        ("protocols", "u8", (MAX_PROTOCOL + 1,)),
        ("src_ports", "u8", (MAX_PORT + 1,)),
        ("dst_ports", "u8", (MAX_PORT + 1,)),
    ],
    align=True,
)
# The classes allowed from this address up to the next edge.
_EDGE = np.dtype([("head", "u8"), ("tail", "u8"), ("classes", "u8")], align=True)


class Classifier(NamedTuple):
    tables: Array  # one record
    sources: Array
    destinations: Array


def build_classifier(config: PoolConfig, class_ids: Sequence[int]) -> Classifier:
    rules = [each.rules for each in config.classes]
    tables = np.zeros(1, _TABLES)
    tables["class_count"], tables["default_position"] = len(rules), config.default_position
    tables["reads_ports"] = any(each.src_ports or each.dst_ports for each in rules)
    tables["reads_addresses"] = any(each.sources or each.destinations for each in rules)
    tables["class_ids"][0, : len(class_ids)] = class_ids
    for name in ("dscp", "protocols", "src_ports", "dst_ports"):
        _mark(tables[name][0], [getattr(each, name) for each in rules])
    tables["dscp"] &= np.uint64(sum(any(each) << position for position, each in enumerate(rules)))
    return Classifier(
        tables,
        _edges([each.sources for each in rules]),
        _edges([each.destinations for each in rules]),
    )


def _mark(table: Array, spans_by_class: list[list[range]]) -> None:
    table[:] = sum(1 << position for position, spans in enumerate(spans_by_class) if not spans)
    for position, spans in enumerate(spans_by_class):
        for span in spans:
            table[span.start : span.stop] |= np.uint64(1 << position)


def _edges(spans_by_class: list[list[range]]) -> Array:
    ends = {end for spans in spans_by_class for span in spans for end in (span.start, span.stop)}
    starts = sorted({0, *ends} - {1 << 128})
    edges = np.array([(*divmod(start, 1 << 64), 0) for start in starts], _EDGE)
    _mark(
        edges["classes"],
        [
            [
                range(bisect_left(starts, span.start), bisect_left(starts, span.stop))
                for span in spans
            ]
            for spans in spans_by_class
        ],
    )
    return edges


@inline
def _classes_at(edges: Array, head: int, tail: int) -> int:
    address = (swap_bytes(head), swap_bytes(tail))
    low, high = 0, len(edges)
    while high - low > 1:
        middle = (low + high) >> 1
        if (at(edges, middle).head, at(edges, middle).tail) <= address:
            low = middle
        else:
            high = middle
    return at(edges, low).classes


@inline
def position_of(classifier: Classifier, event: Record) -> int:
    """Where the event's class is listed: the one it names, else the first that it matches."""
    if event.class_number:
        return event.class_number - 1
    tables = classifier.tables[0]
    matches = tables.dscp[event.dscp] & tables.protocols[event.protocol]
    if tables.reads_ports:
        matches &= tables.src_ports[event.src_port] & tables.dst_ports[event.dst_port]
    if tables.reads_addresses and matches:
        matches &= _classes_at(classifier.sources, event.src_head, event.src_tail)
        matches &= _classes_at(classifier.destinations, event.dst_head, event.dst_tail)
    return lowest_bit(matches) if matches else tables.default_position


@inline
def class_id_of(classifier: Classifier, event: Record) -> Any:
    return np.int64(at(classifier.tables[0].class_ids, position_of(classifier, event)))
