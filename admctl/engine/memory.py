"""A pool's arrays, and how they grow with its flows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from admctl.core.jit import Array
from admctl.engine import index, leases, queue, records, refusals, retries, table
from admctl.engine.growing import GrowingArray
from admctl.engine.log import Buffer, DecisionLog, buffer_bytes
from admctl.engine.records import FREE, NONE, SHADOWED, State

_FEWEST_ROWS = 1 << 11
_MOST_ROWS_RESERVED = 1 << 21
_ROWS_PER_GROWTH = 1 << 9
_FEWEST_BUCKETS = 1 << 13
_BUCKETS_PER_GROWTH = 1 << 13
_LEAST_BUCKETS_PER_ROW = 3
_MOST_BUCKETS_PER_ROW = 5  # four, and one for probes that run past the end


class Memory:
    """Any method may replace `state` and `log`, so take them afresh after each."""

    def __init__(self, most_flows: int, log_buffer: Callable[[int], Buffer]) -> None:
        self._log_buffer = log_buffer
        self.log = DecisionLog(log_buffer(buffer_bytes(most_flows)))
        self._rows = 0  # that the growing arrays have room for
        self._growing = {  # each with its length for one row
            "flows": (GrowingArray(records.FLOW), 1),
            "changed": (GrowingArray(np.dtype(np.int32)), 1),
            "flow_buckets": (GrowingArray(records.FLOW_BUCKET), _MOST_BUCKETS_PER_ROW),
            "source_buckets": (GrowingArray(records.SOURCE_BUCKET), _MOST_BUCKETS_PER_ROW),
        }
        self.state = State(
            pool=np.zeros(1, records.POOL),
            classes=np.zeros(records.CLASS_IDS, records.CLASS),
            owned=np.zeros(records.OWNER_IDS, records.OWNER),
            rejections=retries.with_room_for(most_flows),
            tenants=np.zeros(1, records.TENANT),
            log=self.log.ring,
            log_length=self.log.length,
            uses=records.PLAIN,
            **refusals.new_arrays(),
            **queue.new_arrays(),
            **self._views(),
        )
        self._pool = pool = self.state.pool[0]
        pool["oldest"] = pool["newest"] = pool["first_free"] = NONE
        pool["soonest"] = pool["leaving"] = pool["first_free_waiter"] = NONE
        self.state.classes[["next_waiter", "oldest_waiter", "sourceless_lane"]] = NONE
        pool["room"], pool["mask"] = _ROWS_PER_GROWTH, _FEWEST_BUCKETS - 1

    def expect(self, most_flows: int) -> None:
        """Size the arrays for a pool that so many flows would fill. None of them shrinks."""
        self._reserve(min(most_flows * 9 // 8, _MOST_ROWS_RESERVED))
        if len(self.log.buffer) < buffer_bytes(most_flows):
            old, self.log = self.log, DecisionLog(self._log_buffer(buffer_bytes(most_flows)))
            self.log.write(old.start, old.read(old.start, old.end))
        self.state = self.state._replace(
            log=self.log.ring,
            log_length=self.log.length,
            rejections=retries.with_room_for(most_flows, self.state.rejections),
        )

    @property
    def has_free_row(self) -> bool:
        return bool(table.has_free_row(self.state))

    def grow(self) -> None:
        """Make room for a few hundred more flows, in time that does not grow with the table."""
        pool = self._pool
        self._reserve(room := int(pool["room"]) + _ROWS_PER_GROWTH)
        pool["room"], start, buckets = room, pool["split"], pool["mask"] + 1
        if _LEAST_BUCKETS_PER_ROW * room > buckets:
            pool["split"] += _BUCKETS_PER_GROWTH
            index.rehome(self.state, self.state.flow_buckets, start)
            if self.state.uses.sources:
                index.rehome(self.state, self.state.source_buckets, start)
            if pool["split"] == buckets:
                pool["mask"], pool["split"] = 2 * buckets - 1, 0

    def forget_sources(self) -> None:
        self._growing["source_buckets"][0].clear()
        self.state = self.state._replace(**self._views())

    def load(self, flows: Array) -> None:
        """Put these rows in an empty table, and rebuild the index and all counts but sources'."""
        pool, changed = self._pool, np.flatnonzero(flows["changed"])
        pool["rows_used"], pool["rows_changed"] = len(flows), len(changed)
        pool["room"] = room = len(flows) + _ROWS_PER_GROWTH
        pool["mask"] = max(_power_of_two(_LEAST_BUCKETS_PER_ROW * room), _FEWEST_BUCKETS) - 1
        self._reserve(room)
        self.state.changed[: len(changed)] = changed
        loaded = self.state.flows[: len(flows)]
        loaded.view(np.uint8)[:] = flows.view(np.uint8)
        table.build_index(self.state)
        rows = np.flatnonzero(loaded["status"] != FREE)
        leases.link_in_order(self.state, rows[np.argsort(loaded["heard_us"][rows], kind="stable")])
        self._count(*(loaded[name][rows] for name in ("status", "class_id", "size", "owner_id")))

    def _count(self, status: Array, class_ids: Array, sizes: Array, owner_ids: Array) -> None:
        pool, tallies, owned = self._pool, self.state.classes, self.state.owned
        for flows, slots, counted in (
            ("live", "slots", status != SHADOWED),
            ("shadowed", "shadowed_slots", status == SHADOWED),
        ):
            tallies[flows] = np.bincount(class_ids[counted], minlength=len(tallies))
            tallies[slots] = np.bincount(class_ids[counted], sizes[counted], len(tallies))
            pool[flows] = tallies[flows].sum()
        pool["occupancy"] = tallies["slots"].sum()
        owned["flows"] = np.bincount(owner_ids, minlength=len(owned))
        owned["slots"] = np.bincount(owner_ids, sizes, len(owned))

    def _reserve(self, least_rows: int) -> None:
        """Rows and buckets take no memory until they are used."""
        rows = max(_power_of_two(least_rows), _FEWEST_ROWS)
        if rows <= self._rows:
            return
        # Our own views would force a copy.
        empty: dict[str, Any] = dict.fromkeys(self._growing, np.zeros(0))
        self.state = self.state._replace(**empty)
        try:
            for array, per_row in self._growing.values():
                array.grow(per_row * rows)
            self._rows = rows
        finally:
            self.state = self.state._replace(**self._views())

    def _views(self) -> dict[str, Any]:
        return {name: array.view() for name, (array, _) in self._growing.items()}


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()
