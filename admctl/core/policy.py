"""A stairway, as the one value that learners propose, the engine enforces and runs record."""

import math
from itertools import accumulate
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

if TYPE_CHECKING:
    from admctl.config import PoolConfig


class Policy(Struct, frozen=True):
    limits: tuple[float, ...]  # in class order; whole numbers unless the stairway is soft
    softness: float = 0.0  # how many slots each step is blurred over
    # For fair share, by position: the classes whose sources it must keep ahead of no other class,
    # and those that have a source which it must keep ahead of the later ones.
    flooded: tuple[int, ...] = ()
    squeezed: tuple[int, ...] = ()

    @property
    def is_soft(self) -> bool:
        """True if a flow near its limit is admitted by chance, as under the SAGE learner."""
        return bool(self.softness)

    def is_valid_for(self, class_count: int) -> bool:
        return (
            len(self.limits) == class_count
            and all(map(math.isfinite, (*self.limits, self.softness)))
            and {*self.flooded, *self.squeezed} <= set(range(class_count))
        )

    def with_whole_limits(self, limits: tuple[float, ...]) -> "Policy":
        return replace(self, limits=limits, softness=0.0)

    def clamped(self, pool: "PoolConfig") -> tuple[int, ...]:
        """The limits as whole numbers, moved inside the pool's bounds and into its order."""
        inside = [
            min(max(round(limit), lowest), highest)
            for limit, lowest, highest in zip(self.limits, *pool.bounds, strict=True)
        ]
        return tuple(accumulate(inside, min) if pool.keep_order else inside)

    def parted(self, pool: "PoolConfig") -> "Policy":
        """Clamped, and with no class sharing its limit with a squeezed one before it."""
        limits = list(self.clamped(pool))
        for position in self.squeezed:
            own, later = limits[position], slice(position + 1, None)
            limits[later] = [limit - (limit == own) for limit in limits[later]]
        return replace(self, limits=Policy(tuple(limits)).clamped(pool))
