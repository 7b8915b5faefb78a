"""A standby's copy of its leader's journals, byte for byte, in its own state folder.

A new copy is built beside what the folder holds, and replaces that only once it is whole, so
that losing the leader meanwhile leaves this daemon no worse off.
"""

import os
from contextlib import suppress

from msgspec import DecodeError, Struct, json

from admctl.store.folder import PREFIX, StateFolder
from admctl.store.segments import Segment, Segments
from admctl.v1.cluster_pb2 import FetchResponse, Piece, Place

_INCOMING = ".incoming"


class Origin(Struct, frozen=True):
    """Which leader wrote the journals in a folder."""

    cluster: str
    term: int = 0
    copied: bool = False

    @classmethod
    def read(cls, folder: StateFolder, cluster: str) -> "Origin":
        with suppress(OSError, DecodeError):
            stored = json.decode((folder.path / f"{PREFIX}origin").read_bytes(), type=cls)
            if stored.cluster == cluster:
                return stored
        return cls(cluster)

    def write(self, folder: StateFolder) -> None:
        """If this fails, the journals only count as older than they are."""
        with suppress(OSError):
            (path := folder.path / f"{PREFIX}origin").touch(0o600)
            path.write_bytes(json.encode(self))


class Copy:
    """Its methods wait for the disk, and may raise OSError."""

    def __init__(self, folder: StateFolder, pool_names: list[str], origin: Origin) -> None:
        self.pool_names, self.origin = pool_names, origin
        self.is_in_place = False
        self._folder = folder
        self._segments = {name: Segments(folder, name) for name in pool_names}
        self._latest: dict[str, Segment] = {}
        self.discard()  # whatever a killed daemon left

    def places(self) -> list[Place]:
        return [
            Place(pool=name, segment=latest.number, size=latest.size)
            if (latest := self._latest.get(name))
            else Place(pool=name)
            for name in self.pool_names
        ]

    def store(self, response: FetchResponse) -> None:
        if not self._can_continue(response):
            self.discard()
            return
        for piece in response.pieces:
            self._append(piece)
        if response.whole and not self.is_in_place:
            self._put_in_place()

    def discard(self) -> None:
        """Begin again. What has been put in place stays there until the next copy is whole."""
        self.is_in_place = False
        while self._latest:
            os.close(self._latest.popitem()[1].descriptor)
        for path in self._folder.path.glob(f"{PREFIX}*{_INCOMING}"):
            with suppress(OSError):
                path.unlink()

    def _can_continue(self, response: FetchResponse) -> bool:
        begun = self.pool_names if self.is_in_place else self._latest
        return all(each.is_in_place() for each in self._latest.values()) and not any(
            piece.starts_over and piece.place.pool in begun for piece in response.pieces
        )

    def _append(self, piece: Piece) -> None:
        name, number = piece.place.pool, piece.place.segment
        segments, latest = self._segments[name], self._latest.get(name)
        if not latest or latest.number != number:
            path = segments.path(number)
            new = Segment(
                path if self.is_in_place else path.with_suffix(_INCOMING), number, os.O_CREAT
            )
            if latest:
                os.close(latest.descriptor)
            self._latest[name] = latest = new
        latest.append(piece.data)
        if self.is_in_place and piece.oldest_segment == number != segments.numbers()[0]:
            segments.retire_before(latest)

    def _put_in_place(self) -> None:
        Origin(self.origin.cluster).write(self._folder)
        for name, latest in self._latest.items():
            self._segments[name].delete_all()
            latest.path = self._segments[name].path(latest.number)
        for path in self._folder.path.glob(f"{PREFIX}*{_INCOMING}"):
            path.rename(path.with_suffix(".journal"))
        self.origin.write(self._folder)
        self.is_in_place = True
