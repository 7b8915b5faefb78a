"""The pool as it would be with other slots, rewards, targets or waits."""

import math
import re
from collections.abc import Iterable
from decimal import Decimal

from msgspec.structs import replace

from admctl.config import MAX_CAPACITY, MAX_WAIT_SECONDS, PoolConfig
from admctl.core.errors import BadRequest

_LARGEST_REWARD = 1e15


def capacity_from(text: str, now: int) -> int:
    """Slots (120), a change (+20) or a change in percent (+20%, -10%)."""
    found = re.fullmatch(r"\s*(?:(\d{1,12})|([+-]\d{1,12})|([+-]\d{1,9}(?:\.\d+)?)\s*%)\s*", text)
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


def with_rewards(pool: PoolConfig, key: str, assignments: Iterable[str]) -> PoolConfig:
    """Set `reward` or `reward_per_second` from texts such as "voice=20"."""
    classes = list(pool.classes)
    for assignment in assignments:
        name, equals, number = assignment.rpartition("=")
        if not equals or not abs(value := _number_in(number)) <= _LARGEST_REWARD:
            example = f"{pool.class_names[0]}=2.5"
            raise BadRequest(f"{assignment!r} is not a class and a reward, such as {example!r}.")
        position = pool.position(name)
        classes[position] = replace(classes[position], **{key: value})
    return replace(pool, classes=tuple(classes))


def with_waits(pool: PoolConfig, texts: Iterable[str]) -> PoolConfig:
    """Set `max_wait_seconds` from texts such as "batch=60", or "10" for every class."""
    classes = list(pool.classes)
    for text in sorted(texts, key=lambda text: "=" in text):
        name, equals, number = text.rpartition("=")
        if not 0 <= (seconds := _number_in(number)) <= MAX_WAIT_SECONDS:
            raise BadRequest(
                f"{text!r} is not a wait: give seconds from 0 to {MAX_WAIT_SECONDS:,.0f}, "
                f"as in {pool.class_names[0]}=2.5."
            )
        for position in [pool.position(name)] if equals else range(len(classes)):
            classes[position] = replace(classes[position], max_wait_seconds=seconds)
    return replace(pool, classes=tuple(classes))


def _number_in(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def targets_from(pool: PoolConfig, texts: Iterable[str]) -> dict[str, float | None]:
    """By class, from texts such as "voice=0.1%", "bulk=none", or "1%" for every class."""
    targets: dict[str, float | None] = {}
    for text in sorted(texts, key=lambda text: "=" in text):
        name, equals, share = text.rpartition("=")
        found = re.fullmatch(r"\s*(?:none|(\d*\.?\d+(?:e-\d+)?)\s*(%?))\s*", share)
        most = float(Decimal(found[1]) / (100 if found[2] else 1)) if found and found[1] else None
        if not found or (most is not None and not 0 < most < 1):
            raise BadRequest(
                f"{text!r} is not a target: give a share above 0 and under 100%, "
                f"as in {pool.class_names[0]}=0.5% or {pool.class_names[0]}=0.005."
            )
        names = [pool.class_names[pool.position(name)]] if equals else pool.class_names
        targets |= dict.fromkeys(names, most)
    return targets


def with_targets(pool: PoolConfig, texts: Iterable[str]) -> PoolConfig:
    targets = targets_from(pool, texts)
    classes = (
        replace(each, max_blocking=targets.get(each.name, each.max_blocking))
        for each in pool.classes
    )
    return replace(pool, classes=tuple(classes))
