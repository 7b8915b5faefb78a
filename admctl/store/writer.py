"""Turns what a pool holds into frames at the end of a segment."""

import numpy as np
from xxhash import xxh3_64_intdigest

from admctl.core.jit import Array, for_types_of
from admctl.engine.engine import NOW_US, ROWS_CHANGED
from admctl.engine.records import NEVER
from admctl.pool.pool import Pool
from admctl.store import frames, layout, metadata
from admctl.store.layout import FRAME_BYTES, MARKER, SEAL
from admctl.store.metadata import Metadata, MetadataWatcher
from admctl.store.segments import Segment, Segments

NO_ROWS = np.zeros(0, np.int32)

_MOST_ENTRY_BYTES = layout.ENTRY_BYTES + layout.ENTRY_DETAIL_BYTES
_MOST_ROW_BYTES = layout.ROW_BYTES + layout.ROW_DETAIL_BYTES
_BUFFER_BYTES = 12 << 20  # holds the largest batch; only the part in use takes memory


def _new_buffer(size: int) -> tuple[Array, memoryview]:
    buffer = np.empty(size, np.uint8)
    return buffer, buffer.data


class Writer:
    """Any write may raise OSError, and then leaves all as it was."""

    segment: Segment

    def __init__(self, pool: Pool) -> None:
        self._engine = pool.engine
        self._words = pool.engine.words
        self._buffer, self._bytes = _new_buffer(_BUFFER_BYTES)
        state = pool.engine.state
        self._pack = for_types_of(
            frames.pack, self._buffer, state.pool, state.flows, NO_ROWS, 0, state.log, 0, 0, 0
        )
        self.watcher = MetadataWatcher(pool)
        self.log_end = pool.engine.log.end  # entries before this one are stored
        self.now_us = pool.engine.now_us  # as stored
        self.bytes_written = 0

    def begin_segment(self, segments: Segments, number: int) -> None:
        opening = self._frame(number, NO_ROWS, NEVER, 0, 0, self.watcher.in_full())
        self.segment = segments.create(number, layout.file_header() + opening)
        self.watcher.mark_stored()
        self.bytes_written += self.segment.size

    def unwritten(self) -> tuple[int, int]:
        """How many rows and log entries."""
        log = self._engine.log
        return self._words[ROWS_CHANGED], log.end - max(self.log_end, log.start)

    def write_changes(self, rows_to_leave: int = 0, entries_to_leave: int = 0) -> int:
        """Write what changed, if anything, as one frame. Returns its size."""
        state, update = self._engine.state, self.watcher.unstored()
        rows_changed, log_end = self._words[ROWS_CHANGED], state.log_length.item()
        if not rows_changed and log_end == self.log_end and update is None:
            return 0
        rows = state.changed[rows_to_leave:rows_changed]
        first_entry = self.log_end
        if log_end - first_entry >= len(state.log) or entries_to_leave:
            first_entry = max(first_entry, self._engine.log.start)
            log_end = max(first_entry, log_end - entries_to_leave)
        try:
            size = self.write(rows, NEVER, first_entry, log_end - first_entry, update)
        except OSError:
            state.flows["changed"][rows] = True
            raise
        self._words[ROWS_CHANGED], self.log_end = rows_to_leave, log_end
        if update is not None:
            self.watcher.mark_stored()
        return size

    def write(
        self,
        rows: Array = NO_ROWS,
        heard_by_us: int = NEVER,
        first_entry: int = 0,
        entries: int = 0,
        update: Metadata | None = None,
    ) -> int:
        frame = self._frame(self.segment.number, rows, heard_by_us, first_entry, entries, update)
        self.segment.append(frame)
        self.bytes_written += len(frame)
        return len(frame)

    def _frame(
        self,
        seed: int,
        rows: Array,
        heard_by_us: int,
        first_entry: int,
        entries: int,
        update: Metadata | None,
    ) -> memoryview:
        state, text = self._engine.state, b"" if update is None else metadata.encode(update)
        room = FRAME_BYTES + entries * _MOST_ENTRY_BYTES + len(rows) * _MOST_ROW_BYTES + len(text)
        buffer, as_bytes = (
            (self._buffer, self._bytes) if room <= _BUFFER_BYTES else _new_buffer(room)
        )
        metadata_at = self._pack(
            buffer,
            state.pool,
            state.flows,
            rows,
            heard_by_us,
            state.log,
            first_entry,
            entries,
            self.log_end,
        )
        frame = as_bytes[: metadata_at + len(text)]
        if text:
            frame[metadata_at:] = text
        self.now_us = self._words[NOW_US]
        SEAL.pack_into(frame, 0, MARKER, len(frame), xxh3_64_intdigest(frame[SEAL.size :], seed))
        return frame
