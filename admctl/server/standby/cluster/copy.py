"""A standby's copy of its leader's journals, byte for byte, in its own state folder.

A new copy is built beside what the folder holds, and replaces that only once it is whole, so
that losing the leader meanwhile leaves this daemon no worse off. Journals with changes that the
leader lacks are set aside, not deleted.
"""

import os
import time
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from msgspec import DecodeError, Struct, json

from admctl.store.folder import PREFIX, StateFolder
from admctl.store.segments import Segment, Segments
from admctl.v1.cluster_pb2 import FetchResponse, Piece, Place

REPLACED = ".replaced"

_INCOMING = ".incoming"
_REPLACEMENTS_KEPT = 2


class Origin(Struct, frozen=True):
    """Which leader wrote the journals in a folder."""

    cluster: str
    term: int = 0
    copied: bool = False
    instance: int = 0  # of that leader, since terms are numbered afresh if etcd loses them
    pools: tuple[dict[str, Any], ...] = ()  # that leader's settings, if they were copied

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

    def __init__(self, folder: StateFolder, origin: Origin, to_set_aside: Collection[str]) -> None:
        self.pool_names: list[str] = [each["name"] for each in origin.pools]
        self.origin, self._to_set_aside = origin, set(to_set_aside)
        self.is_in_place = False
        self._folder = folder
        self._segments = {name: Segments(folder, name) for name in self.pool_names}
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
        if self._to_set_aside:
            self._set_aside()
        for name, latest in self._latest.items():
            self._segments[name].delete_all()
            latest.path = self._segments[name].path(latest.number)
        for path in self._folder.path.glob(f"{PREFIX}*{_INCOMING}"):
            path.rename(path.with_suffix(".journal"))
        self.origin.write(self._folder)
        self.is_in_place = True

    def _set_aside(self) -> None:
        stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        for name in self._to_set_aside & self._latest.keys():
            for path in map(self._segments[name].path, self._segments[name].numbers()):
                path.rename(f"{path}.{stamp}{REPLACED}")
        self._to_set_aside.clear()
        aside = list(self._folder.path.glob(f"{PREFIX}*.*{REPLACED}"))
        kept = sorted({path.suffixes[-2] for path in aside})[-_REPLACEMENTS_KEPT:]
        for path in aside:
            if path.suffixes[-2] not in kept:
                path.unlink()
