"""Notices when files change, however that was done: rewritten, renamed over or relinked."""

import asyncio
import contextlib
from collections.abc import Sequence
from pathlib import Path

_POLL_SECONDS = 0.25


class Watch:
    def __init__(self, paths: Sequence[Path]) -> None:
        """Make it before reading the files, so that no change falls in between."""
        self._paths = paths
        self._seen = self._signatures()
        self._triggered = asyncio.Event()

    def trigger(self) -> None:
        """Count the files as changed."""
        self._triggered.set()

    async def changed(self) -> None:
        """Wait for a change, and debounce it: a half-written file can still be valid."""
        previous, steady_polls = self._seen, 0
        while not self._triggered.is_set() and (previous == self._seen or steady_polls < 2):
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_POLL_SECONDS):
                    await self._triggered.wait()
            current = self._signatures()
            previous, steady_polls = current, steady_polls + 1 if current == previous else 0
        self._seen = previous
        self._triggered.clear()

    def _signatures(self) -> list[tuple[int, ...]]:
        return [_signature(path) for path in self._paths]


def _signature(path: Path) -> tuple[int, ...]:
    try:
        stat = path.stat()
    except (OSError, ValueError):
        return ()
    return stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
