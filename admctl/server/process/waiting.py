"""`serve --standby`: waiting for the daemon that has the state folder and the addresses."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from admctl.server import logs
from admctl.server.process.ports import Ports
from admctl.server.standby.lending import Loan
from admctl.store.folder import StateFolder

_LOOK_EVERY_SECONDS = 0.005
_COMPLAIN_AFTER_SECONDS = 2.0


async def wait_for_folder(folder: StateFolder, ports: Ports, on_ready: Callable[[], None]) -> None:
    """`on_ready` is called once, if there is a daemon to wait for."""
    is_ready = False
    while True:
        if loan := await Loan.ask(ports.sockets, folder, ports.to_borrow()):
            await ports.start(only_own=True)
        else:
            with suppress(BlockingIOError):
                return folder.claim()
        if not is_ready:
            is_ready = True
            on_ready()
        await (loan.outlive_lender() if loan else asyncio.sleep(_LOOK_EVERY_SECONDS))


async def wait_for_addresses(ports: Ports) -> None:
    loop = asyncio.get_running_loop()
    complain_at = loop.time() + _COMPLAIN_AFTER_SECONDS
    while refusals := ports.in_use_elsewhere():
        if loop.time() > complain_at:
            complain_at = loop.time() + 60
            logs.warning("address_in_use", f"Waiting. {next(iter(refusals.values()))}")
        await asyncio.sleep(_LOOK_EVERY_SECONDS)
