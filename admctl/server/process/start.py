"""Starts the daemon. The settings are checked before the slow imports, to fail fast."""

import contextlib
import gc
import json
import os
import resource
import signal
import sys

import uvloop

from admctl.core.errors import ConfigError
from admctl.server import logs
from admctl.server.process.settings import Options
from admctl.server.process.watch import Watch
from admctl.store.folder import StateFolder

_SWITCH_INTERVAL_SECONDS = 0.0002
_OBJECTS_BETWEEN_COLLECTIONS = 10_000


def serve(options: Options, as_json: bool) -> None:
    _prepare_process()
    watch = Watch([options.file])
    settings = options.load()
    if not options.standby:
        for address in filter(None, (settings.listen, settings.http, settings.api)):
            address.require_free()
    state_dir = options.state_folder(settings.listen)
    if not state_dir and (options.standby or settings.cluster):
        who = "--standby" if options.standby else "A [cluster]"
        raise ConfigError(f"{who} needs a state folder: give one with --state-dir.")

    def announce(listen: str, http: str, api: str) -> None:
        facts = {"listen": listen, "http": http, "api": api or None, "clock": options.clock}
        state = {"state_dir": str(state_dir) if state_dir else None}
        logs.info(
            "serving", "Serving." if state_dir else "Serving, with no state kept.", **facts, **state
        )
        if as_json:
            print(json.dumps(facts | state), flush=True)

    with contextlib.ExitStack() as stack:
        folder = StateFolder(state_dir, options.standby) if state_dir else None
        if folder:
            stack.callback(folder.close)
        stack.enter_context(logs.to_stderr(as_json or not sys.stderr.isatty()))
        logs.info("starting", "Starting. The first time, compiling takes a little while.")
        from admctl.server.process.daemon import Daemon

        uvloop.run(Daemon(options, settings, watch, folder).run(announce))


def _prepare_process() -> None:
    # Until it serves there is nothing to finish, and the compiler would swallow an exception.
    for stop in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop, lambda *_: os._exit(0))
    signal.signal(signal.SIGHUP, lambda *_: None)
    # While a thread reads a configuration, this is how long a decision waits for the interpreter.
    sys.setswitchinterval(_SWITCH_INTERVAL_SECONDS)
    # At Python's 700, loading numba and each busy turn of the loop would collect, for no garbage.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    # The usual 1,024 descriptors would run out before the limit on streams is reached.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
