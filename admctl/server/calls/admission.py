"""The calls that gateways make. Messages in, messages out, with no transport in sight."""

from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Sequence
from functools import lru_cache, partial
from typing import Any

from admctl.config import MAX_NAME_LENGTH, check_owner
from admctl.config.names import hint
from admctl.core.errors import AdmctlError, BadRequest
from admctl.core.jit import Array
from admctl.core.request import HELD, RESULT, mark_held
from admctl.events import FORWARDED, Op, Outcome
from admctl.pool.pool import Pool
from admctl.server import batches
from admctl.server.connection import Connection
from admctl.server.gateway_problems import Problem
from admctl.server.maxima import MAX_LISTEN_SECONDS
from admctl.server.pools.gatherer import DEFERRED, Call, FrontCall, outcomes
from admctl.server.pools.held_call import HeldCall
from admctl.server.pools.live_pool import LivePool
from admctl.server.pools.registry import Pools
from admctl.server.pools.waits import Line, Mailbox
from admctl.server.tenants import number_of
from admctl.v1 import admission_pb2 as pb

_ADMIT, _RELEASE, _RENEW, _ADOPT = map(int, Op)  # an enum's members are slow to look up
_WAITING = int(Outcome.WAITING)
_CAUSE, _CLASS_ID = 1, 3  # their places in a result


def admit(pools: Pools, request: pb.AdmitRequest, call: Call) -> None:
    live, wait_seconds = pools.named(request.pool), request.wait_seconds
    record = _asking(pools, live, request, _ADMIT, wait_seconds)
    if wait_seconds and live.config.has_waits:
        HeldCall(live, record, _response_after_wait, call).ask(request.owner)
    else:
        live.gatherer.add(record, _admit_response, call, request.owner, True)


def adopt(pools: Pools, request: pb.AdoptRequest, call: Call) -> None:
    live = pools.named(request.pool)
    live.gatherer.add(_asking(pools, live, request, _ADOPT), _lease_response, call, request.owner)


def release(pools: Pools, request: pb.ReleaseRequest, call: Call) -> None:
    record = batches.from_flow(request.flow, _RELEASE, request.time_us)
    pools.named(request.pool).gatherer.add(record, _release_response, call)


def renew(pools: Pools, request: pb.RenewRequest, call: Call) -> None:
    record = batches.from_flow(request.flow, _RENEW, request.time_us)
    pools.named(request.pool).gatherer.add(record, _lease_response, call, request.owner)


def decide(pools: Pools, request: pb.DecideRequest, call: FrontCall) -> Awaitable[None] | None:
    """Answer one message of a stream."""
    line, live = call.line, pools.named(request.pool)
    if request.posted:
        release = batches.from_posted(request)
        if live.on_wall_clock and not line.is_paused:
            live.gatherer.post(release, request.owner)
            call.reply(DEFERRED)
            return None
    line.wake()
    events, packed = request.events, request.packed  # each read of `packed` is a copy
    if request.listen_seconds > 0 and not (events or packed or line.is_closed):
        mailbox = line.mailboxes.get(live.waits)
        if not (mailbox and mailbox.endings):
            seconds = min(request.listen_seconds, MAX_LISTEN_SECONDS)
            line.pause(seconds, partial(_stop_listening, pools, request, call))
            return None
    if len(events) > batches.EVENTS_PER_SLICE:
        return _decide_in_slices(pools, request, call)
    _add_batch(pools, live, request, call, *batches.from_either(events, packed, request))
    return None


async def reconcile(
    pools: Pools, requests: AsyncIterator[pb.ReconcileRequest], connection: Connection
) -> pb.ReconcileResponse:
    """`requests` must raise, not end, if the stream breaks."""
    first = await anext(requests, None)
    if first is None or not first.owner:
        raise BadRequest("Reconcile's first message must name the owner.")
    live, owner = pools.named(first.pool), first.owner
    epoch = live.pool.engine.begin_epoch()
    counts: Counter[int] = Counter()
    request: pb.ReconcileRequest | None = first
    while request is not None:
        records, named = await batches.in_slices(request.flows, request)
        if (
            request.owner not in ("", owner)
            or pools.named(request.pool or live.config.name) != live
        ):
            raise BadRequest("All of Reconcile's messages must be for one pool and one owner.")
        _number_classes(pools, live, records, named, request.class_names, False)
        records["op"] = _ADOPT
        if request.hold and live.on_wall_clock:
            mark_held(records, request.leased)
            _hear_holder(live, owner, connection)
        decided = await live.gatherer.decide(records, owner)
        counts.update({outcome: decided.count(outcome) for outcome in Outcome})
        request = await anext(requests, None)
    dropped = await live.in_stretches(live.pool.engine.drop_unheard(owner, epoch))
    return pb.ReconcileResponse(
        adopted=counts[Outcome.ADOPTED],
        dropped=dropped,
        renewed=counts[Outcome.RENEWED],
        refused=counts[Outcome.REJECTED_FULL],
        lease_seconds=live.config.lease_seconds,
    )


def watch_notices(
    pools: Pools, request: pb.WatchNoticesRequest
) -> AsyncIterator[pb.WatchNoticesResponse]:
    if not request.owner:
        raise BadRequest("WatchNotices must name the owner.")
    check_owner(request.owner)
    after = request.after if request.HasField("after") else None
    return pools.named(request.pool).gatherer.notices.watch(request.owner, after)


def class_number(pools: Pools, live: LivePool, name: str, fails_open: bool) -> int:
    """An unknown class is 0 for a caller that fails open: an error would let its flow pass."""
    classes = live.config.class_names
    if name in classes or not fails_open:
        return live.config.position(name) + 1
    cause = _no_such_class(name[:MAX_NAME_LENGTH], classes)
    pools.gateway_problems.report(Problem.UNKNOWN_CLASS, cause)
    return 0


@lru_cache(maxsize=64)
def _no_such_class(name: str, classes: tuple[str, ...]) -> str:
    return f"There is no class {name!r}; {hint(name, classes)}."


def _asking(
    pools: Pools,
    live: LivePool,
    request: pb.AdmitRequest | pb.AdoptRequest,
    op: int,
    wait_seconds: float = 0,
) -> bytes:
    class_name = request.traffic_class
    number = class_number(pools, live, class_name, request.fails_open) if class_name else 0
    tenant = number_of(name) if (name := request.tenant) else 0
    return batches.from_flow(
        request.flow, op, request.time_us, request.dscp, number, tenant, request.size, wait_seconds
    )


def _stop_listening(pools: Pools, request: pb.DecideRequest, call: FrontCall) -> None:
    try:
        live = pools.named(request.pool)
        _add_batch(pools, live, request, call, *batches.from_either([], b"", request))
    except AdmctlError as error:
        call.refuse(error)


async def _decide_in_slices(pools: Pools, request: pb.DecideRequest, call: FrontCall) -> None:
    records, named = await batches.in_slices(request.events, request)
    _add_batch(pools, pools.named(request.pool), request, call, records, named)


def _add_batch(
    pools: Pools,
    live: LivePool,
    request: pb.DecideRequest,
    call: FrontCall,
    records: Array,
    named: Sequence[str],
) -> None:
    _number_classes(pools, live, records, named, request.class_names, request.fails_open)
    owner = request.owner
    if request.hold:
        if live.on_wall_clock:
            mark_held(records, request.leased)
        _hear_holder(live, owner, call.connection)
    answer = partial(_decide_response, pools, live, owner, call.line, records)
    live.gatherer.add_batch(records, answer, call, owner)


def _hear_holder(live: LivePool, owner: str, connection: Connection) -> None:
    if live.gateways.is_using(owner, connection):
        return
    if not owner:
        raise BadRequest("A request with `hold` must name the owner.")
    check_owner(owner)
    if live.on_wall_clock:
        live.gatherer.flush()  # or what its last connection named would count for this one
        live.gateways.hear(owner, HELD, connection)


def _number_classes(
    pools: Pools,
    live: LivePool,
    records: Array,
    named: Sequence[str],
    listed: Sequence[str],
    fails_open: bool,
) -> None:
    """Give records the pool's own class numbers, whether each was `named` or all were `listed`."""
    batches.renumber(records, listed, live.config)
    if any(named):
        numbers = {name: class_number(pools, live, name, fails_open) for name in {*named} - {""}}
        batches.set_classes(records, named, numbers)


def _decide_response(
    pools: Pools,
    live: LivePool,
    owner: str,
    line: Line,
    requests: Array,
    pool: Pool,
    results: bytes,
) -> bytes:
    lease_seconds, last_notice = (
        pool.config.lease_seconds,
        live.gatherer.notices.latest.get(owner, 0),
    )
    mailbox = line.mailboxes.get(live.waits)
    is_plain = len(results) == RESULT.size and not results[_CAUSE] and results[0] != _WAITING
    if is_plain and not (mailbox and (mailbox.tickets or mailbox.endings)):
        return _lone_response(results[0], lease_seconds, pools.instance, last_notice)
    decided, causes = outcomes(results), results[_CAUSE :: RESULT.size]
    any_refused = causes.count(0) < len(causes)
    response = pb.DecideResponse(
        outcomes=decided,
        causes=causes if any_refused else b"",
        retry_after_seconds=pool.retry_after.for_each(results) if any_refused else b"",
        lease_seconds=lease_seconds,
        instance=pools.instance,
        last_notice=last_notice,
    )
    if _WAITING in decided:
        mailbox = mailbox or Mailbox(live.waits, line)
        response.tickets.extend(mailbox.expect(requests, results))
    if mailbox:
        response.still_waiting = len(mailbox.tickets)
        for ticket, result, waited_seconds, _ in mailbox.take():
            response.ended.add(
                ticket=ticket,
                outcome=result[0],
                cause=result[_CAUSE],
                waited_seconds=waited_seconds,
                retry_after_seconds=pool.retry_after.for_one(result),
            )
    return response.SerializeToString()


# Single calls get the same few responses over and over, so each is serialised once.


@lru_cache(maxsize=1 << 10)
def _lone_response(outcome: int, lease_seconds: float, instance: int, last_notice: int) -> bytes:
    return pb.DecideResponse(
        outcomes=bytes([outcome]),
        lease_seconds=lease_seconds,
        instance=instance,
        last_notice=last_notice,
    ).SerializeToString()


def _admit_response(pool: Pool, result: bytes) -> bytes:
    engine = pool.engine
    class_name = engine.classes.names.get(result[_CLASS_ID], "")
    response = _explained(result, class_name, engine.config.lease_seconds)
    return response + _retry_after(pool.retry_after.for_one(result)) if result[_CAUSE] else response


def _response_after_wait(pool: Pool, result: bytes, waited_seconds: float) -> bytes:
    waited = pb.AdmitResponse(waited_seconds=waited_seconds).SerializeToString()
    return _admit_response(pool, result) + waited


def _lease_response(pool: Pool, result: bytes) -> bytes:
    return _brief(result[0], pool.engine.config.lease_seconds)


def _release_response(_: Pool, result: bytes) -> bytes:
    return _brief(result[0], 0)


@lru_cache(maxsize=1 << 14)
def _explained(result: bytes, class_name: str, lease_seconds: float) -> bytes:
    outcome, cause, _, _, occupancy, limit, _ = RESULT.unpack(result)
    # Messages merge when they are joined. While a pool fills, only this part is new.
    changing = pb.AdmitResponse(occupancy=occupancy).SerializeToString()
    return _decision(outcome, cause, class_name, limit, lease_seconds) + changing


@lru_cache(maxsize=1 << 10)
def _decision(outcome: Any, cause: Any, class_name: str, limit: int, lease_seconds: float) -> bytes:
    return pb.AdmitResponse(
        admitted=outcome in FORWARDED,
        outcome=outcome,
        traffic_class=class_name,
        limit=limit,
        lease_seconds=lease_seconds,
        cause=cause,
    ).SerializeToString()


@lru_cache
def _retry_after(seconds: int) -> bytes:
    return pb.AdmitResponse(retry_after_seconds=seconds).SerializeToString()


@lru_cache(maxsize=1 << 10)
def _brief(outcome: Any, lease_seconds: float) -> bytes:
    """An AdoptResponse has the same fields, and a ReleaseResponse the first."""
    return pb.RenewResponse(outcome=outcome, lease_seconds=lease_seconds).SerializeToString()
