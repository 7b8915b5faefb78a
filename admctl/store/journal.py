"""Keeps one pool on disk.

Each commit appends a frame before the reply leaves, so a crash of the process loses nothing that
was acknowledged. When a segment has grown well past the state it holds, the next one begins, a
snapshot goes into it between commits, and the older one is deleted.

When writes fail, the pool carries on. Its list of changed rows is bounded by the table, so it
simply grows until there is room, and is then written a slice at a time.

A segment's weight is what reading it back would cost: its bytes, plus so many for each frame.
"""

import math
import time
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from admctl.store import metadata
from admctl.store.layout import ENTRY_BYTES, ROW_BYTES
from admctl.store.metadata import STOPPED, Metadata
from admctl.store.recovery import Recovery, Tail
from admctl.store.snapshot import Snapshot, snapshot_bytes
from admctl.store.writer import Writer

_GROWTH = 2  # a segment may grow to this many snapshots, plus slack
_COMMITS_PER_COPY = 2  # by weight, while a snapshot is under way


class Upkeep(NamedTuple):
    slice_bytes: int = 256 << 10
    slack_bytes: int = 16 << 20
    frame_weight_bytes: int = 1 << 10
    quick_to_read_bytes: int = 256 << 20  # a lighter segment needs no compaction
    chore_seconds: float = 1.0  # between syncs, and between attempts on a full disk


class Health(NamedTuple):
    failing: bool  # some acknowledged changes would not survive a crash
    problem: str
    write_failures: int
    bytes_written: int
    disk_bytes: int
    snapshots: int
    losses: int


class Journal:
    def __init__(self, recovery: Recovery, upkeep: Upkeep | None = None) -> None:
        """Finish recovering the pool, and store it from here on."""
        self.pool, self.segments = recovery.pool, recovery.segments
        self._folder, self._upkeep = self.segments.folder, upkeep or Upkeep()
        if self.segments.numbers():
            self._folder.settle()  # an earlier journal of this pool may still be deleting files
        tail, self.losses = recovery.finish()
        self._writer = Writer(self.pool)
        self._number = 0  # of the segment that is open, if one is
        self._needs_segment = True
        self._snapshot: Snapshot | None = None
        self._syncing: Future[None] | None = None
        self._weight = self._paced_weight = self._synced_weight = 0
        self._backlog: tuple[int, int] | None = None  # unwritten rows and log entries
        self._blocked, self._problem = False, ""
        self._write_failures = self._snapshots = self._disk_bytes = 0
        self._chores_due = 0.0
        self.segments.mark_behind(False)
        if tail:
            with suppress(OSError):
                self._reopen(tail)
        self.maintain()

    def commit(self) -> None:
        """Write all that changed. Call it before replying."""
        if self._blocked:
            return
        try:
            if self._backlog:
                self._catch_up(*self._backlog)
            elif size := self._writer.write_changes():
                self._weight += size + self._upkeep.frame_weight_bytes
            if self._weight > self._paced_weight:
                self._keep_pace()
        except OSError as error:
            self._block(error)

    def maintain(self) -> bool:
        """Commit, and do a slice of upkeep. True if more is waiting that should not wait long."""
        try:
            if time.monotonic() >= self._chores_due:
                self._chores_due = time.monotonic() + self._upkeep.chore_seconds
                self._do_chores()
            self.commit()
            if not self._blocked:
                self._advance_snapshot()
        except OSError as error:
            self._block(error)
        return not self._blocked and self._is_mending()

    def close(self) -> None:
        """Write what is left. Closing the folder waits for it to reach the disk."""
        if self._chores_due == math.inf:
            return
        self._chores_due = 0.0
        while self.maintain():
            pass
        if not self._blocked:
            with suppress(OSError):
                self._writer.write(update=Metadata(boot=STOPPED))
        if self._number:
            self._folder.in_background(self._writer.segment.close)
        self._blocked, self._chores_due = True, math.inf

    @property
    def end(self) -> tuple[int, int]:
        """The number and size of the segment that is being written."""
        return self._number, self._writer.segment.size if self._number else 0

    @property
    def health(self) -> Health:
        return Health(
            failing=bool(self._problem),
            problem=self._problem,
            write_failures=self._write_failures,
            bytes_written=self._writer.bytes_written,
            disk_bytes=self._disk_bytes,
            snapshots=self._snapshots,
            losses=len(self.losses),
        )

    # Compaction

    def _keep_pace(self) -> None:
        """Copy in step with the load, so that a snapshot ends however busy the pool is."""
        stride = _COMMITS_PER_COPY * self._upkeep.slice_bytes
        while self._snapshot and self._paced_weight < self._weight:
            self._advance_snapshot()
            self._paced_weight += stride
        if self._snapshot or self._backlog:
            return
        self._paced_weight = self._weight + stride
        allowed = _GROWTH * snapshot_bytes(self.pool.engine) + self._upkeep.slack_bytes
        too_long = self._writer.segment.size > allowed
        too_slow = self._weight > max(allowed, self._upkeep.quick_to_read_bytes)
        if (too_long or too_slow) and self._disk_is_idle():
            self._begin_segment()

    def _begin_segment(self) -> None:
        self._folder.claim()
        number = max([self._number, *self.segments.numbers()]) + 1
        previous = self._writer.segment if self._number else None
        self._writer.begin_segment(self.segments, number)
        if previous:
            self._folder.in_background(previous.close)
        self._folder.in_background(self._folder.sync)
        self._snapshot = Snapshot(self.pool.engine, self._writer, urgent=self._needs_segment)
        self._number, self._needs_segment = number, False
        self._weight = self._paced_weight = self._synced_weight = 0

    def _reopen(self, tail: Tail) -> None:
        self._writer.segment = segment = self.segments.reopen(tail.number)
        segment.cut_to(tail.size)
        self._number, self._needs_segment = tail.number, False
        self._weight = self._paced_weight = (
            segment.size + tail.frames * self._upkeep.frame_weight_bytes
        )
        if tail.complete:
            self._retire_older()
        else:
            self._snapshot = Snapshot(self.pool.engine, self._writer, urgent=True)
        if tail.stopped:  # else a power cut now would look like that clean shutdown
            self._writer.write(update=Metadata(boot=metadata.boot()))
            self._folder.in_background(segment.sync)

    def _advance_snapshot(self) -> None:
        if not self._snapshot or self._backlog:
            return
        written = self._writer.bytes_written
        if self._snapshot.advance(self._upkeep.slice_bytes):
            self._snapshot = None
            self._snapshots += 1
            self._retire_older()
            self._recover_health()
        copied = self._writer.bytes_written - written
        self._weight += copied
        self._paced_weight += copied

    def _retire_older(self) -> None:
        retire = partial(self.segments.retire_before, self._writer.segment)
        self._syncing = self._folder.in_background(retire)

    # Periodic work and failures

    def _do_chores(self) -> None:
        self._disk_bytes = self.segments.disk_bytes()
        if not self._needs_segment and not self._writer.segment.is_in_place():
            self._give_up_segment("something else deleted or changed the journal")
        idle = self._disk_is_idle()
        if self._needs_segment:
            self._begin_segment()
        if self._blocked:
            self._blocked, self._backlog = False, self._writer.unwritten()
        engine = self.pool.engine
        if engine.occupancy and engine.now_us > self._writer.now_us:
            self._writer.write()  # leases run down while no traffic comes
            self._weight += self._upkeep.frame_weight_bytes
            self._synced_weight += self._upkeep.frame_weight_bytes  # not worth waking the disk for
        if idle and self._weight > self._synced_weight:
            self._synced_weight = self._weight
            self._syncing = self._folder.in_background(self._writer.segment.sync)

    def _disk_is_idle(self) -> bool:
        if self._syncing and self._syncing.done():
            error, self._syncing = self._syncing.exception(), None
            if isinstance(error, OSError):
                # The kernel drops the pages that it failed to write, so trying again is no use.
                self._give_up_segment(error.strerror)
        return self._syncing is None

    def _give_up_segment(self, why: str | None) -> None:
        self._needs_segment = True
        self._report(why)

    def _block(self, error: OSError) -> None:
        self._blocked = True
        self._report(error.strerror)

    def _report(self, why: str | None) -> None:
        self._write_failures += 1
        self._problem = f"Cannot keep the state in {self._folder.path}: {why}."
        self.segments.mark_behind(True)

    def _catch_up(self, rows: int, entries: int) -> None:
        """Write a slice more than is new, so that the backlog drains under any load."""
        half_slice = self._upkeep.slice_bytes // 2
        rows = max(rows - 1 - half_slice // ROW_BYTES, 0)
        entries = max(entries - 1 - half_slice // ENTRY_BYTES, 0)
        self._weight += self._writer.write_changes(rows, entries) or self._writer.write()
        self._paced_weight = self._weight
        self._backlog = (rows, entries) if rows or entries else None
        self._recover_health()

    def _is_mending(self) -> bool:
        return bool(self._backlog or (self._snapshot and self._snapshot.urgent))

    def _recover_health(self) -> None:
        if self._problem and not self._needs_segment and not self._is_mending():
            self._problem = ""
            self.segments.mark_behind(False)
