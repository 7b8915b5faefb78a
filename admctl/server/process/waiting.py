"""`serve --standby`: waiting for the daemon that has the state folder and the addresses."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from admctl.server import logs
from admctl.server.process.ports import Ports
from admctl.server.standby.lending import UNNAMED, Loan
from admctl.store.folder import StateFolder

_POLL_SECONDS = 0.005
_COMPLAIN_AFTER_SECONDS = 2.0


async def wait_for_folder(
    folder: StateFolder, ports: Ports, on_leader: Callable[[str, str], None]
) -> str:
    """Returns the name of the last daemon that it waited for; empty if there was none.

    `on_leader` is given each such daemon's name and the address of its page, once this one is
    ready to take over from it.
    """
    leader = ""
    while True:
        if loan := await Loan.ask(ports.sockets, folder, ports.to_borrow()):
            await ports.start(only_unshared=True)
            on_leader(leader := loan.lender, loan.page)
            await loan.wait_for_lender_exit()
            continue
        with suppress(BlockingIOError):
            folder.claim()
            return leader
        if not leader:
            on_leader(leader := UNNAMED, "")
        await asyncio.sleep(_POLL_SECONDS)


async def wait_for_addresses(ports: Ports) -> None:
    loop = asyncio.get_running_loop()
    complain_at = loop.time() + _COMPLAIN_AFTER_SECONDS
    while refusals := ports.in_use_elsewhere():
        if loop.time() > complain_at:
            complain_at = loop.time() + 60
            logs.warning("address_in_use", f"Waiting. {next(iter(refusals.values()))}")
        await asyncio.sleep(_POLL_SECONDS)
