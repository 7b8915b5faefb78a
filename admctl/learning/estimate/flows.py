"""The flows in a slice of the log: arrivals joined to their departures."""

from typing import NamedTuple

import numpy as np

from admctl.core.jit import Array, kernel
from admctl.engine import log

# What is known of a flow's duration.
UNKNOWN = 0  # it was rejected
AT_LEAST = 1  # it is still live, or its end went unseen
MEASURED = 2

NOT_SEEN = -1

_FLOW = np.dtype(
    [
        ("start_us", "i8"),  # when it was decided on, which is after any wait
        ("held_us", "f8"),
        ("leaves_before", "i4"),  # the first arrival that found it gone, or NOT_SEEN
        ("entry", "i4"),  # which of the entries is its arrival
        ("position", "u1"),
        ("knowledge", "u1"),
    ],
    align=True,
)


class LoggedFlows(NamedTuple):
    arrivals: Array  # in order
    others: Array  # no arrivals, but they show durations: retries that got in, remembered flows
    entries: Array  # that they were read from

    @property
    def came_us(self) -> Array:
        """When each arrival first asked. Where flows waited, these are not in order."""
        waited_us = self.entries["held_us"].take(self.arrivals["entry"])
        return self.arrivals["start_us"] - np.rint(waited_us).astype(np.int64)

    def with_remembered(self, position: Array, held_us: Array) -> "LoggedFlows":
        remembered = np.zeros(len(position), _FLOW)
        remembered["position"], remembered["held_us"] = position, held_us
        remembered["knowledge"] = MEASURED
        return self._replace(others=np.concatenate([self.others, remembered]))


def join(entries: Array, class_count: int, now_us: int) -> LoggedFlows:
    return LoggedFlows(*_join(entries, class_count, now_us), entries)


@kernel
def _join(entries: Array, class_count: int, now_us: int) -> tuple[Array, Array]:
    # Arrivals fill `flows` from the front, and readmitted flows from the back.
    flows = np.empty(len(entries), _FLOW)
    flow_of_entry = np.full(len(entries), NOT_SEEN, np.int32)
    arrivals, first_readmitted = 0, len(entries)
    for index in range(len(entries)):
        entry = entries[index]
        if log.is_end(entry.kind):
            origin = flow_of_entry[index - entry.back] if 0 < entry.back <= index else NOT_SEEN
            if origin == NOT_SEEN:
                continue
            flow = flows[origin]
            flow.leaves_before, flow.held_us = arrivals, entry.held_us
            if log.is_measured(entry.kind):
                flow.knowledge, flow.held_us = MEASURED, entry.time_us - flow.start_us
        elif log.is_decision(entry.kind) and entry.class_id < class_count:
            readmitted = entry.kind == log.READMITTED
            first_readmitted -= readmitted
            flow_of_entry[index] = first_readmitted if readmitted else arrivals
            arrivals += not readmitted
            flow, forwarded = flows[flow_of_entry[index]], entry.kind != log.REJECTED
            flow.start_us, flow.position = entry.time_us, entry.class_id
            flow.knowledge = AT_LEAST if forwarded else UNKNOWN
            flow.held_us = now_us - entry.time_us if forwarded else 0
            flow.leaves_before, flow.entry = NOT_SEEN, index
    return flows[:arrivals], flows[first_readmitted:]
