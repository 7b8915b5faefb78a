"""Headless Firefox, over WebDriver BiDi: Playwright drives only its own build of it."""

import json
from contextlib import contextmanager, suppress
from pathlib import Path

from websockets.sync.client import connect

from tests import needs
from tests.daemon import wait_until
from tests.deploy.tools import running


class Tab:
    def __init__(self, socket):
        self._socket = socket
        self._send("session.new", capabilities={})
        self._id = self._send("browsingContext.create", type="tab")["context"]

    def _send(self, method, **params):
        self._socket.send(json.dumps({"id": 1, "method": method, "params": params}))
        reply = json.loads(self._socket.recv())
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

    command = (needs.program("firefox-esr"), "--headless", "--remote-debugging-port=0")
    with (
        running(*command, "--profile", profile),
        connect(f"ws://127.0.0.1:{wait_until(port)}/session", proxy=None) as socket,
    ):
        yield Tab(socket)
