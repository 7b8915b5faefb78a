"""A pool's capacity. The file gives its first value, and commands and backends change it."""

from typing import NamedTuple, Self

from msgspec import Struct
from msgspec.structs import replace

from admctl.config import MAX_CAPACITY, ClassConfig, PoolConfig
from admctl.config.schema import Slots
from admctl.core.errors import BadRequest
from admctl.core.policy import Policy


class Capacity(Struct, frozen=True):
    """What has been heard besides the file. A 0 is nothing. The journal stores it as it is."""

    commanded: Slots = 0
    addresses: Slots = 0  # of the `backends`

    @property
    def source(self) -> str:
        return "command" if self.commanded else "backends" if self.addresses else "file"

    def with_addresses(self, count: int) -> Self:
        """A command stands until the backends next change."""
        is_change = self.addresses not in (0, count)
        return replace(self, commanded=0 if is_change else self.commanded, addresses=count)

    def after_edit(self, old: PoolConfig, new: PoolConfig) -> Self:
        """The count of backends stands until the next lookup, even under another name."""
        is_same = (old.capacity, old.backends) == (new.capacity, new.backends)
        addresses = self.addresses if new.backends else 0
        return replace(self, commanded=self.commanded * is_same, addresses=addresses)

    def slots(self, settings: PoolConfig) -> int:
        return self.commanded or min(settings.capacity * (self.addresses or 1), MAX_CAPACITY)

    def applied_to(self, settings: PoolConfig) -> PoolConfig:
        slots = self.slots(settings)
        return settings if slots == settings.capacity else _resized(settings, slots)


class Anchor(NamedTuple):
    """A limit and the capacity it was chosen for. Rescaling starts here, so it cannot drift."""

    limit: int
    capacity: int

    def at(self, capacity: int) -> int:
        """The limit for a new capacity: the same reserve if larger, the same share if smaller.

        A class that was shut out stays so, as an operator may have meant it.
        """
        growth = capacity - self.capacity if self.limit else 0
        return max(self.limit + growth, self.limit * capacity // self.capacity)


def _resized(pool: PoolConfig, capacity: int) -> PoolConfig:
    """Limits move with the capacity. Guarantees stay, unless they no longer fit."""

    def moved(limit: int | None) -> int | None:
        return limit and Anchor(limit, pool.capacity).at(capacity)

    def shrunk(each: ClassConfig) -> ClassConfig:
        keys = ("reserve", "min_slots", "min_limit")
        return replace(
            each, **{key: getattr(each, key) * capacity // pool.capacity for key in keys}
        )

    classes = [
        replace(each, limit=None, baseline_limit=moved(each.baseline_limit))
        for each in pool.classes
    ]
    try:
        resized = replace(pool, capacity=capacity, classes=tuple(classes))
    except BadRequest:
        resized = replace(pool, capacity=capacity, classes=tuple(map(shrunk, classes)))
    limits = Policy(tuple(moved(each) or 0 for each in pool.starting_limits)).clamped(resized)
    classes = [
        each if given.limit is None else replace(each, limit=limit)
        for each, given, limit in zip(resized.classes, pool.classes, limits, strict=True)
    ]
    return replace(resized, classes=tuple(classes))
