"""Opens a gRPC channel to another member of the cluster, or of etcd."""

from contextlib import suppress
from ssl import SSLContext

from admctl.client import sockets
from admctl.client.channel import Channel, no_answer
from admctl.client.sockets import Timeout
from admctl.net.addresses import Address, TcpAddress


async def dial(
    address: Address, named: Address, tls: SSLContext | None, timeout: Timeout
) -> Channel:
    """Its certificate must have the host of `named`."""
    authority = str(address) if isinstance(address, TcpAddress) else "localhost"
    try:
        *others, last = await sockets.resolve(address, timeout)
        for place in others:
            with suppress(ConnectionRefusedError):
                return Channel(await sockets.connect(named, place, tls, timeout), authority)
        return Channel(await sockets.connect(named, last, tls, timeout), authority)
    except OSError as error:
        raise no_answer(error) from None
