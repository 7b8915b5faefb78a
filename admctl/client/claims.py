"""What a client remembers of each flow, and how that goes on the wire."""

from collections.abc import Container, Sequence

from admctl.events import EVENT

_DSCP_OFFSET, _OP_OFFSET, _CLASS_OFFSET = 37, 38, 39


def flow_key(
    src_ip: bytes, dst_ip: bytes, src_port: int, dst_port: int, protocol: int, id_: int = 0
) -> bytes:
    """An event record with only the flow's identity filled in."""
    return EVENT.pack(src_ip, dst_ip, src_port, dst_port, protocol, 0, 0, 0, 0, id_)


class Claim:
    """A flow that has a slot, or has asked for one."""

    __slots__ = ("callers", "dscp", "granted_at", "holders", "key", "traffic_class")

    def __init__(self, key: bytes, dscp: int = 0, traffic_class: str = "") -> None:
        self.key, self.dscp, self.traffic_class = key, dscp, traffic_class
        self.callers = 0  # who have asked for it, and not withdrawn
        self.holders = 0  # those of them who want it renewed
        self.granted_at: float | None = None  # when its lease last began

    def has_lapsed(self, leases_began_by: float) -> bool:
        granted_at = self.granted_at
        return not self.holders and granted_at is not None and granted_at <= leases_began_by


def pack(claims: Sequence[Claim], ops: bytes, known: Container[str]) -> tuple[bytes, list[str]]:
    """Event records, and the names that their class numbers stand for.

    A flow that has outlived its class goes by the match rules.
    """
    records = bytearray().join([claim.key for claim in claims])
    records[_DSCP_OFFSET :: EVENT.size] = [claim.dscp for claim in claims]
    records[_OP_OFFSET :: EVENT.size] = ops
    wanted = [claim.traffic_class for claim in claims]
    names = [name for name in set(wanted) if name in known]
    if names:
        numbers = {name: number for number, name in enumerate(names, 1)}
        records[_CLASS_OFFSET :: EVENT.size] = [numbers.get(name, 0) for name in wanted]
    return bytes(records), names
