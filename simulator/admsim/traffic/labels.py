"""Gives generated flows their sizes and sources.

Each class draws each from a generator of its own, so adding either changes no other figure.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.random import default_rng

from admctl.core.jit import Array
from admsim.traffic.flows import Flows
from admsim.traffic.table import GREEDY_SOURCE, Traffic


class Labels:
    def __init__(self, traffic: Mapping[int, Traffic], seed: int) -> None:
        """`traffic` is by class position."""
        self._traffic = traffic
        self._for_sizes = {
            at: default_rng([seed, 1 + at, 1]) for at, each in traffic.items() if each.sizes
        }
        self._for_sources = {
            at: default_rng([seed, 1 + at, 2]) for at, each in traffic.items() if each.has_sources
        }

    def added_to(self, flows: Flows) -> Flows:
        for field, kind, generators, pick in (
            ("size", np.uint32, self._for_sizes, _sizes),
            ("source", np.uint64, self._for_sources, _sources),
        ):
            if generators:
                column: Array = np.zeros(len(flows), kind)
                for position, random in generators.items():
                    rows = np.flatnonzero(flows.position == position)
                    column[rows] = pick(self._traffic[position], random.random(len(rows)))
                flows = replace(flows, **{field: column})
        return flows


def _sizes(traffic: Traffic, draws: Array) -> Array:
    sizes, shares = zip(*traffic.size_shares(0), strict=True)
    return np.take(sizes, np.searchsorted(np.cumsum(shares[:-1]), draws, side="right"))


def _sources(traffic: Traffic, draws: Array) -> Array:
    """With no `sources`, the flows that are not the greedy one's have none."""
    greedy = traffic.greedy_share
    among_others = np.maximum(draws - greedy, 0) / (1 - greedy or 1)
    others = GREEDY_SOURCE + 1 + (among_others * traffic.sources).astype(np.uint64)
    return np.where(draws < greedy, GREEDY_SOURCE, others if traffic.sources else 0)
