"""Finds the intact (`sound`) frames in a segment, and skips over damage."""

import os
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from xxhash import xxh3_64_intdigest

from admctl.events import MAX_TIME_US
from admctl.store import layout
from admctl.store.layout import FILE_HEADER_BYTES, FORMATS, FRAME_BYTES, SEAL, VERSION
from admctl.store.segments import is_in_place, least_size

_CHUNK_BYTES = 4 << 20
_MOST_FALSE_STARTS = 1000


@dataclass
class Run:
    """Sound frames that follow one another in the file, laid out in `chunk` as today's are."""

    chunk: bytes
    offsets: list[int] = field(default_factory=list)
    metadata: list[memoryview] = field(default_factory=list)
    size: int = 0
    # As of the last frame. Neither time nor the table goes back within a run.
    now_us: int = 0
    log_end: int = 0
    rows_used: int = 0


class Reader:
    """It keeps its place and its file, so it can read on as the segment grows or is deleted."""

    def __init__(self, path: Path, number: int) -> None:
        self.path, self.number = path, number
        self._file = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._file)
        self._position = FILE_HEADER_BYTES
        self.size = self.frames = 0
        opening = os.pread(self._file, FILE_HEADER_BYTES + SEAL.size, 0)
        stated = layout.version_in(opening[:FILE_HEADER_BYTES])
        self.version = (
            stated if stated in FORMATS else _version_of_frame(opening[FILE_HEADER_BYTES:])
        )
        self._marker, self._header = FORMATS[self.version]
        self.sound_bytes = FILE_HEADER_BYTES if stated in FORMATS else 0
        self.sound_until = self.sound_bytes  # where the first damage begins

    def runs(self, most_rows: int, finished: bool) -> Iterator[Run]:
        """The runs not read yet. Until the file is `finished`, a bad frame may be half written."""
        self.size, false_starts = os.fstat(self._file).st_size, 0
        while (position := self._position) < self.size and false_starts < _MOST_FALSE_STARTS:
            run = self._run_in(self._chunk_at(position), most_rows)
            if not run.offsets:
                if not finished:
                    return
                self._position, false_starts = self._marker_after(position), false_starts + 1
                continue
            yield run
            if self.sound_until == position:
                self.sound_until += run.size
            self.sound_bytes += run.size
            self.frames += len(run.offsets)
            self._position += run.size

    def is_in_place(self) -> bool:
        return is_in_place(self.path, self._file, self.sound_until)

    def missing_bytes(self) -> int:
        """How much shorter the file is than it is known to have been."""
        return max(least_size(self._file) - self.size, 0)

    def ends_in_torn_write(self) -> bool:
        """True if the only damage is an incomplete last frame, as a kill leaves.

        No reply had gone out for that frame, so nothing is lost.
        """
        if self.sound_until != self.sound_bytes:
            return False
        rest, seal = self.size - self.sound_until, os.pread(self._file, SEAL.size, self.sound_until)
        if rest < SEAL.size:
            return self._marker.startswith(seal[: len(self._marker)])
        marker, size, checksum = SEAL.unpack(seal)
        if marker != self._marker or size <= rest:
            return False
        body = os.pread(self._file, rest - SEAL.size, self.sound_until + SEAL.size)
        return checksum != xxh3_64_intdigest(body, self.number)  # else only its size is damaged

    def _chunk_at(self, position: int) -> bytes:
        """Enough of the file to hold at least the frame that starts here."""
        seal = os.pread(self._file, SEAL.size, position)
        marker, size, _ = SEAL.unpack(seal.ljust(SEAL.size, b"\0"))
        if marker != self._marker or size > self.size - position:
            return b""
        return os.pread(self._file, max(size, min(_CHUNK_BYTES, self.size - position)), position)

    def _marker_after(self, position: int) -> int:
        for start in range(position + 1, self.size, _CHUNK_BYTES):
            found = os.pread(self._file, _CHUNK_BYTES + len(self._marker), start).find(self._marker)
            if found >= 0:
                return start + found
        return self.size

    def _run_in(self, chunk: bytes, most_rows: int) -> Run:
        run, view, at = Run(chunk), memoryview(chunk), 0
        header_bytes, unpack_header = self._header.size, self._header.unpack_from
        while at + header_bytes <= len(chunk):
            fields = unpack_header(chunk, at)
            marker, size, checksum, now_us, log_end, first_entry, entries, rows, freed, used = (
                fields[:10]
            )
            metadata_at = at + header_bytes + layout.body_bytes(entries, rows, freed, *fields[10:])
            end = at + size
            if not (
                marker == self._marker
                and metadata_at <= end <= len(chunk)
                and checksum == xxh3_64_intdigest(view[at + SEAL.size : end], self.number)
                and run.now_us <= now_us <= MAX_TIME_US
                and 0 <= first_entry <= first_entry + entries <= log_end <= MAX_TIME_US
                and run.rows_used <= used <= most_rows
            ):
                break
            run.offsets.append(at)
            if metadata_at < end:
                run.metadata.append(view[metadata_at:end])
            run.now_us, run.log_end, run.rows_used = now_us, log_end, used
            at = end
        run.size = at
        return _widened(run, header_bytes) if self.version == 1 else run


def _version_of_frame(seal: bytes) -> int:
    """The format, judged by a frame's marker, for a file whose own header is damaged."""
    return next(
        (number for number, each in FORMATS.items() if seal.startswith(each.marker)), VERSION
    )


def _widened(run: Run, header_bytes: int) -> Run:
    """Frames whose header is shorter than today's, with zero for the counts that they lack."""
    zeros, ends = bytes(FRAME_BYTES - header_bytes), [at + header_bytes for at in run.offsets]
    run.chunk = zeros.join(run.chunk[start:end] for start, end in pairwise([0, *ends, run.size]))
    run.offsets = [at + index * len(zeros) for index, at in enumerate(run.offsets)]
    return run
