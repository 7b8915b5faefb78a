"""How much work the parts do."""

from typing import NamedTuple


class Scale(NamedTuple):
    live_flows: tuple[int, ...]
    rounds: int  # a figure is the median of so many
    divisor: int

    def of(self, full_size: int) -> int:
        return max(full_size // self.divisor, 1)


FULL = Scale(live_flows=(1000, 1_000_000), rounds=3, divisor=1)
QUICK = Scale(live_flows=(1000,), rounds=1, divisor=50)
