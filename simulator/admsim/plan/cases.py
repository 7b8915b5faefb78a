"""What to plan for: a scenario's model where that is exact, and otherwise flows."""

import numpy as np

from admctl.config import PoolConfig
from admctl.core.errors import BadRequest
from admctl.events import MICROSECONDS
from admctl.solver.sizing import least_capacity, with_capacity
from admsim.hindsight import Hindsight
from admsim.plan.planner import Case
from admsim.scenario import Scenario
from admsim.traffic.flows import Flows

_FEWEST_ARRIVALS, _MOST_ARRIVALS = 100_000, 500_000
_REFUSALS_TO_SEE = 20  # of a class that is just at its target


def recorded(pool: PoolConfig, flows: Flows, scenario: Scenario | None, seed: int) -> Case:
    traffic = scenario.traffic if scenario else ()
    span_us = flows.start_us[-1] or flows.hold_us.max() or MICROSECONDS
    rates = np.bincount(flows.position, minlength=len(pool.classes)) * MICROSECONDS / span_us
    judge_of = Hindsight(pool, flows, traffic, seed).at
    return Case(pool, flows, judge_of, rates.tolist(), traffic, seed)


def described(scenario: Scenario, arrivals: int | None, seed: int) -> Case:
    flows = scenario.flows(arrivals or _enough_arrivals(scenario), seed)
    if not len(flows):
        raise BadRequest(f"{scenario.source} offers no flows before its schedules end.")
    case = recorded(scenario.pool, flows, scenario, seed)
    if scenario.departures_from_model() or _outgrows_the_exact_model(scenario):
        return case
    demand = scenario.model.demand
    return case._replace(
        judge_of=scenario.model_for_sizing,
        arrival_rates=scenario.arrival_rates,
        steady_load=float(demand.erlangs @ demand.sizes),
    )


def _outgrows_the_exact_model(scenario: Scenario) -> bool:
    """Some traffic is solved exactly only in a small pool, and the plan may need a larger one."""
    ample = least_capacity(scenario.pool, scenario.model_for_sizing, control=False)
    if not ample or ample.capacity <= scenario.pool.capacity:
        return False
    return bool(scenario.model_for(with_capacity(scenario.pool, ample.capacity)).approximations)


def _enough_arrivals(scenario: Scenario) -> int:
    """Enough to see some refusals of the class with the strictest target."""
    rates = scenario.arrival_rates
    needed = (
        _REFUSALS_TO_SEE / each.max_blocking * sum(rates) / rate
        for each, rate in zip(scenario.pool.classes, rates, strict=True)
        if each.max_blocking and rate
    )
    return round(min(max([_FEWEST_ARRIVALS, *needed]), _MOST_ARRIVALS))
