"""Seeded flows, a block at a time.

Each stream of arrivals draws blocks of one size from a generator of its own, however many
flows are wanted. So a short run is a prefix of a long one, and memory grows with neither.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.random import Generator, default_rng

from admctl.core.errors import LimitExceeded
from admctl.events import MICROSECONDS
from admsim.traffic.flows import MAX_US, NO_FLOWS, Flows, joined
from admsim.traffic.labels import Labels
from admsim.traffic.schedule import Floats, RateCurve
from admsim.traffic.table import Traffic

_BLOCK = 1 << 15
_DEFAULT_SIGMA = 1.5
_DEFAULT_ALPHA = 1.5
_GAP_IN_BATCH = 1e-3  # of the class's mean gap


def generate(traffic: Sequence[Traffic], seed: int) -> Iterator[Flows]:
    """Flows in order of arrival, for as long as any class has more. `traffic` is in class order."""
    active = {position: each for position, each in enumerate(traffic) if each.arrival_rate}
    plain = {
        position: each
        for position, each in active.items()
        if each.is_steady and each.hold == "exponential"
    }
    labels = Labels(active, seed)
    streams = [_plain_stream(plain, default_rng([seed, 0]))] if plain else []
    for position, each in active.items():
        if position not in plain:
            streams.append(_shaped_stream(position, each, default_rng([seed, 1 + position])))
    for chunk in streams[0] if len(streams) == 1 else _merged(streams):
        if len(chunk):
            yield labels.added_to(chunk)
    if any(not each.schedule for each in active.values()):
        raise LimitExceeded(
            "The arrivals run past 30,000 years: ask for fewer, or raise the rates."
        )


def _plain_stream(classes: dict[int, Traffic], random: Generator) -> Iterator[Flows]:
    """Poisson classes add up to one Poisson stream, which needs no merging."""
    positions = np.array(list(classes), np.uint8)
    mean_holds = np.array([each.mean_hold for each in classes.values()], float)
    rates_so_far = np.cumsum([each.arrival_rate or 0.0 for each in classes.values()])
    total_rate, now = rates_so_far[-1], 0.0
    # New arrays would cost more in page faults than the numbers that fill them.
    draws, starts, holds = np.empty((3, _BLOCK))
    chosen = np.empty(_BLOCK, np.intp)
    while now * MICROSECONDS <= MAX_US:
        random.standard_exponential(out=draws)
        draws *= 1 / total_rate
        np.cumsum(draws, out=starts)
        starts += now
        now = starts[-1]
        chosen[:] = _count_passed(random.random(out=draws), rates_so_far[:-1] / total_rate)
        mean_holds.take(chosen, out=holds, mode="clip")
        holds *= random.standard_exponential(out=draws)
        yield _as_flows(starts, holds, positions.take(chosen))


def _count_passed(draws: Floats, edges: Floats) -> np.ndarray:
    """Like a binary search, but with no branch to mispredict."""
    passed = np.zeros(len(draws), np.uint8)
    for edge in edges:
        passed += draws >= edge
    return passed


def _shaped_stream(position: int, traffic: Traffic, random: Generator) -> Iterator[Flows]:
    schedule = RateCurve(traffic.schedule, traffic.period) if traffic.schedule else None
    steady_now = now = 0.0
    while now * MICROSECONDS <= MAX_US:
        starts = np.cumsum(_gaps(traffic, random)) + steady_now
        steady_now = starts[-1]
        if schedule:
            # Rounding must not swap neighbours.
            starts = np.maximum.accumulate(np.maximum(schedule.real_times(starts), now))
        now = starts[-1]
        yield _as_flows(starts, _holds(traffic, random), np.full(_BLOCK, position, np.uint8))


def _gaps(traffic: Traffic, random: Generator) -> Floats:
    """Times between arrivals. Batches and bursts keep their mean at 1 / arrival_rate."""
    gaps = random.standard_exponential(_BLOCK) / (traffic.arrival_rate or 0.0)
    if traffic.mean_batch > 1:
        between_batches = traffic.mean_batch - (traffic.mean_batch - 1) * _GAP_IN_BATCH
        opens_batch = random.random(_BLOCK) * traffic.mean_batch < 1
        gaps *= np.where(opens_batch, between_batches, _GAP_IN_BATCH)
    if traffic.mean_on and traffic.mean_off:
        # On periods are memoryless, so each gap holds a Poisson number of silences.
        gaps *= traffic.mean_on / (traffic.mean_on + traffic.mean_off)
        silences = random.poisson(np.minimum(gaps / traffic.mean_on, 1e18))
        gaps += random.gamma(silences, traffic.mean_off)
    return gaps


def _holds(traffic: Traffic, random: Generator) -> Floats:
    mean = traffic.mean_hold or 0.0
    match traffic.hold:
        case "lognormal":
            sigma = traffic.sigma or _DEFAULT_SIGMA
            return mean * random.lognormal(-(sigma**2) / 2, sigma, _BLOCK)
        case "pareto":
            alpha = traffic.alpha or _DEFAULT_ALPHA
            return mean * (alpha - 1) / alpha * (1 + random.pareto(alpha, _BLOCK))
        case "fixed":
            return np.full(_BLOCK, mean, float)
        case _:
            return random.exponential(mean, _BLOCK)


def _as_flows(starts: Floats, holds: Floats, positions: np.ndarray) -> Flows:
    """From seconds, which it overwrites, leaving out flows that start after the end of time."""
    count = np.searchsorted(starts, MAX_US / MICROSECONDS)
    return Flows(_whole_us(starts[:count]), _whole_us(holds[:count]), positions[:count])


def _whole_us(seconds: Floats) -> np.ndarray:
    seconds *= MICROSECONDS
    seconds += 0.5
    return seconds.clip(0, np.nextafter(MAX_US, 0), out=seconds).astype(np.int64)


def _merged(streams: list[Iterator[Flows]]) -> Iterator[Flows]:
    """A k-way merge. Each round yields the flows up to the earliest end of any stream's block."""
    waiting = dict.fromkeys(streams, NO_FLOWS)
    while True:
        refilled = {stream: block or next(stream, NO_FLOWS) for stream, block in waiting.items()}
        waiting = {stream: block for stream, block in refilled.items() if block}
        if not waiting:
            return
        horizon_us = min(block.start_us[-1] for block in waiting.values())
        ready = []
        for stream, block in waiting.items():
            count = np.searchsorted(block.start_us, horizon_us, side="right")
            ready.append(block[:count])
            waiting[stream] = block[count:]
        chunk = joined(ready)
        yield chunk[np.argsort(chunk.start_us, kind="stable")]
