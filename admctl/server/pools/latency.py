"""A histogram cheap enough to update on every call."""

from bisect import bisect_left

BOUNDS_US = (10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 20_000, 50_000, 250_000)


class Latency:
    def __init__(self) -> None:
        self.counts = [0] * (len(BOUNDS_US) + 1)
        self.total_us = 0.0

    def observe(self, elapsed_us: float) -> None:
        self.counts[bisect_left(BOUNDS_US, elapsed_us)] += 1
        self.total_us += elapsed_us
