"""Tells a gateway which of its flows others have released or taken over.

A gateway restores the flows that the daemon has lost, and cannot by itself tell those from flows
that are over. So it is told at once, while there is a daemon to tell it. The release of an unknown
flow is told to all, since the flow may be one that its gateway has yet to restore.
"""

import asyncio
import secrets
from collections.abc import AsyncIterator

import numpy as np

from admctl.core.errors import Unavailable
from admctl.core.jit import Array
from admctl.core.request import EVENT_WORDS, REQUEST_DTYPE, RESULT_DTYPE, events_in
from admctl.engine.engine import NOTICEABLE, Engine
from admctl.events import Op, Outcome
from admctl.v1.admission_pb2 import WatchNoticesResponse

MOST_KEPT = 1 << 16

_EVERYONE = 0  # the id of no owner
_REQUESTS_PER_SCAN = 1024
_NOTICE = np.dtype([("event", EVENT_WORDS), ("to", "u2"), ("by", "u2")], align=True)


class Notices:
    """A ring of the latest notices. Their numbers start at random, which tells rings apart."""

    def __init__(self, engine: Engine) -> None:
        self.latest: dict[str, int] = {}  # by watching owner, the number of its last notice
        self._owners, self._words = engine.owners, engine.words
        self._noticeable = engine.words[NOTICEABLE]
        self._ring = np.zeros(MOST_KEPT, _NOTICE)
        self._origin = self._end = (1 + secrets.randbelow(1 << 22)) << 40
        self._unread: list[tuple[Array, bytes]] = []
        self._unread_requests = 0
        self._watchers: dict[asyncio.Event, str] = {}
        self._is_closed = False

    def record(self, requests: Array, results: bytes) -> bool:
        """Take a decided batch. True if a watcher has been woken, to send in the next turn."""
        if self._noticeable == self._words[NOTICEABLE]:
            return False
        self._noticeable = self._words[NOTICEABLE]
        self._unread.append((requests, results))
        self._unread_requests += len(requests)
        # With nobody watching, many small batches are scanned for the price of one.
        is_due = self._watchers or self._unread_requests >= _REQUESTS_PER_SCAN
        return self._extract() if is_due else False

    async def watch(self, owner: str, after: int | None) -> AsyncIterator[WatchNoticesResponse]:
        """Stream the notices after number `after`: from now if None, and all if it is unknown."""
        self._extract()
        if after is None:
            after = self._end
        elif not self._origin <= after <= self._end:
            after = self._origin
        self._watchers[woken := asyncio.Event()] = owner
        try:
            while not self._is_closed:
                woken.clear()
                packed, after = self._since(after, owner), self._end
                yield WatchNoticesResponse(packed=packed, through=after)
                await woken.wait()
        finally:
            del self._watchers[woken]
            if owner not in self._watchers.values():
                self.latest.pop(owner, None)
        raise Unavailable("The pool has been closed.")

    def close(self) -> None:
        self._is_closed = True
        for woken in self._watchers:
            woken.set()

    def _extract(self) -> bool:
        if not self._unread:
            return False
        joined = map(b"".join, zip(*self._unread, strict=True))
        requests, results = map(np.frombuffer, joined, (REQUEST_DTYPE, RESULT_DTYPE))
        self._unread, self._unread_requests = [], 0
        is_stray = (requests["op"] == Op.RELEASE) & (results["outcome"] == Outcome.UNKNOWN_FLOW)
        picked = np.flatnonzero(is_stray | (results["former_owner"] != 0))[-MOST_KEPT:]
        new = np.zeros(len(picked), _NOTICE)
        new["event"], new["to"] = events_in(requests)[picked], results["former_owner"][picked]
        new["by"] = requests["owner_id"][picked]
        numbers = new["event"]["time_us"] = self._end + 1 + np.arange(len(new))
        self._ring[numbers % MOST_KEPT] = new
        self._end += len(new)
        return self._wake(set(np.unique(new["to"]).tolist())) if self._watchers else False

    def _wake(self, told: set[int]) -> bool:
        any_woken, owner_ids = False, self._owners.by_name
        for woken, owner in self._watchers.items():
            if _EVERYONE in told or owner_ids.get(owner) in told:
                self.latest[owner], any_woken = self._end, True
                woken.set()
        return any_woken

    def _since(self, after: int, owner: str) -> bytes:
        numbers = np.arange(max(after, self._end - MOST_KEPT), self._end) + 1
        notices, id_ = self._ring[numbers % MOST_KEPT], self._owners.by_name.get(owner, -1)
        wanted = (notices["to"] == id_) | ((notices["to"] == _EVERYONE) & (notices["by"] != id_))
        return notices["event"][wanted].tobytes()
