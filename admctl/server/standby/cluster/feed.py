"""The leader's end of replication: it serves the bytes of its journals, from their files.

Standbys pull, giving their offsets. So nothing is queued for a slow one, and decisions never
wait. One whose offset has been compacted away starts over from the latest snapshot.
"""

import asyncio
import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec import json
from xxhash import xxh3_64_intdigest

from admctl.core.errors import Unavailable
from admctl.server.pools.registry import Pools
from admctl.server.standby.cluster.election import LEASE_SECONDS, Authority, now
from admctl.store.journal import Journal
from admctl.v1.cluster_pb2 import FetchRequest, FetchResponse, Piece, Place

_MOST_BYTES = 1 << 20  # in a response
_BATCHING_SECONDS = 0.01  # so that a request carries many commits
_HEARTBEAT_SECONDS = 0.1


class _Span(NamedTuple):
    piece: Piece  # with no data yet
    path: Path
    length: int


class Feed:
    def __init__(self, pools: Pools, authority: Authority, instance: int) -> None:
        self._pools, self._authority, self._instance = pools, authority, instance
        self._journals: dict[str, Journal] = {}
        self._requests: dict[str, FetchRequest] = {}  # each standby's latest
        self._ending = asyncio.Event()
        self._ended = asyncio.Event()
        self._encoded: tuple[object, bytes, int] = (None, b"", 0)  # settings, JSON and digest

    def has_begun(self) -> bool:
        """False until the pools are open: a standby would mistake no journals for no state."""
        return self._pools.are_open or bool(self._journals)

    def standbys(self) -> dict[str, float]:
        """Those heard from lately, each with how many seconds its copy is behind."""
        at = now()
        self._requests = {
            standby: request
            for standby, request in self._requests.items()
            if at - request.heard_at < LEASE_SECONDS
        }
        return {
            standby: at - request.whole_at if request.whole_at else math.inf
            for standby, request in self._requests.items()
        }

    def latest_requests(self) -> list[FetchRequest]:
        return [self._requests[standby] for standby in self.standbys()]

    async def fetch(self, request: FetchRequest) -> FetchResponse:
        if request.instance != self._instance or now() >= self._authority.until:
            raise Unavailable("This daemon does not lead.")
        self._authority.note_promise(request.standby, min(request.heard_at, now()), now())
        self._requests[request.standby] = request
        if request.heard_at and (request.whole_at == request.heard_at or not request.places):
            await self._wait_for_changes(request)
        self._note_journals()
        response, spans = FetchResponse(sent_at=now(), whole=self._stores(request)), []
        settings, response.settings_digest = self._settings()
        if request.settings_digest != response.settings_digest:
            response.settings = settings
        bytes_left = _MOST_BYTES
        for span in self._spans(request):
            response.whole &= span.length <= bytes_left
            if length := min(span.length, bytes_left):
                spans.append(span._replace(length=length))
                bytes_left -= length
        if spans:
            await asyncio.to_thread(_read, spans, response)
        return response

    def begin_handover(self) -> None:
        """Call this just before the pools are closed."""
        self._note_journals()
        self._ending.set()

    def up_to_date_standbys(self) -> list[str]:
        return [
            standby
            for standby in self.standbys()
            if (request := self._requests[standby]).whole_at
            and request.places
            and not any(self._spans(request))
        ]

    def end(self) -> None:
        """Send the standbys away, to look for the next leader."""
        self._ending.set()
        self._ended.set()

    async def _wait_for_changes(self, request: FetchRequest) -> None:
        until = now() + _HEARTBEAT_SECONDS
        while now() < until and not self._ended.is_set():
            await asyncio.sleep(0.001 if self._ending.is_set() else _BATCHING_SECONDS)
            if any(self._spans(request)):
                return
        if self._ended.is_set():
            raise Unavailable("This daemon no longer leads.")

    def _settings(self) -> tuple[bytes, int]:
        if self._encoded[0] is not (configs := self._pools.configs):
            self._encoded = configs, (text := json.encode(configs)), xxh3_64_intdigest(text)
        return self._encoded[1:]

    def _stores(self, request: FetchRequest) -> bool:
        """Whether the files hold all that has happened to the pools that it asks for."""
        journals = [self._journals.get(place.pool) for place in request.places]
        return any(journals) and not any(each and each.health.failing for each in journals)

    def _note_journals(self) -> None:
        if self._pools.are_open:
            self._journals = {
                live.config.name: live.journal for live in self._pools if live.journal
            }

    def _spans(self, request: FetchRequest) -> Iterator[_Span]:
        self._note_journals()
        for place in request.places:
            journal = self._journals.get(place.pool)
            if journal and journal.end != (place.segment, place.size):
                with suppress(OSError):  # it has just been compacted away
                    yield from _spans_after(place, journal)


def _spans_after(place: Place, journal: Journal) -> Iterator[_Span]:
    (last, last_size), numbers = journal.end, journal.segments.numbers()
    starts_over = place.segment not in numbers
    for number in numbers:
        if number <= last and (starts_over or number >= place.segment):
            path = journal.segments.path(number)
            start = place.size if number == place.segment else 0
            piece = Piece(
                place=Place(pool=place.pool, segment=number, size=start),
                oldest_segment=numbers[0],
                starts_over=starts_over and number == numbers[0],
            )
            end = last_size if number == last else path.stat().st_size
            yield _Span(piece, path, end - start)


def _read(spans: list[_Span], response: FetchResponse) -> None:
    try:
        for piece, path, length in spans:
            with path.open("rb", buffering=0) as file:
                data = os.pread(file.fileno(), length, piece.place.size)
            response.pieces.append(piece)
            response.pieces[-1].data = data
    except OSError:
        response.whole = False
