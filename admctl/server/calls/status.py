"""A pool as it stands, for GetStatus, the metrics and the status page alike."""

import math
from collections.abc import Sequence
from typing import Any

from admctl.events import Outcome
from admctl.plain import plain
from admctl.pool import Change, Pool
from admctl.server.pools.live_pool import LivePool
from admctl.server.pools.registry import Pools
from admctl.v1 import admission_pb2 as pb

_REJECTIONS = (Outcome.REJECTED_RESERVED, Outcome.REJECTED_FULL, Outcome.SHADOW_REJECTED)
# An unknown flow has no class.
_CLASS_OUTCOMES = {each: each.name.lower() for each in Outcome if each != Outcome.UNKNOWN_FLOW}


async def get_status(pools: Pools, request: pb.GetStatusRequest) -> pb.GetStatusResponse:
    return status_of(pools, pools.named(request.pool))


def describe(pools: Pools, live: LivePool, last_changes: int) -> dict[str, Any]:
    """The status as plain data, with the latest changes of the limits."""
    changes = list(live.pool.changes)[-last_changes:] if last_changes > 0 else []
    status = plain(status_of(pools, live))
    return status | {"limits": live.limits, "changes": [each._asdict() for each in changes]}


def status_of(pools: Pools, live: LivePool) -> pb.GetStatusResponse:
    live.catch_up()
    config, engine = live.config, live.pool.engine
    state_problem = live.journal.health.problem if live.journal else ""
    problems = [*pools.problems.values(), state_problem, live.learner_problem]
    return pb.GetStatusResponse(
        pool=config.name,
        capacity=config.capacity,
        occupancy=engine.occupancy,
        limits=live.limits,
        clock=pools.clock,
        time_us=engine.now_us,
        lease_seconds=config.lease_seconds,
        shadow=config.shadow,
        classes=_classes(live),
        learner=_learner(live.pool, live.learner_failures),
        arrivals=engine.arrivals,
        expired=engine.expired,
        unknown_flows=engine.unknown_flows,
        pools=[each.config.name for each in pools],
        instance=pools.instance,
        problems=[*filter(None, problems), *pools.gateway_problems.sentences()],
    )


def change_message(change: Change) -> pb.PolicyChange:
    return pb.PolicyChange(time_us=change.time_us, limits=change.limits, reason=change.reason)


def _classes(live: LivePool) -> list[pb.ClassStatus]:
    step, counts = live.pool.step, live.pool.engine.counts().values()
    return [
        pb.ClassStatus(
            name=config.name,
            limit=live.limits[config.name],
            soft_limit=step.policy.limits[position],
            live=count.live,
            admitted=count.outcomes[Outcome.ADMITTED],
            rejected=sum(count.outcomes[each] for each in _REJECTIONS),
            outcomes={name: count.outcomes[each] for each, name in _CLASS_OUTCOMES.items()},
            earned=count.earned,
            arrival_rate=_estimate(step.arrival_rates, position),
            mean_hold_seconds=_estimate(step.mean_holds, position),
            reward=config.reward,
            reward_per_second=config.reward_per_second,
        )
        for position, (config, count) in enumerate(zip(live.config.classes, counts, strict=True))
    ]


def _learner(pool: Pool, failures: int) -> pb.LearnerStatus:
    return pb.LearnerStatus(
        name=pool.config.learner,
        frozen=pool.frozen,
        steps=pool.steps_taken,
        failures=failures,
        reason=pool.step.reason,
        gain=pool.step.gain,
        softness=pool.step.policy.softness,
        last_change=change_message(pool.changes[-1]),
    )


def _estimate(estimates: Sequence[float], position: int) -> float | None:
    return estimates[position] if estimates and math.isfinite(estimates[position]) else None
