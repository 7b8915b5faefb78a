"""Blocking for flows of unequal size, by Kaufman and Roberts's recursion.

With a_k erlangs of size s_k, the chance q(n) that n slots are held obeys

    n·q(n) = Σ a_k·s_k·q(n − s_k).

That is exact with no control, whatever the holds. Under a stairway, Roberts's approximation drops
each term where n is above its limit; it stays exact if all sizes and mean holds are equal.

Only the occupancies near the likeliest have any weight, so only they are visited. The cost follows
the square root of the number of live flows, and not the capacity.
"""

import math

import numpy as np

from admctl.core.jit import Array, inline, kernel, plain_or_inline

_REACH = 8  # standard deviations from the likeliest occupancy, beyond which nothing is left
_HUGE = 1e100


@plain_or_inline
def reach(likeliest: float, largest_size: float) -> float:
    return _REACH * (math.sqrt(likeliest * largest_size) + largest_size)


@kernel
def refused_shares(erlangs: Array, sizes: Array, limits: Array, affordable: int) -> Array:
    """By case and kind of flow, as are `erlangs` and `limits`.

    A size that is not whole stands for a mix of the two beside it. The recursion starts from an
    empty pool wherever that takes no more than `affordable` steps.
    """
    shares = np.empty(limits.shape)
    lower = sizes.astype(np.int64)
    fraction = sizes - lower
    for case in range(len(limits)):
        likeliest, largest = _likeliest(erlangs[case], sizes, limits[case])
        last = min(likeliest + int(reach(likeliest, largest)), limits[case].max())
        first = max(min(likeliest - int(reach(likeliest, largest)), last - affordable), 0)
        above = _weights_above(erlangs[case], lower, fraction, limits[case], first, last)
        for kind in range(len(sizes)):
            refused_from = limits[case, kind] - first + 1 - max(lower[kind], 1)
            smaller = above[min(max(refused_from, 0), len(above) - 1)]
            larger = above[min(max(refused_from - (lower[kind] > 0), 0), len(above) - 1)]
            shares[case, kind] = (smaller + fraction[kind] * (larger - smaller)) / above[0]
    return shares


@inline
def _likeliest(erlangs: Array, sizes: Array, limits: Array) -> tuple[int, int]:
    """The highest occupancy that the load admitted there can sustain, and the largest size."""
    likeliest, largest = 0, 1
    for kind in range(len(sizes)):
        load = 0.0
        for other in range(len(sizes)):
            if limits[other] >= max(limits[kind], sizes[other]):
                load += erlangs[other] * sizes[other]
        likeliest = max(likeliest, int(min(load, limits[kind])))
        if erlangs[kind] > 0 and sizes[kind] <= limits[kind]:
            largest = max(largest, math.ceil(sizes[kind]))
    return likeliest, largest


@kernel
def _weights_above(
    erlangs: Array, lower: Array, fraction: Array, limits: Array, first: int, last: int
) -> Array:
    """The weight of each occupancy from `first` together with all above it, and then a 0."""
    weights, oldest = np.zeros(last - first + 2), 0
    weights[0] = 1.0
    for at in range(1, last - first + 1):
        inflow = 0.0
        for kind in range(len(lower)):
            size = lower[kind]
            if first + at <= limits[kind] and size <= at:
                inflow += erlangs[kind] * (1 - fraction[kind]) * size * weights[at - size]
                if fraction[kind] and size < at:
                    inflow += erlangs[kind] * fraction[kind] * (size + 1) * weights[at - size - 1]
        weights[at] = inflow * (1 / (first + at))
        if weights[at] > _HUGE:
            for earlier in range(oldest, at + 1):
                weights[earlier] /= _HUGE
            while weights[oldest] < 1 / _HUGE:
                weights[oldest], oldest = 0.0, oldest + 1
    for at in range(last - first, -1, -1):
        weights[at] += weights[at + 1]
    return weights
