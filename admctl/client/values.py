"""What callers hand to the client, and what they get back."""

import struct
from dataclasses import dataclass
from typing import NamedTuple

from admctl.config.names import protocol_number
from admctl.errors import BadRequest
from admctl.events import EVENT, MAX_PORT, MAX_PROTOCOL, Outcome, pack_address, pack_identity

_EMPTY_KEY = bytes(EVENT.size)


class Flow(NamedTuple):
    """A flow's identity is all of these fields. At least one must be set."""

    src_ip: str = ""
    dst_ip: str = ""
    src_port: int = 0
    dst_port: int = 0
    protocol: int | str = 0
    id: int = 0

    def key(self) -> bytes:
        """The same bytes however the flow is spelt. A malformed flow raises `BadRequest`."""
        src_ip, dst_ip, src_port, dst_port, protocol, id_ = self
        if isinstance(protocol, str):
            protocol = protocol_number(protocol)
        try:
            key = pack_identity(
                pack_address(src_ip), pack_address(dst_ip), src_port, dst_port, protocol, id_
            )
        except (struct.error, TypeError):
            raise BadRequest(
                f"{self} is malformed: addresses are text, ports are 0 to {MAX_PORT}, the protocol "
                f"is a name or 0 to {MAX_PROTOCOL}, and the id is an unsigned 64-bit integer."
            ) from None
        if key == _EMPTY_KEY:
            raise BadRequest("The flow is empty; give it addresses, ports or an id.")
        return key


@dataclass(frozen=True, slots=True)
class Decision:
    """Whether to forward a flow. It is true if so."""

    admitted: bool
    outcome: Outcome | None
    """What the daemon said; None for a fallback."""
    fallback: bool = False
    """The daemon was unreachable, so `admitted` is just the client's `fail_open`."""
    problem: str = ""
    """For a fallback, why the daemon was unreachable."""

    def __bool__(self) -> bool:
        return self.admitted


class Reconciled(NamedTuple):
    """How many flows the daemon had been missing, and how many it had been counting wrongly."""

    adopted: int
    dropped: int
