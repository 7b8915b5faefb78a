"""Opens a gRPC channel to an address, whose host name may resolve to several places."""

from collections.abc import Awaitable, Callable
from functools import partial
from ssl import SSLContext
from typing import TypeVar

from admctl.client import sockets
from admctl.client.channel import Channel, NoAnswer, NotListening, no_answer
from admctl.client.sockets import Place, Timeout
from admctl.net.addresses import Address, TcpAddress

T = TypeVar("T")


async def dial(
    address: Address, named: Address, tls: SSLContext | None, timeout: Timeout
) -> Channel:
    """The peer's certificate must have the host of `named`."""
    return await try_each_place(address, timeout, partial(dial_place, address, named, tls))


async def dial_place(
    address: Address, named: Address, tls: SSLContext | None, place: Place, timeout: Timeout
) -> Channel:
    try:
        sock = await sockets.connect(named, place, tls, timeout)
    except OSError as error:
        raise no_answer(error) from None
    return Channel(sock, str(address) if isinstance(address, TcpAddress) else "localhost")


async def try_each_place(
    address: Address, timeout: Timeout, attempt: Callable[[Place, Timeout], Awaitable[T]]
) -> T:
    """The result of the first attempt that is answered. Each gets a share of the time left."""
    try:
        places = await sockets.resolve(address, timeout)
    except OSError as error:
        raise no_answer(error) from None
    failures = []
    for index, place in enumerate(places):
        try:
            return await attempt(place, timeout.at_most(timeout.left / (len(places) - index)))
        except NoAnswer as failure:
            failures.append(failure)
    raise min(failures, key=lambda each: isinstance(each, NotListening))  # the most telling
