"""Background work shares a thread with decisions, so it goes a millisecond or so at a time."""

import asyncio


async def pause() -> None:
    """Let waiting calls through. `sleep(0)` would not: a call takes several turns of the loop."""
    await asyncio.sleep(0.001)
