"""The background thread's inbox. While it waits for an errand, it can also watch a socket."""

import os
import select
import weakref
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue

from admctl.core.errors import reraise_if_from_signal

Errand = Callable[[], None] | None  # None just wakes the thread


class Errands:
    def __init__(self) -> None:
        self._queue: SimpleQueue[Errand] = SimpleQueue()  # unlike an Event, safe in a finalizer
        self._pipe: tuple[int, int] | None = None  # made only once a socket is watched
        self._is_polling = False

    def __bool__(self) -> bool:
        return not self._queue.empty()

    def put(self, errand: Errand) -> None:
        self._queue.put(errand)
        if self._is_polling and self._pipe:
            try:
                os.write(self._pipe[1], b"!")
            except BlockingIOError as error:
                reraise_if_from_signal(error)

    def take(self, seconds: float, watched: int | None) -> Errand:
        """None after so long, or as soon as the `watched` descriptor can be read."""
        if watched is not None:
            self._poll(seconds, watched)
        with suppress(Empty):
            return self._queue.get(block=watched is None, timeout=seconds)
        return None

    def _poll(self, seconds: float, watched: int) -> None:
        self._pipe = pipe = self._pipe or self._new_pipe()
        poll = select.poll()
        for descriptor in (pipe[0], watched):
            poll.register(descriptor, select.POLLIN)
        self._is_polling = True
        ready = {} if self else dict(poll.poll(1000 * seconds))
        self._is_polling = False
        if pipe[0] in ready:
            os.read(pipe[0], 1 << 16)

    def _new_pipe(self) -> tuple[int, int]:
        pipe = os.pipe()
        for end in pipe:
            os.set_blocking(end, False)
            weakref.finalize(self, os.close, end).atexit = False
        return pipe
