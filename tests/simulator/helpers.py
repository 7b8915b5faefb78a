import numpy as np

from admctl.config import PoolConfig, toml
from admsim.traffic.flows import Flows


def pool_of(capacity, *classes, **settings):
    """Classes are named a, b, c... and the learner is "fixed", unless settings say otherwise."""
    named = [{"name": name, **each} for name, each in zip("abcdef", classes or [{}], strict=False)]
    table = {"name": "p", "capacity": capacity, "learner": "fixed", "class": named, **settings}
    return toml.convert(table, PoolConfig, "test")


def flows_of(*rows):
    """Each row is a start and a duration in seconds, and perhaps a class's position."""
    starts, holds, positions = np.array([(*row, 0)[:3] for row in rows], float).T
    start_us, hold_us = np.rint(np.array([starts, holds]) * 1e6).astype(np.int64)
    return Flows(start_us, hold_us, positions.astype(np.uint8))
