"""What a client remembers of each flow, and how that goes on the wire."""

from collections.abc import Container, Sequence

from admctl.events import CLASS_COLUMN, DSCP_COLUMN, OP_COLUMN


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
    records[DSCP_COLUMN] = [claim.dscp for claim in claims]
    records[OP_COLUMN] = ops
    wanted = [claim.traffic_class for claim in claims]
    names = [name for name in set(wanted) if name in known]
    if names:
        numbers = {name: number for number, name in enumerate(names, 1)}
        records[CLASS_COLUMN] = [numbers.get(name, 0) for name in wanted]
    return bytes(records), names
