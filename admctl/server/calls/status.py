"""A pool as it stands, for GetStatus, the metrics and the status page alike."""

import math
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from itertools import pairwise
from typing import Any

import msgspec

from admctl.core.objective import is_over_target
from admctl.engine.engine import ClassCounts
from admctl.engine.records import BUCKET_SECONDS
from admctl.events import MICROSECONDS, Cause, Outcome
from admctl.net.policy_status import write_policy
from admctl.net.proto_json import to_dict
from admctl.pool.pool import Change, Pool
from admctl.server.calls import readiness
from admctl.server.calls.remarks import example_commands, is_unused, remarks
from admctl.server.pools.live_pool import LivePool
from admctl.server.pools.recent import (
    ADOPTED,
    DROPPED,
    EXPIRED,
    REJECTIONS,
    REQUESTS,
    against_target,
)
from admctl.server.pools.registry import Pools
from admctl.v1 import admission_pb2 as pb

_VERSION = version("admctl")
_MOST_GATEWAYS = 100
_CLASS_SETTINGS = (
    *("name", "reward", "reward_per_second", "size", "min_slots", "max_slots", "max_per_source"),
    *("max_blocking", "baseline_limit"),
)
# An unknown flow has no class, and a waiting one no outcome yet.
_UNCOUNTED = Outcome.UNKNOWN_FLOW, Outcome.WAITING
_CLASS_OUTCOMES = {each: each.name.lower() for each in Outcome if each not in _UNCOUNTED}


async def get_status(pools: Pools, request: pb.GetStatusRequest) -> pb.GetStatusResponse:
    return status_of(pools, pools.named(request.pool))


def describe(pools: Pools, live: LivePool, last_changes: int) -> dict[str, Any]:
    """The status as plain data, with the latest changes of the limits."""
    changes = live.pool.changes.in_detail()[-last_changes:] if last_changes > 0 else []
    status = to_dict(status_of(pools, live))
    return status | {"limits": live.limits, "changes": [each._asdict() for each in changes]}


def describe_standby(pools: Pools) -> dict[str, Any]:
    """All that there is to say of a daemon with no pool in service."""
    problems = [*pools.problems.values(), *pools.gateway_problems.sentences()]
    return {"daemon": to_dict(daemon_status(pools)), "problems": problems}


def status_of(pools: Pools, live: LivePool) -> pb.GetStatusResponse:
    live.catch_up()
    live.recent.sample()
    config, engine = live.config, live.pool.engine
    state_problem = live.journal.health.problem if live.journal else ""
    problems = [
        *pools.problems.values(),
        state_problem,
        live.learner_problem,
        live.backends_problem,
    ]
    problems += live.pool.step.notes
    status = pb.GetStatusResponse(
        pool=config.name,
        capacity=config.capacity,
        capacity_source=live.pool.capacity.source,
        backends=config.backends,
        backend_addresses=live.pool.capacity.addresses,
        backends_failing=bool(live.backends_problem),
        max_per_source=config.max_per_source,
        named_tenants=len(config.tenants),
        occupancy=engine.occupancy,
        limits=live.limits,
        clock=pools.clock,
        time_us=engine.now_us,
        lease_seconds=config.lease_seconds,
        shadow=config.shadow,
        classes=_classes(live),
        learner=_learner(live),
        arrivals=engine.arrivals,
        expired=engine.expired,
        unknown_flows=engine.unknown_flows,
        pools=[each.config.name for each in pools],
        instance=pools.instance,
        api_revision=1,  # clients of version 0.2 send no sizes or tenants without it
        problems=[*filter(None, problems), *pools.gateway_problems.sentences()],
        load=engine.load,
        fair_share=config.fair_share,
        comparison=_comparison(live),
        traffic=_traffic(live),
        daemon=daemon_status(pools),
        gateways=_gateways(live),
        gateway_count=len(live.gateways.by_owner),
        freed_for_gateways=live.gateways.flows_freed,
    )
    if any(each.HasField("waits") for each in status.classes):
        status.wait_bucket_seconds.extend(BUCKET_SECONDS)
    write_policy(status, live.pool.policy)
    if config.shadow:
        gateways_fail, hour = bool(pools.gateway_problems.sentences()), live.recent.hour.rise()
        oversized = sum(hour[name, "excused"] for name in config.class_names)
        status.doubts.extend(readiness.doubts(status, gateways_fail, oversized))
        status.safe_to_enforce = not status.doubts
    status.remarks.extend(remarks(status, config.max_waiting))
    if is_unused(status):
        status.traffic.example_commands.extend(example_commands(status))
    return status


def daemon_status(pools: Pools) -> pb.DaemonStatus:
    daemon = pools.describe_daemon()
    daemon.version = _VERSION
    return daemon


def change_message(change: Change) -> pb.PolicyChange:
    return pb.PolicyChange(time_us=change.time_us, limits=change.limits, reason=change.reason)


def _comparison(live: LivePool) -> pb.Comparison | None:
    if not (latest := live.comparer.latest):
        return None
    return pb.Comparison(**msgspec.to_builtins(latest), age_seconds=live.comparer.age_seconds)


def _gateways(live: LivePool) -> Iterator[pb.GatewayStatus]:
    engine, gateways = live.pool.engine, live.gateways.by_owner
    owned = {owner: engine.owned_by(owner) for owner in gateways}
    for owner in sorted(owned, key=lambda each: (-owned[each].slots, each))[:_MOST_GATEWAYS]:
        gateway = gateways[owner]
        yield pb.GatewayStatus(
            owner=owner,
            address=gateway.address,
            connected=bool(gateway.connection),
            silent_seconds=(engine.now_us - gateway.heard_us) / MICROSECONDS,
            **owned[owner]._asdict(),
        )


def _traffic(live: LivePool) -> pb.TrafficStatus:
    recent, minute = live.recent, live.recent.minute.rise()
    return pb.TrafficStatus(
        counted_seconds=recent.counted_seconds,
        idle_seconds=recent.idle_seconds,
        stopped=recent.stopped,
        requests_per_second=recent.minute.rate(REQUESTS),
        expired_last_minute=minute[EXPIRED],
        adopted_last_minute=minute[ADOPTED],
        dropped_last_minute=minute[DROPPED],
        last_minute_seconds=recent.minute.covered_seconds,
        last_hour_seconds=recent.hour.covered_seconds,
        resumed=recent.resumed,
        calls=live.gatherer.calls,
        batches=sum(live.latency.counts),
    )


def _classes(live: LivePool) -> Iterator[pb.ClassStatus]:
    step, counts = live.pool.step, live.pool.engine.counts()
    minute, hour = live.recent.minute.rise(), live.recent.hour.rise()
    causes = map(Cause, live.pool.engine.foresee()["cause"])
    unreleased_seconds = live.recent.unreleased_seconds()
    for position, (config, cause) in enumerate(zip(live.config.classes, causes, strict=True)):
        name, count, target = config.name, counts[config.name], config.max_blocking
        rejections, requests = against_target(hour, name)
        hour_causes = {each.name.lower(): hour[name, each] for each in Cause if hour[name, each]}
        yield pb.ClassStatus(
            **{key: getattr(config, key) for key in _CLASS_SETTINGS},
            limit=live.limits[name],
            rejecting=cause.name.lower() if cause else "",
            live=count.live,
            slots=count.slots,
            shadowed=count.shadowed,
            waiting=count.waiting,
            waits=_waits(count, config.max_wait_seconds),
            admitted=count.outcomes[Outcome.ADMITTED],
            rejected=sum(count.outcomes[each] for each in REJECTIONS),
            outcomes={label: count.outcomes[each] for each, label in _CLASS_OUTCOMES.items()},
            causes={each.name.lower(): number for each, number in count.causes.items()},
            earned=count.earned,
            dropped_by_gateways=live.pool.dropped[name],
            arrival_rate=_estimate(step.arrival_rates, position),
            mean_hold_seconds=_estimate(step.mean_holds, position),
            last_minute={key: minute[name, key] for key in ("admitted", "rejected")},
            last_hour={"rejected": rejections, "requests": requests, "causes": hour_causes},
            unreleased_seconds=unreleased_seconds.get(name),
            over_target=target is not None and is_over_target(target, rejections, requests),
        )


def _waits(count: ClassCounts, max_wait_seconds: float) -> pb.WaitStatus | None:
    if not (max_wait_seconds or any(count.waits)):
        return None
    return pb.WaitStatus(
        max_wait_seconds=max_wait_seconds,
        buckets=count.waits,
        total_seconds=count.waited_seconds,
        ran_out=count.ran_out,
        callers_left=count.callers_left,
    )


def _learner(live: LivePool) -> pb.LearnerStatus:
    pool, move = live.pool, _last_move(live.pool)
    estimated = pool.step.arrival_rates or pool.step.gain is not None
    return pb.LearnerStatus(
        name=pool.config.learner,
        frozen=pool.frozen,
        steps=pool.steps_taken,
        failures=live.learner_failures,
        reason=pool.reason,
        gain=None if pool.lifted else pool.step.gain,
        last_change=change_message(move or pool.changes[0]),
        moved_seconds_ago=(pool.engine.now_us - move.time_us) / MICROSECONDS if move else None,
        slots_needed=pool.step.slots_needed or None,
        estimates_age_seconds=live.recent.estimates_age_seconds if estimated else None,
    )


def _last_move(pool: Pool) -> Change | None:
    """The history also notes what moved no limit, such as a freeze."""
    pairs = pairwise(reversed(pool.changes.latest))
    return next((change for change, before in pairs if change.limits != before.limits), None)


def _estimate(estimates: Sequence[float], position: int) -> float | None:
    return estimates[position] if estimates and math.isfinite(estimates[position]) else None
