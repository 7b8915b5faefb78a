"""The ASGI application that pyvoy imports inside Envoy. Its lifespan is the daemon's life."""

import asyncio
import gc
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from functools import partial
from typing import NoReturn

from admctl import terminal
from admctl.errors import AdmctlError
from admctl.server import start
from admctl.server.pyvoy_front.call import Message, Receive, Send
from admctl.server.pyvoy_front.launch import HANDOVER_VARIABLE, SIGNALS, Handover
from admctl.server.pyvoy_front.server import AsgiServer


class _EnvoyHost:
    def __init__(self, server: AsgiServer) -> None:
        self.server = server
        self._handlers: dict[int, Callable[[], object]] = {}
        threading.Thread(target=self._await_signals, daemon=True).start()

    def add_signal_handler(self, number: int, callback: Callable[[], object]) -> None:
        self._handlers[number] = partial(asyncio.get_running_loop().call_soon_threadsafe, callback)

    def _await_signals(self) -> None:
        while True:
            number = signal.sigwait(SIGNALS)
            if number in self._handlers:
                self._handlers[number]()
            elif number != signal.SIGHUP:
                _exit(0)  # it is not serving yet, so there is nothing to finish


async def app(scope: Message, receive: Receive, send: Send) -> None:
    if scope["type"] == "http":
        await _host.server.handle(scope, receive, send)
    else:
        await receive()
        _host.server.open_listener = partial(send, {"type": "lifespan.startup.complete"})
        _exit(await _run_daemon())


async def _run_daemon() -> int:
    try:
        await start.run(_handover.options, _handover.as_json, _host)
    except (AdmctlError, OSError) as error:
        terminal.warn(str(error))
    except Exception:
        traceback.print_exc()
    else:
        return 0
    return 1


def _exit(status: int) -> NoReturn:
    sys.stderr.flush()
    os._exit(status)


def _take_over() -> Handover:
    """Undo what embedding changed, so that the learner's process starts as a plain Python."""
    handover = Handover.decode(os.environ.pop(HANDOVER_VARIABLE))
    sys.executable = handover.executable
    for name, value in handover.environment.items():
        if value is None:
            del os.environ[name]
        else:
            os.environ[name] = value
    return handover


# Calls under way would fill the usual youngest generation, and be walked again and again.
gc.set_threshold(10_000)
_handover = _take_over()
_host = _EnvoyHost(AsgiServer(_handover.bound))
