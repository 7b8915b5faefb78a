"""Lets calls that arrive together share one write to the journal. None is answered before it."""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

_owed: ContextVar[list[Callable[[], None]] | None] = ContextVar("owed", default=None)


def before_replying(commit: Callable[[], None]) -> None:
    """Commit now, unless this task is inside `shared`."""
    if (owed := _owed.get()) is None:
        commit()
    else:
        owed.append(commit)


async def shared(answer: Awaitable[T]) -> T:
    """The answer, once the other calls that are ready have had their turn and all are stored."""
    owed: list[Callable[[], None]] = []
    outside = _owed.set(owed)
    try:
        result = await answer
        await asyncio.sleep(0)
        return result
    finally:
        _owed.reset(outside)
        for commit in owed:
            commit()  # the first call's writes for all; the rest find nothing left
