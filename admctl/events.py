"""The 56-byte event of a packed batch, and the outcomes: all that a caller needs to speak it."""

import hashlib
import socket
import struct
from enum import IntEnum
from typing import Any

from admctl.core.errors import BadRequest, reraise_if_from_signal


class Op(IntEnum):
    ADMIT = 1
    RELEASE = 2
    RENEW = 3
    ADOPT = 4


class Outcome(IntEnum):
    ADMITTED = 1
    RENEWED = 2
    REJECTED_RESERVED = 3
    REJECTED_FULL = 4
    RELEASED = 5
    UNKNOWN_FLOW = 6
    SHADOW_REJECTED = 7
    ADOPTED = 8
    WAITING = 9


class Cause(IntEnum):
    """Which bound refused a flow. Of several, the first that `core.rule` tests."""

    NONE = 0
    FULL = 1
    MAX_SLOTS = 2
    MAX_PER_SOURCE = 3
    LIMIT = 4
    FAIR_SHARE = 5
    MIN_SLOTS = 6  # the free slots are promised to other classes


FORWARDED = frozenset({Outcome.ADMITTED, Outcome.RENEWED, Outcome.SHADOW_REJECTED, Outcome.ADOPTED})

MICROSECONDS = 1_000_000
MAX_TIME_US = 1 << 62
MAX_DSCP = 63
UNBOUNDED = 2**31 - 1  # slots, for a bound that is not set
MAX_PORT = 65535
MAX_PROTOCOL = 255
TENANT_BYTES = 1000  # of a name that count, so that a gateway may cut a longer one short

# `numpy.dtype(EVENT_FIELDS)` is an array of records; `pack_event` makes one without numpy.
EVENT_FIELDS: list[Any] = [
    ("src_ip", "u1", (16,)),
    ("dst_ip", "u1", (16,)),
    ("src_port", "<u2"),
    ("dst_port", "<u2"),
    ("protocol", "u1"),
    ("dscp", "u1"),
    ("op", "u1"),
    ("class", "u1"),
    ("time_us", "<u8"),
    ("id", "<u8"),
]
EVENT = struct.Struct("<16s16sHHBBBBQQ")

# Bound methods, since a Python wrapper would double their cost. Both raise `struct.error`.
pack_event = EVENT.pack
"""(src_ip, dst_ip, src_port, dst_port, protocol, dscp, op, class, time_us, id) as a record."""
pack_identity = struct.Struct("<16s16sHHB11xQ").pack
"""(src_ip, dst_ip, src_port, dst_port, protocol, id) as a record with nothing else filled in."""

# Slices that read or write one field of every record in a packed batch.
DSCP_COLUMN, OP_COLUMN, CLASS_COLUMN = (slice(at, None, EVENT.size) for at in (37, 38, 39))

NO_ADDRESS = bytes(16)
IPV4_PREFIX = bytes(10) + b"\xff\xff"


def pack_address(text: str) -> bytes:
    """The record's 16 bytes for an IPv4 or IPv6 address. Empty text is no address."""
    if not text:
        return NO_ADDRESS
    try:
        if ":" in text:
            return socket.inet_pton(socket.AF_INET6, text)
        return IPV4_PREFIX + socket.inet_pton(socket.AF_INET, text)
    except (OSError, ValueError) as error:
        reraise_if_from_signal(error)
        raise BadRequest(f"{text[:64]!r} is not an IPv4 or IPv6 address.") from None


def unpack_address(packed: bytes) -> str:
    if packed == NO_ADDRESS:
        return ""
    if packed.startswith(IPV4_PREFIX):
        return socket.inet_ntop(socket.AF_INET, packed[len(IPV4_PREFIX) :])
    return socket.inet_ntop(socket.AF_INET6, packed)


def flow_id(id_: int, key: str) -> int:
    """The record's `id` for a flow that may have a text key as well.

    The hash takes no secret, so that a key means the same in every process. It is a cryptographic
    one, so that a stranger cannot make up a key that stands for another's flow.
    """
    return _digest(key.encode(), b"key", id_.to_bytes(8, "little")) if key else id_


def tenant_id(name: str) -> int:
    """The number that stands for a tenant in a packed batch. No name is 0."""
    return _digest(name.encode()[:TENANT_BYTES], b"tenant") if name else 0


def _digest(text: bytes, kind: bytes, salt: bytes = b"") -> int:
    hashed = hashlib.blake2b(text, digest_size=8, salt=salt, person=kind)
    return int.from_bytes(hashed.digest(), "little") or 1
