"""The settings: frozen, and valid once they exist."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from functools import cached_property
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from msgspec import Meta, Struct, field

from admctl.config import toml
from admctl.config.match import Match, address_ranges, port_range, single_values
from admctl.config.names import dscp_number, hint, protocol_number
from admctl.core.errors import BadRequest, LimitExceeded, UnknownName
from admctl.events import UNBOUNDED as UNBOUNDED
from admctl.events import tenant_id

MAX_POOLS = 64
MAX_CLASSES = 64
MAX_TENANTS = 50_000  # named, in one pool
MAX_CAPACITY = 1_000_000_000  # twice this, as adopted flows may take, still fits in 31 bits
MAX_NAME_LENGTH = 128
MAX_WAITING = 1 << 17  # flows in one pool
MAX_WAIT_SECONDS = 1e6  # as milliseconds, it fits in 31 bits

DAEMON_LEARNERS = ("iga", "iga-window", "iga-model", "sage", "fixed")
SIMULATOR_LEARNERS = ("q-learning", "reinforce", "actor-critic", "share-all", "mam", "rdm", "mar")
LEARNERS = DAEMON_LEARNERS + SIMULATOR_LEARNERS
# The others count flows, and keep something for each level of occupancy.
LEARNERS_OF_SIZES = ("iga", "iga-model", "fixed", "share-all", "mam", "rdm", "mar")
MAX_LEVELS = 10_000_000

DEFAULT_FILE = Path(__file__).parents[1] / "default.toml"

_DNS_NAME = re.compile(r"(?=.{1,254}$)[\w-]{1,63}(\.[\w-]{1,63})*\.?", re.ASCII)

Name = Annotated[str, Meta(min_length=1, max_length=MAX_NAME_LENGTH)]
FileName = Annotated[str, Meta(pattern=r"^[^\x00]*$")]
Slots = Annotated[int, Meta(ge=0, le=MAX_CAPACITY)]
PositiveSlots = Annotated[int, Meta(ge=1, le=MAX_CAPACITY)]
Reward = Annotated[float, Meta(ge=-1e15, le=1e15)]
Share = Annotated[float, Meta(gt=0, lt=1)]
Prefixes = tuple[Annotated[int, Meta(ge=0, le=32)], Annotated[int, Meta(ge=0, le=128)]]
Values = Annotated[tuple[int | str, ...], Meta(min_length=1)] | None
Networks = Annotated[tuple[str, ...], Meta(min_length=1)] | None


class Section(Struct, frozen=True, forbid_unknown_fields=True, dict=True):
    """One table of the file."""


class ClassConfig(Section, frozen=True):
    name: Name
    reward: Reward = 0.0
    reward_per_second: Reward = 0.0
    dscp: Values = None
    protocols: Values = None
    src_ports: Values = None
    dst_ports: Values = None
    sources: Networks = None
    destinations: Networks = None
    reserve: Slots = 0
    limit: Slots | None = None
    min_limit: Slots = 0
    max_limit: Slots | None = None
    size: PositiveSlots = 1
    min_slots: Slots = 0
    max_slots: Slots | None = None
    max_per_source: PositiveSlots | None = None
    max_blocking: Share | None = None
    max_wait_seconds: Annotated[float, Meta(ge=0, le=MAX_WAIT_SECONDS)] = 0.0
    baseline_limit: Slots | None = None

    def __post_init__(self) -> None:
        _ = self.rules
        if self.min_slots > _or(self.max_slots, self.min_slots):
            raise BadRequest(f"min_slots ({self.min_slots}) is over max_slots ({self.max_slots}).")

    @property
    def has_cost(self) -> bool:
        return min(self.reward, self.reward_per_second) < 0

    @cached_property
    def rules(self) -> Match:
        return Match(
            dscp=single_values(map(dscp_number, self.dscp or ())),
            protocols=single_values(map(protocol_number, self.protocols or ())),
            src_ports=[port_range(ports) for ports in self.src_ports or ()],
            dst_ports=[port_range(ports) for ports in self.dst_ports or ()],
            sources=[span for cidr in self.sources or () for span in address_ranges(cidr)],
            destinations=[
                span for cidr in self.destinations or () for span in address_ranges(cidr)
            ],
        )


class TenantConfig(Section, frozen=True):
    name: Name
    max_slots: Slots


class Bounds(NamedTuple):
    """Each class's lowest and highest allowed limit, with reserves and order worked in."""

    lowest: tuple[int, ...]
    highest: tuple[int, ...]


class ClassBounds(NamedTuple):
    """Bounds on the slots that a class itself holds. A maximum that is not set is UNBOUNDED."""

    min_slots: int
    max_slots: int
    max_per_source: int


class PoolConfig(Section, frozen=True):
    name: Name
    capacity: PositiveSlots
    classes: Annotated[tuple[ClassConfig, ...], Meta(min_length=1, max_length=MAX_CLASSES)] = field(
        name="class"
    )
    lease_seconds: Annotated[float, Meta(ge=0.001, le=1e12)] = 3600.0
    learner: str = "iga"
    keep_order: bool = True
    shadow: bool = False
    default_class: str | None = None
    servers: PositiveSlots | None = None
    fair_share: bool = False
    source_prefixes: Prefixes = (32, 128)
    max_waiting: Annotated[int, Meta(ge=1, le=MAX_WAITING)] = MAX_WAITING
    backends: str | None = None
    max_per_source: PositiveSlots | None = None
    tenants: Annotated[tuple[TenantConfig, ...], Meta(max_length=MAX_TENANTS)] = field(
        default=(), name="tenant"
    )

    def __post_init__(self) -> None:
        _require_distinct(self.class_names, "classes")
        _require_distinct((each.name for each in self.tenants), "tenants")
        if self.backends is not None and not _DNS_NAME.fullmatch(self.backends):
            raise BadRequest("backends must be a DNS name with no port, such as 'llm.default.svc'.")
        if self.learner not in LEARNERS:
            raise _unknown("learner", self.learner, LEARNERS)
        _ = self.default_position
        self._check_room_for_limits()
        self._check_guarantees()
        self._check_sizes()
        self._check_baseline()
        self.check_limits(self.starting_limits)

    @cached_property
    def class_names(self) -> tuple[str, ...]:
        return tuple(each.name for each in self.classes)

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        """The slots that a flow of each class takes, unless its request gives a size."""
        return tuple(each.size for each in self.classes)

    @cached_property
    def most_flows(self) -> int:
        """How many flows fit at once, unless they ask for less than their class's size."""
        return max(self.capacity // min(self.sizes), 1)

    @property
    def is_queue(self) -> bool:
        """Whether admitted flows wait for a server, so that their stay depends on the policy."""
        return self.servers is not None

    @property
    def service_capacity(self) -> int:
        """The most slots that are served at once. In a queue, the rest wait."""
        return min(_or(self.servers, self.capacity), self.capacity)

    @cached_property
    def class_bounds(self) -> tuple[ClassBounds, ...]:
        return tuple(
            ClassBounds(
                each.min_slots, _or(each.max_slots, UNBOUNDED), _or(each.max_per_source, UNBOUNDED)
            )
            for each in self.classes
        )

    @cached_property
    def largest_sizes(self) -> tuple[tuple[int, int], ...]:
        """The most that one flow of each class could ever get, without a source and with one.

        A class's own `size` is never too large, or a pool too small for it would seem to do well.
        """
        guaranteed, largest = sum(each.min_slots for each in self.classes), []
        any_source = max(self.source_caps)
        for size, own, highest in zip(
            self.sizes, self.class_bounds, self.bounds.highest, strict=True
        ):
            room = min(highest, self.capacity - guaranteed + own.min_slots)
            most = min(max(room, own.min_slots), own.max_slots)
            largest.append((max(most, size), max(min(most, own.max_per_source, any_source), size)))
        return tuple(largest)

    @cached_property
    def has_class_bounds(self) -> bool:
        return any(each.min_slots or each.max_slots is not None for each in self.classes)

    @cached_property
    def has_waits(self) -> bool:
        return any(each.max_wait_seconds for each in self.classes)

    @cached_property
    def counts_sources(self) -> bool:
        by_class = any(each.max_per_source for each in self.classes)
        return self.fair_share or self.caps_sources or by_class

    @property
    def caps_sources(self) -> bool:
        """Whether a source's slots are also bounded over all classes."""
        return bool(self.max_per_source or self.tenants)

    @cached_property
    def source_caps(self) -> tuple[int, ...]:
        """Each named tenant's, and last, that of any other source."""
        return *(each.max_slots for each in self.tenants), _or(self.max_per_source, UNBOUNDED)

    @cached_property
    def tenant_ids(self) -> tuple[int, ...]:
        return tuple(tenant_id(each.name) for each in self.tenants)

    @cached_property
    def baseline_limits(self) -> tuple[int, ...] | None:
        """None if no class has a baseline_limit. A class without one gets its highest limit."""
        given = [each.baseline_limit for each in self.classes]
        if all(limit is None for limit in given):
            return None
        return tuple(map(_or, given, self.bounds.highest))

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.class_names)}

    def position(self, class_name: str) -> int:
        """Where a class is listed, from 0. An event's `class` byte is one more."""
        if class_name not in self._positions:
            raise _unknown("class", class_name, self.class_names)
        return self._positions[class_name]

    @cached_property
    def default_position(self) -> int:
        unnamed = self.default_class is None
        return self.position(self.class_names[-1] if unnamed else str(self.default_class))

    @cached_property
    def bounds(self) -> Bounds:
        reserved_ahead = accumulate((each.reserve for each in self.classes), initial=0)
        lowest = [each.min_limit for each in self.classes]
        highest = [
            min(self.capacity - reserved, _or(each.max_limit, self.capacity))
            for each, reserved in zip(self.classes, reserved_ahead, strict=False)
        ]
        if self.keep_order:
            lowest = list(accumulate(reversed(lowest), max))[::-1]
            highest = list(accumulate(highest, min))
        return Bounds(tuple(lowest), tuple(highest))

    @cached_property
    def starting_limits(self) -> tuple[int, ...]:
        limits: list[int] = []
        for each, highest in zip(self.classes, self.bounds.highest, strict=True):
            allowed = min(highest, limits[-1]) if limits and self.keep_order else highest
            limits.append(_or(each.limit, allowed))
        return tuple(limits)

    def check_limits(self, limits: tuple[int, ...]) -> None:
        named = list(zip(self.class_names, limits, strict=True))
        for (name, limit), lowest, highest in zip(named, *self.bounds, strict=True):
            if not lowest <= limit <= highest:
                raise BadRequest(
                    f"The limit {limit} of class {name!r} is outside {lowest} to {highest}, the "
                    "range left by capacity, reserve, min_limit, max_limit and keep_order."
                )
        for (earlier, above), (later, below) in pairwise(named):
            if self.keep_order and above < below:
                raise BadRequest(
                    f"Class {earlier!r} has a lower limit ({above}) than {later!r} ({below}), "
                    "which is listed after it: reorder them, or set keep_order = false."
                )

    def _check_room_for_limits(self) -> None:
        reserved = sum(each.reserve for each in self.classes)
        if reserved > self.capacity:
            raise BadRequest(f"The reserves add up to {reserved}, over capacity {self.capacity}.")
        for name, lowest, highest in zip(self.class_names, *self.bounds, strict=True):
            if lowest > highest:
                raise BadRequest(
                    f"Class {name!r} has no possible limit: min_limit and keep_order ask for at "
                    f"least {lowest}; capacity, reserve and max_limit allow at most {highest}."
                )

    def _check_guarantees(self) -> None:
        guaranteed = sum(each.min_slots for each in self.classes)
        if guaranteed > self.capacity:
            raise BadRequest(
                f"The min_slots add up to {guaranteed}, over capacity {self.capacity}."
            )
        reserved = 0
        for each in self.classes:
            reserved, guaranteed = reserved + each.reserve, guaranteed - each.min_slots
            if reserved + guaranteed > self.capacity:
                raise BadRequest(
                    f"The classes after {each.name!r} have {guaranteed} min_slots, but reserves "
                    f"leave them only {self.capacity - reserved}."
                )

    def objection_to_sizes(self, who_has: str) -> str:
        """Why this pool cannot learn from flows of more than one slot; nothing if it can."""
        if self.is_queue:
            return f"A queue (`servers`) has no sizes, which {who_has}."
        if self.learner not in LEARNERS_OF_SIZES:
            return f"The learner {self.learner!r} cannot handle sizes, which {who_has}: use 'iga'."
        return ""

    def _check_sizes(self) -> None:
        sized = next((each.name for each in self.classes if each.size > 1), None)
        if sized and (objection := self.objection_to_sizes(f"class {sized!r} has")):
            raise BadRequest(objection)
        if self.is_queue and self.has_class_bounds:
            raise BadRequest("A queue (`servers`) has no min_slots or max_slots.")
        if self.is_queue and self.has_waits:
            raise BadRequest("A queue (`servers`) has no max_wait_seconds: its flows wait inside.")
        if self.learner not in LEARNERS_OF_SIZES and self.capacity > MAX_LEVELS:
            raise BadRequest(
                f"The learner {self.learner!r} cannot handle a capacity over {MAX_LEVELS:,}: "
                "use 'iga'."
            )

    def _check_baseline(self) -> None:
        for each in self.classes:
            if _or(each.baseline_limit, 0) > self.capacity:
                raise BadRequest(
                    f"The baseline_limit {each.baseline_limit} of class {each.name!r} is over "
                    f"capacity {self.capacity}."
                )


class TlsConfig(Section, frozen=True):
    """PEM files. A relative path starts at the configuration file's folder."""

    cert: FileName
    key: FileName
    client_ca: FileName


class ClusterConfig(Section, frozen=True):
    """The certificates are PEM files, and are for an etcd whose URLs begin with https."""

    name: Name
    etcd: Annotated[tuple[str, ...], Meta(min_length=1)]
    advertise: str | None = None
    certificate_name: str | None = None  # in the daemons' certificates, if not their hosts'
    etcd_ca: FileName | None = None
    etcd_cert: FileName | None = None
    etcd_key: FileName | None = None
    etcd_user: str | None = None
    etcd_password_file: FileName | None = None


class Config(Section, frozen=True):
    pools: Annotated[tuple[PoolConfig, ...], Meta(min_length=1, max_length=MAX_POOLS)] = field(
        name="pool"
    )
    listen: str = "127.0.0.1:50051"
    http: str = "127.0.0.1:9464"
    api: str | None = None  # the JSON calls
    http_names: tuple[str, ...] = ()
    tls: TlsConfig | None = None
    cluster: ClusterConfig | None = None
    insecure: bool = False  # allow `listen` off loopback without TLS
    public_http: bool = False  # allow `http` off loopback
    traffic: dict[str, Any] = field(default_factory=dict)  # the simulator's to validate

    def __post_init__(self) -> None:
        _require_distinct((pool.name for pool in self.pools), "pools")
        for pool in self.pools:
            for name in pool.class_names:
                table = self.traffic.get(name)
                has_sizes = isinstance(table, dict) and table.get("sizes")
                if has_sizes and (objection := pool.objection_to_sizes(f"[traffic.{name}] has")):
                    raise BadRequest(objection)

    def pool(self, name: str | None = None) -> PoolConfig:
        """The named pool; with no name, the first."""
        for pool in self.pools:
            if not name or pool.name == name:
                return pool
        raise _unknown("pool", str(name), [pool.name for pool in self.pools])


def load(path: Path = DEFAULT_FILE) -> Config:
    return toml.convert(toml.read(path), Config, str(path))


def check_owner(name: str) -> None:
    if len(name) > MAX_NAME_LENGTH:
        raise LimitExceeded(f"An owner's name may have at most {MAX_NAME_LENGTH} characters.")


def _or(setting: int | None, default: int) -> int:
    return default if setting is None else setting


def _unknown(what: str, name: str, valid: Collection[str]) -> BadRequest:
    shown = name[:MAX_NAME_LENGTH]
    return UnknownName(f"There is no {what} {shown!r}; {hint(name, valid)}.")


def _require_distinct(names: Iterable[str], what: str) -> None:
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise BadRequest(f"{count} {what} are named {name!r}.")
