"""The whole chain of a small pool, written from the rule as the docs give it, for brute force."""

import itertools

import numpy as np

from admctl.core.policy import Policy


def every_stairway(pool):
    ranges = [range(lowest, highest + 1) for lowest, highest in zip(*pool.bounds, strict=True)]
    stairways = itertools.product(*ranges)
    return [limits for limits in stairways if Policy(limits).clamped(pool) == limits]


class BruteForce:
    def __init__(self, pool, rates, holds):
        self.pool, self.rates, self.holds = pool, np.array(rates), np.array(holds)
        self.sizes = np.array([each.size for each in pool.classes])
        counts = itertools.product(*(range(pool.capacity // size + 1) for size in self.sizes))
        self.counts = np.array([each for each in counts if each @ self.sizes <= pool.capacity])
        moves = self.counts[None] - self.counts[:, None]
        self.rises = np.array([(moves == step).all(axis=-1) for step in np.eye(len(rates))])
        self.falls = np.einsum("kji,ik->ij", self.rises, self.counts / self.holds)

    def blocking(self, limits):
        pool, held = self.pool, self.counts * self.sizes
        least = np.array([each.min_slots for each in pool.classes])
        most = np.array([each.max_slots or pool.capacity for each in pool.classes])
        after, unused = held.sum(axis=1, keepdims=True) + self.sizes, np.maximum(least - held, 0)
        leaves_free = after + unused.sum(axis=1, keepdims=True) - unused <= pool.capacity
        admits = (after <= pool.capacity) & (held + self.sizes <= most)
        admits &= (held + self.sizes <= least) | ((after <= limits) & leaves_free)
        generator = np.einsum("kij,ik->ij", self.rises, admits * self.rates) + self.falls
        balance = (generator - np.diag(generator.sum(axis=1))).T
        balance[0] = 1
        return np.linalg.solve(balance, np.eye(len(balance))[0]) @ ~admits

    def reward_rate(self, limits):
        worth = [
            each.reward + each.reward_per_second * each.size * hold
            for each, hold in zip(self.pool.classes, self.holds, strict=True)
        ]
        return (1 - self.blocking(limits)) * self.rates @ worth
