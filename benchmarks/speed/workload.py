"""The flows that every server is given, and the check of its answers."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from admctl.config import MAX_CAPACITY
from admctl.core.jit import Array
from admctl.engine.records import EVENT_DTYPE
from admctl.events import IPV4_PREFIX, Op, Outcome, pack_address, unpack_address
from benchmarks.speed.figures import require

CLASSES = {"voice": (20, 46), "video": (15, 34), "web": (4, 18), "bulk": (3, 0)}  # reward, DSCP
BURST = 1024  # new flows that may join the live ones

_TCP = 6
_MOST_REJECTED = 0.01


def capacity_for(live: int) -> int:
    return min(live + live // 8 + 2 * BURST, MAX_CAPACITY)


def pool_toml(capacity: int, settings: str = "") -> str:
    classes = (
        f'[[pool.class]]\nname = "{name}"\nreward = {reward}\ndscp = [{dscp}]\n'
        for name, (reward, dscp) in CLASSES.items()
    )
    return f'[[pool]]\nname = "uplink"\ncapacity = {capacity}\n{settings}\n{"".join(classes)}'


def events_for(numbers: Array, op: Op, id_: int = 0) -> Array:
    """A flow's number decides its 5-tuple and DSCP, and can be read back from its address."""
    events = np.zeros(len(numbers), EVENT_DTYPE)
    events["src_ip"][:, :12] = list(IPV4_PREFIX)
    events["src_ip"][:, 12:] = numbers.astype(">u4").view(np.uint8).reshape(-1, 4)
    events["dst_ip"] = list(pack_address("192.0.2.1"))
    events["src_port"], events["dst_port"] = 1024 + numbers % 60_000, 443
    events["protocol"], events["op"], events["id"] = _TCP, op, id_
    events["dscp"] = np.take([dscp for _, dscp in CLASSES.values()], numbers % len(CLASSES))
    return events


def flow_numbers(events: Array) -> Array:
    return np.ascontiguousarray(events["src_ip"][:, 12:]).view(">u4").ravel()


def five_tuples(events: Array) -> Iterator[dict[str, Any]]:
    """As callers hold them, with addresses in text."""
    columns: dict[str, Any] = {
        **{end: map(unpack_address, map(bytes, events[end])) for end in ("src_ip", "dst_ip")},
        **{field: events[field].tolist() for field in ("src_port", "dst_port", "protocol")},
    }
    return (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))


def in_batches(events: Array, size: int) -> list[Array]:
    return [events[start : start + size] for start in range(0, len(events), size)]


class Workload:
    """A steady number of live flows, which end in random order, each replaced by a new one."""

    def __init__(self, live: int, id_: int = 0) -> None:
        self._id = id_  # of every flow
        self._random = np.random.default_rng(0)
        self._live = np.arange(live)
        self._issued = live
        self._holds_slot = np.zeros(0, bool)  # by flow number, as the server has answered

    @property
    def occupancy(self) -> int:
        return int(np.count_nonzero(self._holds_slot))

    def opening(self) -> Array:
        return events_for(self._live, Op.ADMIT, self._id)

    def arrivals(self, count: int) -> Array:
        """New flows besides the live ones. Send their `departures` afterwards."""
        return events_for(self._new_numbers(count), Op.ADMIT, self._id)

    def turnover(self, count: int) -> Array:
        """So many events, by turns the release of a live flow and the arrival of a new one."""
        new = self._new_numbers(count // 2)
        ended = np.empty_like(new)
        for start in range(0, len(new), len(self._live)):
            part = slice(start, start + len(self._live))
            places = self._random.choice(len(self._live), len(new[part]), replace=False)
            ended[part], self._live[places] = self._live[places], new[part]
        events = events_for(np.column_stack([ended, new]).ravel(), Op.ADMIT, self._id)
        events["op"][::2] = Op.RELEASE
        return events

    def check(self, events: Array, answers: bytes | Array) -> None:
        """There is room, so nearly all are admitted; just those that were can be released."""
        outcomes = np.frombuffer(answers, np.uint8)
        require(len(outcomes) == len(events), f"{len(outcomes)} answers to {len(events)} events.")
        numbers = flow_numbers(events)
        self._holds_slot = np.pad(self._holds_slot, (0, self._issued - len(self._holds_slot)))

        arrives = events["op"] == Op.ADMIT
        admitted = outcomes[arrives] == Outcome.ADMITTED
        reserved = outcomes[arrives] == Outcome.REJECTED_RESERVED
        require((admitted | reserved).all(), "A new flow was neither admitted nor held back.")
        require(
            reserved.sum() <= _MOST_REJECTED * len(reserved), "A pool with room rejected flows."
        )
        self._holds_slot[numbers[arrives]] = admitted

        leaving = numbers[~arrives]
        expected = np.where(self._holds_slot[leaving], Outcome.RELEASED, Outcome.UNKNOWN_FLOW)
        require((outcomes[~arrives] == expected).all(), "A release had the wrong outcome.")
        self._holds_slot[leaving] = False

    def _new_numbers(self, count: int) -> Array:
        self._issued += count
        return np.arange(self._issued - count, self._issued)


def departures(arrivals: Array) -> Array:
    events = arrivals.copy()
    events["op"] = Op.RELEASE
    return events
