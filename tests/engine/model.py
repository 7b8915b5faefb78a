"""What a pool should do, as a dictionary."""

from typing import NamedTuple

from admctl.engine.records import SHADOWED
from admctl.events import MICROSECONDS, Op, Outcome
from tests.engine.tools import identities, rows_of


class Flow(NamedTuple):
    traffic_class: str
    owner: str
    heard_us: int
    has_slot: bool  # not if shadow mode let it through


class Model:
    def __init__(self, config, limits):
        self.config, self.limits, self.flows = config, limits, {}

    @property
    def occupancy(self):
        return sum(flow.has_slot for flow in self.flows.values())

    def expire(self, now_us):
        oldest_us = now_us - round(self.config.lease_seconds * MICROSECONDS)
        self.flows = {key: flow for key, flow in self.flows.items() if flow.heard_us > oldest_us}

    def apply(self, op, key, traffic_class, owner, now_us):
        flow = self.flows.get(key)
        has_slot, owner = bool(flow and flow.has_slot), owner or (flow.owner if flow else "")
        if op == Op.RELEASE:
            self.flows.pop(key, None)
            return Outcome.RELEASED if has_slot else Outcome.UNKNOWN_FLOW
        if has_slot or op == Op.RENEW or (op == Op.ADOPT and flow and self.config.shadow):
            if flow:
                self.flows[key] = flow._replace(owner=owner, heard_us=now_us)
            slotless = Outcome.UNKNOWN_FLOW if op == Op.RENEW else Outcome.SHADOW_REJECTED
            return Outcome.RENEWED if has_slot else slotless
        fits = op == Op.ADOPT or self.occupancy < self.limits[traffic_class]
        if fits or self.config.shadow:
            self.flows[key] = Flow(traffic_class, owner, now_us, fits)
            seated = Outcome.ADOPTED if op == Op.ADOPT else Outcome.ADMITTED
            return seated if fits else Outcome.SHADOW_REJECTED
        full = self.occupancy >= self.config.capacity
        return Outcome.REJECTED_FULL if full else Outcome.REJECTED_RESERVED


def flows_in(engine):
    """An engine's flows, as the model keeps them."""
    rows = rows_of(engine)
    values = rows[["class_id", "owner_id", "heard_us", "status"]].tolist()
    classes, owners = engine.classes.names, engine.owners.names
    return {
        key: Flow(classes[class_id], owners[owner_id], heard_us, status != SHADOWED)
        for key, (class_id, owner_id, heard_us, status) in zip(
            identities(rows), values, strict=True
        )
    }


def random_flow(random):
    """The fields of one of a thousand or so flows, many of which differ in only one."""
    addresses = ["10.0.0.1", "10.0.0.2", "2001:db8::1", "2001:db9::1"]
    return {
        "src": random.choice(addresses),
        "dst": random.choice(addresses),
        "src_port": random.choice([80, 65535]),
        "dst_port": random.choice([80, 65535]),
        "protocol": random.choice([6, 17]),
        "id": random.choice([0, 1, 2, 3, 4, 5, 1 << 32, 2**64 - 1]),
    }
