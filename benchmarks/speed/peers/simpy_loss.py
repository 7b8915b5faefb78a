"""A loss system under a fixed stairway, written to run as fast as SimPy allows.

A departure is a callback on a timeout, which spares SimPy a process and a Resource request a flow.
"""

import random
from bisect import bisect
from collections.abc import Generator, Sequence
from itertools import accumulate

import simpy


def admitted_share(
    rates: Sequence[float], mean_hold: float, limits: Sequence[int], arrivals: int
) -> float:
    environment, draw = simpy.Environment(), random.Random(0)
    *edges, total_rate = accumulate(rates)
    occupancy = admitted = 0

    def depart(_: simpy.Event) -> None:
        nonlocal occupancy
        occupancy -= 1

    def source() -> Generator[simpy.Event, None, None]:
        nonlocal occupancy, admitted
        for _ in range(arrivals):
            yield environment.timeout(draw.expovariate(total_rate))
            if occupancy < limits[bisect(edges, total_rate * draw.random())]:
                occupancy, admitted = occupancy + 1, admitted + 1
                environment.timeout(draw.expovariate(1 / mean_hold)).callbacks.append(depart)

    environment.run(environment.process(source()))
    return admitted / arrivals
