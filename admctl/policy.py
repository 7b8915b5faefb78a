"""A stairway, as the one value that learners propose, the engine enforces and runs record."""

from itertools import accumulate

from msgspec import Struct

from admctl.config import PoolConfig


class Policy(Struct, frozen=True):
    limits: tuple[float, ...]  # in class order; whole numbers unless the stairway is soft
    softness: float = 0.0  # how many slots each step is blurred over
    flooded: tuple[int, ...] = ()  # classes whose sources fair share keeps ahead of no others

    def clamped(self, pool: PoolConfig) -> tuple[int, ...]:
        """The limits as whole numbers, moved inside the pool's bounds and into its order."""
        inside = [
            min(max(round(limit), lowest), highest)
            for limit, lowest, highest in zip(self.limits, *pool.bounds, strict=True)
        ]
        return tuple(accumulate(inside, min) if pool.keep_order else inside)
