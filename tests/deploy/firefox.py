"""Headless Firefox, over WebDriver BiDi: Playwright drives only its own build of it."""

import asyncio
import json
from contextlib import contextmanager, suppress
from pathlib import Path

import aiohttp

from tests import needs
from tests.daemon import wait_until
from tests.deploy.tools import running


class Tab:
    def __init__(self, run, socket):
        self._run, self._socket = run, socket
        self._send("session.new", capabilities={})
        self._id = self._send("browsingContext.create", type="tab")["context"]

    def _send(self, method, **params):
        self._run(self._socket.send_json({"id": 1, "method": method, "params": params}))
        reply = self._run(self._socket.receive_json())
        assert reply["type"] == "success", reply
        return reply["result"]

    def visit(self, address, width):
        viewport = {"width": width, "height": 800}
        self._send("browsingContext.setViewport", context=self._id, viewport=viewport)
        self._send("browsingContext.navigate", context=self._id, url=address, wait="complete")

    def evaluate(self, expression):
        reply = self._send(
            "script.evaluate",
            expression=f"JSON.stringify(({expression}) ?? null)",
            target={"context": self._id},
            awaitPromise=False,
        )
        assert reply["type"] == "success", reply
        return json.loads(reply["result"]["value"])

    def press(self, key):
        strokes = [{"type": kind, "value": key} for kind in ("keyDown", "keyUp")]
        keyboard = {"type": "key", "id": "keyboard", "actions": strokes}
        self._send("input.performActions", context=self._id, actions=[keyboard])


@contextmanager
def firefox(profile):
    def port():
        with suppress(OSError, ValueError):
            return json.loads((Path(profile) / "WebDriverBiDiServer.json").read_text())["ws_port"]

    async def connect(address):
        session = aiohttp.ClientSession()
        return session, await session.ws_connect(address, max_msg_size=0)

    command = (needs.program("firefox-esr"), "--headless", "--remote-debugging-port=0")
    with running(*command, "--profile", profile), asyncio.Runner() as runner:
        session, socket = runner.run(connect(f"ws://127.0.0.1:{wait_until(port)}/session"))
        try:
            yield Tab(runner.run, socket)
        finally:
            runner.run(session.close())
