"""The calls that gateways make. Messages in, messages out, with no transport in sight."""

from collections import Counter
from collections.abc import AsyncIterator
from typing import Any

from admctl.errors import BadRequest
from admctl.events import FORWARDED, Op, Outcome
from admctl.server import batches
from admctl.server.pacing import pause
from admctl.server.pools.live_pool import LivePool
from admctl.server.pools.registry import Pools
from admctl.v1 import admission_pb2 as pb

_SWEEPS_PER_SLICE = 16


async def admit(pools: Pools, request: pb.AdmitRequest) -> pb.AdmitResponse:
    live = pools.named(request.pool)
    outcome = _seat(live, request, Op.ADMIT)
    engine = live.pool.engine
    class_name = engine.last_class
    return pb.AdmitResponse(
        admitted=outcome in FORWARDED,
        outcome=outcome,
        traffic_class=class_name,
        occupancy=engine.occupancy,
        limit=live.limits.get(class_name, 0),  # a live flow's class may have been removed
        lease_seconds=live.config.lease_seconds,
    )


async def adopt(pools: Pools, request: pb.AdoptRequest) -> pb.AdoptResponse:
    live = pools.named(request.pool)
    outcome = _seat(live, request, Op.ADOPT)
    return pb.AdoptResponse(outcome=outcome, lease_seconds=live.config.lease_seconds)


async def release(pools: Pools, request: pb.ReleaseRequest) -> pb.ReleaseResponse:
    event = batches.from_flow(request.flow, Op.RELEASE, request.time_us)
    return pb.ReleaseResponse(outcome=_decide_one(pools.named(request.pool), event, ""))


async def renew(pools: Pools, request: pb.RenewRequest) -> pb.RenewResponse:
    live = pools.named(request.pool)
    event = batches.from_flow(request.flow, Op.RENEW, request.time_us)
    outcome = _decide_one(live, event, request.owner)
    return pb.RenewResponse(outcome=outcome, lease_seconds=live.config.lease_seconds)


async def decide(pools: Pools, request: pb.DecideRequest) -> pb.DecideResponse:
    """Answer one message of a stream."""
    packed = await batches.from_either(request.events, request.packed)
    live = pools.named(request.pool)
    return pb.DecideResponse(
        outcomes=live.decide(packed, request.owner, request.class_names),
        lease_seconds=live.config.lease_seconds,
        instance=pools.instance,
    )


async def reconcile(
    pools: Pools, requests: AsyncIterator[pb.ReconcileRequest]
) -> pb.ReconcileResponse:
    """`requests` must raise, not end, if the stream breaks."""
    first = await anext(requests, None)
    if first is None or not first.owner:
        raise BadRequest("Reconcile's first message must name the owner.")
    live, owner = pools.named(first.pool), first.owner
    epoch = live.pool.engine.begin_epoch()
    outcomes: Counter[int] = Counter()
    request: pb.ReconcileRequest | None = first
    while request is not None:
        packed = batches.as_adoptions(await batches.from_either(request.flows, request.packed))
        if (
            request.owner not in ("", owner)
            or pools.named(request.pool or live.config.name) != live
        ):
            raise BadRequest("All of Reconcile's messages must be for one pool and one owner.")
        decided = live.decide(packed, owner, request.class_names)
        outcomes.update({outcome: decided.count(outcome) for outcome in Outcome})
        request = await anext(requests, None)
    return pb.ReconcileResponse(
        adopted=outcomes[Outcome.ADOPTED],
        dropped=await _drop_unheard(live, owner, epoch),
        renewed=outcomes[Outcome.RENEWED],
        refused=outcomes[Outcome.REJECTED_FULL],
        lease_seconds=live.config.lease_seconds,
    )


def _seat(live: LivePool, request: pb.AdmitRequest | pb.AdoptRequest, op: Op) -> Any:
    class_name = request.traffic_class
    class_number = live.config.position(class_name) + 1 if class_name else 0
    event = batches.from_flow(request.flow, op, request.time_us, request.dscp, class_number)
    return _decide_one(live, event, request.owner)


def _decide_one(live: LivePool, event: bytes, owner: str) -> Any:
    """The outcome, as the plain integer that protobuf takes."""
    try:
        return live.decide(event, owner)[0]
    except BadRequest as error:
        raise type(error)(str(error).replace("Event 1 of 1", "The request")) from None


async def _drop_unheard(live: LivePool, owner: str, epoch: int) -> int:
    total = 0
    for sweep, dropped in enumerate(live.pool.engine.drop_unheard(owner, epoch), 1):
        total += dropped
        live.commit()
        if dropped or sweep % _SWEEPS_PER_SLICE == 0:
            await pause()
    return total
