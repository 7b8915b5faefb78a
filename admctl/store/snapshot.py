"""Copies a pool's whole state into the current segment, a slice at a time, while it runs.

Whatever changes meanwhile reaches the segment through commits, and is not copied again. Under
load that is much of the table and most of the log.
"""

import numpy as np

from admctl.engine.engine import Engine
from admctl.store.layout import ENTRY_BYTES, ROW_BYTES, body_bytes
from admctl.store.writer import Writer

_BYTES_PER_OWNER = 256


def snapshot_bytes(engine: Engine) -> int:
    held = engine.live_flows + engine.shadowed_flows
    entries = engine.log.end - engine.log.start
    detailed = engine.config.counts_sources or engine.load != held
    return body_bytes(entries, held, engine.rows_used - held, detailed * entries, detailed * held)


class Snapshot:
    def __init__(self, engine: Engine, writer: Writer, urgent: bool) -> None:
        """An `urgent` one repairs damage or loss. Others only compact the journal, and can wait."""
        self.urgent = urgent
        self._engine, self._writer = engine, writer
        self._began_us = engine.now_us
        self._rows_left, self._entries_left = engine.rows_used, writer.log_end
        self._owners_left = max(engine.owners.names)

    def advance(self, slice_bytes: int) -> bool:
        """Copy a slice, with all changes written first. True if that was the last."""
        writer, log_start = self._writer, self._engine.log.start
        if self._owners_left:
            stop = max(self._owners_left - 1 - slice_bytes // _BYTES_PER_OWNER, 0)
            writer.write(update=writer.watcher.owners(range(self._owners_left, stop, -1)))
            self._owners_left = stop
        elif self._rows_left:
            first = max(self._rows_left - 1 - slice_bytes // ROW_BYTES, 0)
            writer.write(np.arange(first, self._rows_left, dtype=np.int32), self._began_us)
            self._rows_left = first
        elif self._entries_left > log_start:
            # Newest first, as the oldest may be overwritten before their turn comes.
            first = max(self._entries_left - 1 - slice_bytes // ENTRY_BYTES, log_start)
            writer.write(first_entry=first, entries=self._entries_left - first)
            self._entries_left = first
        else:
            writer.write(update=writer.watcher.in_full(complete=True))
            return True
        return False
