"""The slots that the flows would hold if none were refused."""

from typing import NamedTuple

import numpy as np

from admctl.config import PoolConfig
from admctl.events import MICROSECONDS
from admsim.report.timeline import Holding, Timeline, edges_to, holdings, slots_of
from admsim.traffic.flows import Flows

HOUR_SECONDS = 3600


class Load(NamedTuple):
    """In slots. With flows of one slot each, a mean is in erlangs."""

    peak: int  # at one instant
    busy_hour: float  # the mean over the busiest hour, or over all of a shorter trace
    busy_hour_start_seconds: float
    mean: float
    span_seconds: float


def load_of(pool: PoolConfig, flows: Flows, steady: float | None = None) -> tuple[Load, Timeline]:
    """Up to the last arrival, as what follows it was not recorded.

    A load that is known to be `steady` is that in every hour, whatever a sample shows.
    """
    # A flow of no duration still needs its slots.
    start_us, end_us = flows.start_us, flows.start_us + np.maximum(flows.hold_us, 1)
    span_us = int(start_us[-1] or end_us.max())
    hour_us = min(HOUR_SECONDS * MICROSECONDS, span_us)
    # The busiest hour begins as a flow comes or leaves, or ends as one does.
    changes_us = np.concatenate([start_us, np.sort(end_us)])
    begins_us = np.clip(np.concatenate([changes_us, changes_us - hour_us]), 0, span_us - hour_us)
    holding = Holding(start_us, end_us, slots_of(pool, flows))
    hourly = (holding.slot_us_by(begins_us + hour_us) - holding.slot_us_by(begins_us)) / hour_us
    busiest = hourly.argmax()
    over_time = holdings(pool, flows, start_us, end_us, edges_to(span_us))
    load = Load(
        peak=int(over_time.peak.max()),
        busy_hour=steady or float(hourly[busiest]),
        busy_hour_start_seconds=0.0 if steady else float(begins_us[busiest]) / MICROSECONDS,
        mean=steady or float(over_time.occupancy.sum(axis=0).mean()),
        span_seconds=span_us / MICROSECONDS,
    )
    return load, over_time
