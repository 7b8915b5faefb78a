"""Replaces this process with an Envoy that runs the daemon. The process id stays the same."""

import json
import os
import signal
import socket
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NoReturn

import msgspec

from admctl.errors import ConfigError
from admctl.server.addresses import Address, UnixAddress, cannot_listen
from admctl.server.settings import Options

HANDOVER_VARIABLE = "ADMCTL_HANDOVER"
SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)

_APP = "admctl.server.pyvoy_front.embedded:app"
_ENVOY_FLAGS = ("--concurrency", "1", "--disable-hot-restart", "--log-level", "error")
_HTTP_SETTINGS = {
    "codec_type": "HTTP2",
    # Streams may rest for any time. Pings free those of a gateway that vanished.
    "stream_idle_timeout": "0s",
    "common_http_protocol_options": {"idle_timeout": "0s"},
    "http2_protocol_options": {
        "connection_keepalive": {"interval": "60s", "timeout": "20s"},
        "max_concurrent_streams": 32_768,
        "initial_stream_window_size": 1 << 20,  # also the most that Envoy buffers for a stream
    },
}


class Handover(msgspec.Struct):
    """What the embedded interpreter needs to know of the command that launched it."""

    options: Options
    as_json: bool
    bound: tuple[str, int] | str  # Envoy's listener, as `socket.connect` takes it
    executable: str
    environment: dict[str, str | None]  # what pyvoy's own variables replaced

    def encode(self) -> str:
        return msgspec.json.encode(self, enc_hook=os.fspath).decode()

    @classmethod
    def decode(cls, text: str) -> "Handover":
        return msgspec.json.decode(text, type=cls, dec_hook=lambda _, path: Path(path))


def serve(options: Options, as_json: bool) -> NoReturn:
    if not find_spec("pyvoy"):
        raise ConfigError("--front pyvoy needs pyvoy: install admctl with its `pyvoy` extra.")
    from envoy import get_envoy_path
    from pyvoy._server import get_envoy_environ

    settings = options.load()
    if settings.tls:
        raise ConfigError("--front pyvoy does not serve TLS: drop the [tls] table, or the option.")
    settings.listen.require_free()
    bound, added = _reserve(settings.listen), get_envoy_environ()
    replaced = {name: os.environ.get(name) for name in added}
    handover = Handover(options, as_json, bound, sys.executable, replaced)
    # Blocked in every thread, signals never reach Envoy's handlers. The daemon waits for them.
    signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
    os.execve(
        get_envoy_path(),
        ["admctl", *_ENVOY_FLAGS, "--config-yaml", json.dumps(_envoy_config(bound))],
        os.environ | added | {HANDOVER_VARIABLE: handover.encode()},
    )


def _reserve(address: Address) -> tuple[str, int] | str:
    """Envoy wants numbers. A socket that is bound but not listening keeps port 0's choice ours."""
    if isinstance(address, UnixAddress):
        return str(address.path)
    family, *_, place = min(socket.getaddrinfo(*address, type=socket.SOCK_STREAM))  # IPv4 first
    keeper = socket.socket(family)
    keeper.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)
    try:
        keeper.bind(place)
    except OSError as error:
        raise cannot_listen(address, error) from None
    host, port = keeper.getsockname()[:2]
    os.set_inheritable(keeper.detach(), True)
    return host, port


def _envoy_config(bound: tuple[str, int] | str) -> dict[str, Any]:
    """pyvoy's own listener, without the admin port through which anyone local could stop it."""
    from pyvoy import PyvoyServer

    resources = PyvoyServer(_APP, lifespan=True).get_envoy_config()["static_resources"]
    (listener,) = resources["listeners"]
    listener["enable_reuse_port"] = False  # or a second daemon would silently take half the calls
    listener["filter_chains"][0]["filters"][0]["typed_config"] |= _HTTP_SETTINGS
    if isinstance(bound, str):
        listener["address"] = {"pipe": {"path": bound, "mode": 0o660}}
    else:
        listener["address"] = {"socket_address": {"address": bound[0], "port_value": bound[1]}}
    return {"static_resources": resources}
