"""Lets calls that arrive together share one write to the journal. None is answered before it."""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

_sharing = ContextVar("sharing", default=False)
_owed: set[Callable[[], None]] = set()


def before_replying(commit: Callable[[], None]) -> None:
    """Commit now, unless this task is inside `shared`."""
    if _sharing.get():
        _owed.add(commit)
    else:
        commit()


async def shared(answer: Awaitable[T]) -> T:
    """The answer, once the other calls that are ready have had their turn and all are stored."""
    outside = _sharing.set(True)
    try:
        result = await answer
        await asyncio.sleep(0)
        return result
    finally:
        _sharing.reset(outside)
        while _owed:
            _owed.pop()()
