"""Rebuilds a pool from its segments, trusting nothing in them, and says what was lost."""

import os
from typing import NamedTuple

import numpy as np

from admctl.core.jit import Array
from admctl.engine import log, records
from admctl.engine.engine import NO_OWNER
from admctl.pool.capacity import Anchor
from admctl.pool.limit_history import Changes
from admctl.pool.pool import Pool
from admctl.store import frames, layout, metadata
from admctl.store.folder import StateError, StateFolder
from admctl.store.metadata import STOPPED, Metadata
from admctl.store.reader import Reader, Run
from admctl.store.segments import Segments

_MOST_ROWS = 2 * records.MAX_FLOWS  # those that hold slots, and those shadowed
_PLAUSIBLE_ROWS = 1 << 20
_FIRST_SEGMENT = 1


class Tail(NamedTuple):
    """The last segment, if it is sound and can be appended to."""

    number: int
    size: int  # up to any write that a kill cut off
    frames: int
    complete: bool
    stopped: bool  # its last frame records a clean shutdown


class Recovered(NamedTuple):
    tail: Tail | None
    losses: list[str]


class Recovery:
    """Fills a new pool with what is stored for it.

    A standby calls `keep_up` while the journal is still being written, so that little is left to
    read when it must take over.
    """

    def __init__(self, folder: StateFolder, pool: Pool) -> None:
        self.pool, self.segments = pool, Segments(folder, pool.config.name)
        self.is_of_a_copy = False  # another machine wrote it, so this one's boot id says nothing
        self._contents = _Contents(pool, self.segments)

    @property
    def progress(self) -> tuple[int, int]:
        """The length of the log and the pool's time, as far as they have been read."""
        return self._contents.progress

    def rehearse(self) -> None:
        """Warm up: restoring an empty state compiles the kernels that `finish` needs."""
        self._contents.restore()

    def keep_up(self) -> None:
        """Read what has been written since the last call. It changes no file."""
        self._read(finished=False)

    def finish(self) -> Recovered:
        """Read the rest, which nothing may still be writing, and restore the pool."""
        pool, numbers = self.pool, self._read(finished=True)
        self._contents.set_damage_aside(numbers)
        if numbers:
            self._contents.restore()
        losses = self._contents.losses(numbers, self.is_of_a_copy)
        if not losses:
            return Recovered(self._contents.tail, [])
        entries = pool.engine.log.end - pool.engine.log.start
        left = f"an occupancy of {pool.engine.occupancy} and a log of length {entries}"
        losses[-1] += f" It starts with {left}; reconciling puts its flows right."
        return Recovered(None, [f"Pool {pool.config.name!r}: {loss}" for loss in losses])

    def _read(self, finished: bool) -> list[int]:
        numbers = self.segments.numbers()
        reader = self._contents.reader
        if reader and not reader.is_in_place() and numbers[:1] != [reader.number + 1]:
            self._contents, reader = _Contents(self.pool, self.segments), None
        unread = [number for number in numbers if not reader or number > reader.number]
        for number in unread:
            _refuse_if_not_ours_to_read(self.segments, number)
        for number in [reader.number, *unread] if reader else unread:
            self._contents.read_segment(number, finished or number < numbers[-1])
        return numbers


def _refuse_if_not_ours_to_read(segments: Segments, number: int) -> None:
    path = segments.path(number)
    if os.path.lexists(path) and not path.is_file():
        raise StateError(f"{path} is not a file: move it out of the state folder.")
    try:
        with path.open("rb") as file:
            version = layout.version_in(file.read(layout.FILE_HEADER_BYTES))
    except PermissionError:
        raise StateError(f"Cannot read {path}: run admctl as the user who owns it.") from None
    except OSError:
        return  # damage, which reading it will report
    if version is not None and version > layout.VERSION:
        raise StateError(
            f"{path} is in state format {version}, and this admctl reads only up to "
            f"{layout.VERSION}: run the newer admctl again, or choose another --state-dir."
        )


class _Contents:
    """What the frames read so far add up to."""

    def __init__(self, pool: Pool, segments: Segments) -> None:
        self._pool, self._segments = pool, segments
        self._flows = np.zeros(len(pool.engine.state.flows), records.FLOW)
        self._ring = pool.engine.log.ring
        self._entry_numbers = np.zeros(0, np.int64)
        self._now_us = self._log_end = self._rows_used = 0
        self._stored, self._changes = Metadata(), Changes()
        self._problems: dict[int, str] = {}  # by segment
        self._damage: list[str] = []
        self._unsound = 0  # records of the segment being read
        self._ever_complete = False
        self.reader: Reader | None = None
        self.tail: Tail | None = None

    def read_segment(self, number: int, finished: bool) -> None:
        self.tail = None
        try:
            reader = self._reader_of(number)
            for run in reader.runs(self._most_rows(), finished):
                self._unsound += self._apply(run)
            if problem := finished and _describe_damage(reader, self._unsound):
                self._problems[number] = problem
            elif reader.version == layout.VERSION:  # an older one is replaced by a snapshot
                complete, stopped = self._stored.complete, self._stored.boot == STOPPED
                self.tail = Tail(number, reader.sound_bytes, reader.frames, complete, stopped)
        except OSError as error:
            if finished:
                problem = f"cannot be read to its end ({error.strerror}), and the rest is lost"
                self._problems[number] = problem
        self._ever_complete |= self._stored.complete

    def _reader_of(self, number: int) -> Reader:
        if not len(self._entry_numbers):
            self._entry_numbers = np.full(len(self._ring), records.NONE)
        if not self.reader or self.reader.number != number:
            self.reader = Reader(self._segments.path(number), number)
            self._stored.complete, self._unsound = number == _FIRST_SEGMENT, 0
        return self.reader

    def _most_rows(self) -> int:
        """Every row takes bytes in the file, so a small file cannot claim a huge table."""
        capacity = self._pool.config.capacity
        return min(max(_PLAUSIBLE_ROWS, 4 * capacity, self._segments.disk_bytes()), _MOST_ROWS)

    def set_damage_aside(self, numbers: list[int]) -> None:
        """A segment that is gone was replaced by a snapshot, so its damage no longer counts."""
        for number in sorted(self._problems.keys() & numbers):
            aside = self._segments.set_aside(number)
            kept = f" It is set aside as {aside.name}." if aside else ""
            self._damage.append(f"{self._segments.path(number)} {self._problems[number]}.{kept}")

    @property
    def progress(self) -> tuple[int, int]:
        return self._log_end, self._now_us

    def losses(self, numbers: list[int], is_copy: bool) -> list[str]:
        losses = self._damage.copy()
        if numbers and not self._ever_complete and not losses:
            losses.append("an older journal file is missing, and some flows with it.")
        if not is_copy and self._stored.boot not in (None, STOPPED, metadata.boot()):
            losses.append(
                "the machine went down while admctl ran, so changes from about its last second "
                "may be lost."
            )
        if self._segments.was_behind():
            losses.append(
                "the state could not be written when admctl last ran, so changes made after "
                "writing failed are lost."
            )
        return losses

    def restore(self) -> None:
        engine, end = self._pool.engine, self._log_end
        engine.log.restore(
            frames.unbroken_since(self._ring, self._entry_numbers, end, self._now_us), end
        )
        del self._entry_numbers
        flows = self._flows[: self._rows_used]
        flows["log_index"] = _within_log(flows["log_index"], end)
        classes, owners = self._class_names(flows), _distinct(self._stored.owners)
        _replace_nameless(flows, "owner_id", owners, NO_OWNER)
        engine.source_key = self._stored.source_key or engine.source_key
        engine.restore(flows, self._now_us, classes, owners)
        self._restore_policy()

    def _apply(self, run: Run) -> int:
        if run.rows_used > len(self._flows):
            old, self._flows = self._flows, np.zeros(2 * run.rows_used, records.FLOW)
            self._flows[: len(old)].view(np.uint8)[:] = old.view(np.uint8)
        chunk, offsets = np.frombuffer(run.chunk, np.uint8), np.array(run.offsets)
        unsound = frames.unpack(chunk, offsets, self._flows, self._ring, self._entry_numbers)
        self._now_us = max(self._now_us, run.now_us)
        self._log_end, self._rows_used = run.log_end, run.rows_used
        for update in map(metadata.decode, run.metadata):
            if update is None:
                unsound += 1
            else:
                _merge(self._stored, update)
                self._merge_changes(update)
        return unsound

    def _merge_changes(self, update: Metadata) -> None:
        if update.config:
            self._changes = Changes()
        for change in update.changes:
            self._changes.add(change)

    def _class_names(self, flows: Array) -> dict[int, str]:
        """If the stored names are lost, ids are most likely still as they were first given out."""
        names = _distinct(self._stored.classes) or dict(self._pool.engine.classes.names)
        config = self._pool.config
        ids = {name: id_ for id_, name in names.items()}
        default = config.class_names[config.default_position]
        _replace_nameless(flows, "class_id", names, ids.get(default, max(names)))
        return names

    def _restore_policy(self) -> None:
        pool, stored = self._pool, self._stored
        pool.changes = self._changes
        learning, config = stored.learning, metadata.config_from(stored.config or {})
        # A lost frame may have come between the settings and the step.
        if (
            learning
            and config
            and config.class_names == _names(learning.class_ids, stored)
            and (step := metadata.step_from(learning.step, len(config.classes)))
        ):
            pool.frozen, pool.steps_taken = learning.frozen, learning.steps_taken
            pool.anchors = {name: Anchor(*each) for name, each in learning.anchors.items()}
            pool.resume(config, learning.capacity, step, learning.lifted)
            return
        pool.enforce(pool.step)
        self._damage.append("the stored limits are lost, so it learns afresh from the log.")


def _describe_damage(reader: Reader, unsound: int) -> str:
    if not reader.frames:
        return f"is damaged: none of its {reader.size} bytes can be read, and all it held is lost"
    lost = reader.size - reader.sound_bytes
    if missing := reader.missing_bytes():
        return f"was cut short: the changes in at least {missing} bytes at its end are lost"
    if lost and not reader.ends_in_torn_write():
        return (
            f"is damaged from byte {reader.sound_until} on: the changes in {lost} of its "
            f"{reader.size} bytes are lost"
        )
    return f"is damaged: {unsound} of its records make no sense, and are lost" if unsound else ""


def _merge(stored: Metadata, update: Metadata) -> None:
    stored.config, stored.learning = (
        update.config or stored.config,
        update.learning or stored.learning,
    )
    stored.source_key = update.source_key or stored.source_key
    stored.boot = stored.boot if update.boot is None else update.boot
    stored.complete |= update.complete
    for names, news in ((stored.classes, update.classes), (stored.owners, update.owners)):
        for id_, name in news.items():
            names.pop(id_, None)  # so that the map stays in order of age
            names[id_] = name


def _distinct(names: dict[int, str]) -> dict[int, str]:
    """A name belongs to the id that was given it last."""
    return {id_: name for name, id_ in {name: id_ for id_, name in names.items()}.items()}


def _replace_nameless(flows: Array, field: str, names: dict[int, str], stand_in: int) -> None:
    """The rows count as changed, to be stored again before their old id gets a new name."""
    named = np.zeros(records.OWNER_IDS, bool)
    named[[*names, stand_in]] = True
    rows = np.flatnonzero(~named[flows[field]])
    flows[field][rows], flows["changed"][rows] = stand_in, True


def _within_log(indices: Array, end: int) -> Array:
    """A flow whose entry was lost points back further than any log reaches."""
    return np.where((indices >= 0) & (indices < end), indices, -log.FAR_BACK)


def _names(class_ids: tuple[int, ...], stored: Metadata) -> tuple[str | None, ...]:
    return tuple(map(stored.classes.get, class_ids))
