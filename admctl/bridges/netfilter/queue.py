"""The NFQUEUE in which first packets wait for their verdicts."""

import asyncio
import os
import warnings
from collections.abc import Callable

from netfilterqueue import NetfilterQueue, Packet
from pyroute2.netlink.nfnetlink import NFNL_SUBSYS_QUEUE, nfgen_msg

from admctl.bridges.netfilter.conntrack import encode
from admctl.errors import AdmctlError
from admctl.server import logs

MOST_WAITING = 8192

_HEADER_BYTES = 1280  # IPv6 must fit all of a packet's headers in this
_SOCKET_BYTES = 2048 * MOST_WAITING
_CONFIGURE = NFNL_SUBSYS_QUEUE << 8 | 2
# The rules' --queue-bypass covers a missing listener, and this flag a full queue.
_FAIL_OPEN = 1
# Without this flag the kernel splits an offloaded packet before it queues it. The pieces then share
# an unconfirmed conntrack entry, and some kernels drop them for that.
_WHOLE_PACKETS = 4


class _Configuration(nfgen_msg):  # type: ignore[misc]
    """From linux/netfilter/nfnetlink_queue.h: netfilterqueue cannot set a queue's flags."""

    nla_map = ((4, "NFQA_CFG_MASK", "be32"), (5, "NFQA_CFG_FLAGS", "be32"))


class Queue:
    def __init__(self, number: int, fail_open: bool) -> None:
        self._number, self._fail_open = number, fail_open
        self._queue = NetfilterQueue()

    def listen(self, on_packet: Callable[[Packet], None]) -> None:
        """Hand packets to `on_packet`, on the running loop. It may give its verdicts later."""
        queue = self._queue
        try:
            with warnings.catch_warnings(record=True, action="always") as buffer_refused:
                sizes = {"range": _HEADER_BYTES, "sock_len": _SOCKET_BYTES}
                queue.bind(self._number, on_packet, MOST_WAITING, **sizes)
        except OSError:
            raise AdmctlError(
                f"Cannot listen on netfilter queue {self._number}: another program has it, or the "
                "kernel lacks nfnetlink_queue. Choose another with --queue."
            ) from None
        if buffer_refused:
            logs.warning(
                "buffer_small",
                "A burst may overflow the queue. In a user namespace its buffer is limited by the "
                f"host's net.core.rmem_max: raise that to {_SOCKET_BYTES}.",
            )
        self._set_flags(_WHOLE_PACKETS | (_FAIL_OPEN if self._fail_open else 0))
        asyncio.get_running_loop().add_reader(queue.get_fd(), queue.run, False)

    def stop_reading(self) -> None:
        asyncio.get_running_loop().remove_reader(self._queue.get_fd())

    def close(self) -> None:
        self._queue.unbind()

    def _set_flags(self, flags: int) -> None:
        request = _Configuration()
        request["res_id"] = self._number
        request["attrs"] = [("NFQA_CFG_MASK", flags), ("NFQA_CFG_FLAGS", flags)]
        os.write(self._queue.get_fd(), encode(request, _CONFIGURE))
