"""The one record for a request inside the daemon, and the one for its result.

The 56-byte event of `admctl.events` is only a wire format. A request begins with those bytes and
adds what they have no room for. Single calls are packed straight into requests, and a packed batch
is widened once, on the way in.
"""

import struct
from collections.abc import Callable
from functools import cache

import numpy as np

from admctl.core.errors import BadRequest
from admctl.core.jit import Array, for_types_of, lean_kernel
from admctl.events import EVENT

# Addresses are little-endian words, so that kernels compare and hash them a word at a time.
FIVE_TUPLE = [
    *((half, "<u8") for half in ("src_head", "src_tail", "dst_head", "dst_tail")),
    ("src_port", "<u2"),
    ("dst_port", "<u2"),
    ("protocol", "u1"),
]
_EVENT_FIELDS = [
    *FIVE_TUPLE,
    ("dscp", "u1"),
    ("op", "u1"),
    ("class_number", "u1"),
    ("time_us", "<i8"),
    ("id", "<u8"),
]
EVENT_WORDS = np.dtype(_EVENT_FIELDS, align=True)

# What keeps a flow alive: the pool's lease; its owner's connection; or that and frequent reports.
LEASED, HELD, REPORTED = range(3)

# Each record twice: a `Struct` handles one fastest, and a dtype many.
REQUEST = struct.Struct(EVENT.format + "QIf8x")
REQUEST_DTYPE = np.dtype(
    [
        *_EVENT_FIELDS,
        ("tenant", "<u8"),
        ("size", "<u4"),  # 0 for its class's
        ("wait_seconds", "<f4"),  # how long it may wait for a slot; 0 for not at all
        ("hold", "<u4"),  # counts only with an owner
        ("owner_id", "<u4"),
    ],
    align=True,
)
RESULT = struct.Struct("<BBBBIIH2x")
RESULT_DTYPE = np.dtype(
    [
        ("outcome", "u1"),
        ("cause", "u1"),
        ("fault", "u1"),  # what is wrong with a malformed request
        ("class_id", "u1"),  # meaningless for an unknown flow, as is `limit`
        ("occupancy", "<u4"),  # after the request; if it is waiting, its wait's ticket
        ("limit", "<u4"),
        ("former_owner", "<u2"),  # the id of the owner that the request took the flow from, or 0
    ],
    align=True,
)

pack_request = REQUEST.pack
"""The arguments of `events.pack_event`, then the tenant, the size and the wait."""

_OWNERSHIP = struct.Struct("<II")
_NO_SIZES, _NO_TENANTS, _NO_WAITS = (np.frombuffer(b"", each) for each in ("<u4", "<u8", "<f4"))


def with_owner(request: bytes, owner_id: int, hold: int = LEASED) -> bytes:
    return request[: -_OWNERSHIP.size] + _OWNERSHIP.pack(hold, owner_id)


def mark_held(requests: Array, leased: bytes) -> None:
    """All but those that have a nonzero byte in the column `leased`, if there is one."""
    flags = _column("leased", leased, np.zeros(0, np.uint8), len(requests)) if leased else 0
    requests["hold"] = HELD * (flags == 0)


def widen(
    packed: bytes | Array, sizes: bytes = b"", tenants: bytes = b"", waits: bytes = b""
) -> Array:
    """Requests from a batch in the wire format: events, and three columns that may be empty."""
    events = _as_events(packed)
    requests = np.empty(count := len(events), REQUEST_DTYPE)
    _compiled_widen()(
        events,
        _column("sizes", sizes, _NO_SIZES, count) if sizes else _NO_SIZES,
        _column("tenants", tenants, _NO_TENANTS, count) if tenants else _NO_TENANTS,
        requests,
    )
    if waits:
        requests["wait_seconds"] = _column("waits", waits, _NO_WAITS, count)
    return requests


def events_in(requests: Array) -> Array:
    """A view of the part of each request that is an event in the wire format."""
    return np.ndarray(len(requests), EVENT_WORDS, requests, strides=REQUEST.size)


def _as_events(packed: bytes | Array) -> Array:
    if isinstance(packed, np.ndarray):
        packed = np.ascontiguousarray(packed)
        if packed.dtype is EVENT_WORDS:
            return packed
    try:
        return np.frombuffer(packed, EVENT_WORDS)
    except ValueError:
        size = memoryview(packed).nbytes  # type: ignore[arg-type]
        raise BadRequest(
            f"The batch is {size} bytes long, not a multiple of {EVENT.size}."
        ) from None


def _column(name: str, packed: bytes, like: Array, count: int) -> Array:
    if len(packed) != (needed := count * like.itemsize):
        raise BadRequest(f"`{name}` is {len(packed)} bytes long, but {count} events need {needed}.")
    return np.frombuffer(packed, like.dtype)


@lean_kernel
def _widen(events: Array, sizes: Array, tenants: Array, requests: Array) -> None:
    for index in range(len(events)):
        event, request = events[index], requests[index]
        # Every field is read before any is written, so that the compiler can use wide moves.
        addresses = event.src_head, event.src_tail, event.dst_head, event.dst_tail
        transport = event.src_port, event.dst_port, event.protocol, event.dscp
        rest = event.op, event.class_number, event.time_us, event.id
        request.src_head, request.src_tail, request.dst_head, request.dst_tail = addresses
        request.src_port, request.dst_port, request.protocol, request.dscp = transport
        request.op, request.class_number, request.time_us, request.id = rest
        request.tenant = tenants[index] if len(tenants) else np.uint64(0)
        request.size = sizes[index] if len(sizes) else np.uint32(0)
        request.wait_seconds = request.hold = request.owner_id = 0


@cache
def _compiled_widen() -> Callable[[Array, Array, Array, Array], None]:
    return for_types_of(_widen, _as_events(b""), _NO_SIZES, _NO_TENANTS, np.zeros(0, REQUEST_DTYPE))
