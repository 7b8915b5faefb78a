"""What to plan for: a scenario's model where that is exact, and otherwise flows."""

from dataclasses import replace

import numpy as np

from admctl.config import PoolConfig
from admctl.core.errors import BadRequest
from admctl.events import MICROSECONDS
from admctl.solver.sizing import Judge, least_capacity, with_capacity, without_waits
from admsim.hindsight import Hindsight
from admsim.plan.planner import Case
from admsim.sample import Sample, enough_arrivals
from admsim.scenario import Scenario
from admsim.traffic.flows import Flows

_FEWEST_ARRIVALS, _MOST_ARRIVALS = 100_000, 500_000


def recorded(pool: PoolConfig, flows: Flows, scenario: Scenario | None, seed: int) -> Case:
    traffic = scenario.traffic if scenario else ()
    span_us = flows.start_us[-1] or flows.hold_us.max() or MICROSECONDS
    rates = np.bincount(flows.position, minlength=len(pool.classes)) * MICROSECONDS / span_us
    judge_of = Hindsight(pool, flows, traffic, seed).at
    return Case(pool, flows, judge_of, rates.tolist(), len(flows), traffic, seed)


def described(scenario: Scenario, arrivals: int | None, seed: int) -> Case:
    if scenario.pool.has_waits:
        return _sampled(scenario, arrivals, seed)
    count = arrivals or enough_arrivals(scenario, _FEWEST_ARRIVALS, _MOST_ARRIVALS)
    flows = scenario.flows(count, seed)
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


def _sampled(scenario: Scenario, arrivals: int | None, seed: int) -> Case:
    """The pool without its waits is still judged as it would be alone."""
    sample = Sample(scenario, arrivals, seed)
    plain = replace(scenario, pool=without_waits(scenario.pool))
    case = described(plain, min(len(sample.flows), arrivals or _MOST_ARRIVALS), seed)

    def judge_of(pool: PoolConfig) -> Judge:
        return sample.at(pool) if pool.has_waits else case.judge_of(pool)

    return case._replace(
        pool=scenario.pool,
        flows=case.flows[: arrivals or _FEWEST_ARRIVALS],  # learning with waits is slow
        judge_of=judge_of,
        rough_judge_of=sample.first.at,
        replayed=len(sample.flows),
    )


def _outgrows_the_exact_model(scenario: Scenario) -> bool:
    """Some traffic is solved exactly only in a small pool, and the plan may need a larger one."""
    ample = least_capacity(scenario.pool, scenario.model_for_sizing, control=False)
    if not ample or ample.capacity <= scenario.pool.capacity:
        return False
    return bool(scenario.model_for(with_capacity(scenario.pool, ample.capacity)).approximations)
