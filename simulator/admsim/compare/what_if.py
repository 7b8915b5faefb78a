"""The pool as it would be with other slots or other rewards."""

import math
import re
from collections.abc import Iterable

from msgspec.structs import replace

from admctl.config import MAX_CAPACITY, ClassConfig, PoolConfig
from admctl.errors import BadRequest
from admctl.policy import Policy

_LARGEST_REWARD = 1e15


def capacity_from(text: str, now: int) -> int:
    """Slots (120), a change (+20) or a change in percent (+20%, -10%)."""
    found = re.fullmatch(r"\s*(?:(\d{1,9})|([+-]\d{1,9})|([+-]\d{1,9}(?:\.\d+)?)\s*%)\s*", text)
    if not found:
        raise BadRequest(
            f"{text!r} is not a capacity: give slots (120) or a change (+20, +20%, -10%)."
        )
    slots, change, percent = found.groups()
    capacity = (
        int(slots) if slots else now + round(int(change) if change else now * float(percent) / 100)
    )
    if not 1 <= capacity <= MAX_CAPACITY:
        raise BadRequest(f"A capacity of {capacity:,} is outside 1 to {MAX_CAPACITY:,}.")
    return capacity


def with_capacity(pool: PoolConfig, capacity: int) -> PoolConfig:
    """Limits and their bounds keep their share of the pool. Reserves and servers stay as set."""

    def scaled(slots: int) -> int:
        return round(slots * capacity / pool.capacity)

    def bounded(each: ClassConfig) -> ClassConfig:
        most = None if each.max_limit is None else scaled(each.max_limit)
        return replace(each, limit=None, min_limit=scaled(each.min_limit), max_limit=most)

    resized = replace(pool, capacity=capacity, classes=tuple(map(bounded, pool.classes)))
    wanted = (capacity if each.limit is None else scaled(each.limit) for each in pool.classes)
    limits = Policy(tuple(wanted)).clamped(resized)
    classes = (
        new if old.limit is None else replace(new, limit=limit)
        for old, new, limit in zip(pool.classes, resized.classes, limits, strict=True)
    )
    return replace(resized, classes=tuple(classes))


def with_rewards(pool: PoolConfig, key: str, assignments: Iterable[str]) -> PoolConfig:
    """Set `reward` or `reward_per_second` from texts such as "voice=20"."""
    classes = list(pool.classes)
    for assignment in assignments:
        name, equals, number = assignment.rpartition("=")
        try:
            value = float(number)
        except ValueError:
            value = math.nan
        if not equals or not abs(value) <= _LARGEST_REWARD:
            example = f"{pool.class_names[0]}=2.5"
            raise BadRequest(f"{assignment!r} is not a class and a reward, such as {example!r}.")
        position = pool.position(name)
        classes[position] = replace(classes[position], **{key: value})
    return replace(pool, classes=tuple(classes))
