"""Many callers' events in one call: each brings its own terms and gets its own result."""

import struct

import pytest

from admctl.core.errors import BadRequest
from admctl.core.request import RESULT, events_in, pack_request, widen, with_owner
from admctl.engine import log
from admctl.events import (
    EVENT,
    Cause,
    Op,
    Outcome,
    flow_id,
    pack_address,
    pack_event,
    tenant_id,
)
from tests.engine.model import flows_in
from tests.engine.tools import (
    BULK,
    GOLD,
    admit,
    check_consistent,
    event,
    live_ids,
    new_pool,
    release,
    requests,
    whole_log,
)


def answer(pool, *calls):
    """Each call is an event and its owner."""
    owner_ids = [pool.engine.owner_id(owner) for _, owner in calls]
    results = pool.answer(requests(b"".join(each for each, _ in calls), owner_id=owner_ids), 0)
    return list(RESULT.iter_unpack(results.tobytes()))


def test_the_record_is_these_56_bytes():
    packed = pack_event(
        *map(pack_address, ("192.0.2.1", "2001:db8::2")),
        5060,
        443,
        17,
        46,
        Op.ADOPT,
        2,
        0x0102,
        2**63 + 3,
    )
    assert EVENT.size == 56
    assert packed.hex() == (
        "00000000000000000000ffffc0000201"
        "20010db8000000000000000000000002"
        "c413" "bb01" "11" "2e" "04" "02"
        "0201000000000000"
        "0300000000000080"
    )  # fmt: skip
    pool = new_pool()
    assert pool.decide(packed).tolist() == [Outcome.ADOPTED]
    (row,) = pool.engine.state.flows[:1][["src_port", "dst_port", "protocol", "id", "heard_us"]]
    assert row.tolist() == (5060, 443, 17, 2**63 + 3, 0x0102)


def test_a_request_is_the_same_whether_packed_alone_or_widened_from_a_batch():
    fields = [(bytes([n] * 16), bytes(range(16)), 1, 2, 3, 4, 5, 6, 7, n) for n in (8, 9)]
    packed = b"".join(pack_event(*each) for each in fields)
    widened = widen(packed, struct.pack("<2I", 10, 11), struct.pack("<2Q", 12, 2**63))
    widened["owner_id"] = 13, 14
    assert widened.tobytes() == (
        with_owner(pack_request(*fields[0], 12, 10, 0), 13)
        + with_owner(pack_request(*fields[1], 2**63, 11, 0), 14)
    )
    assert events_in(widened).tobytes() == packed


def test_keys_and_tenants_have_the_same_numbers_for_ever():
    assert (flow_id(0, "a84b4c76e66710@example.com"), tenant_id("acme")) == (
        0xA32769883DEF686C,
        0xA11BDF40BB130A35,
    )
    assert (flow_id(7, ""), tenant_id("")) == (7, 0)
    assert len({flow_id(0, "a"), flow_id(1, "a"), flow_id(0, "b"), tenant_id("a")}) == 4


def test_each_event_gets_its_own_result_and_a_bad_one_fails_no_other():
    pool = new_pool("gold", {"name": "bulk", "limit": 1}, capacity=2)
    bad = event(Op.ADMIT, 9, number=3)
    results = answer(
        pool,
        (event(Op.ADMIT, 1, BULK), "east"),
        (bad, "east"),
        (event(Op.ADMIT, 2, BULK), "west"),
        (event(Op.ADMIT, 3, GOLD), "west"),
        (event(Op.ADMIT, 4, GOLD), ""),
    )
    outcome, _, fault, *_ = results.pop(1)
    assert not outcome and "only 2 classes" in pool.engine.fault_text(widen(bad)[0], fault)
    assert results == [
        (Outcome.ADMITTED, Cause.NONE, 0, 1, 1, 1, 0),
        (Outcome.REJECTED_RESERVED, Cause.LIMIT, 0, 1, 1, 1, 0),
        (Outcome.ADMITTED, Cause.NONE, 0, 0, 2, 2, 0),
        (Outcome.REJECTED_FULL, Cause.FULL, 0, 0, 2, 2, 0),
    ]
    assert [flow.owner for flow in flows_in(pool.engine).values()] == ["east", "west"]


def test_a_result_names_the_owner_that_lost_the_flow():
    pool = new_pool()
    calls = [(Op.ADMIT, "east"), (Op.RENEW, ""), (Op.RENEW, "west"), (Op.RELEASE, "")]
    results = answer(pool, *((event(op), owner) for op, owner in calls))
    assert [pool.engine.owners.names[each[-1]] for each in results] == ["", "", "east", "west"]


def test_a_batch_whose_columns_do_not_fit_is_refused_whole():
    pool = new_pool()
    with pytest.raises(BadRequest, match="`sizes` is 4 bytes long, but 2 events need 8"):
        pool.decide(event(Op.ADMIT, 1) + event(Op.ADMIT, 2), sizes=bytes(4))
    assert live_ids(pool) == []


def test_shadow_mode_keeps_the_real_load_and_how_long_refused_flows_ran():
    pool = new_pool(capacity=1, shadow=True)
    for id in (1, 2, 3):
        admit(pool, id, at=1)
    assert admit(pool, 2, at=2) == Outcome.SHADOW_REJECTED  # a retry is the same flow
    assert (pool.engine.occupancy, pool.engine.load) == (1, 3)
    release(pool, 2, at=4)
    assert (pool.engine.occupancy, pool.engine.load) == (1, 2)
    assert whole_log(pool)[["kind", "held_us", "back"]].tolist() == [
        (log.ADMITTED, 0, 0),
        (log.SHADOWED, 0, 0),
        (log.SHADOWED, 0, 0),
        (log.SHADOW_RELEASED, 3e6, 2),
    ]
    check_consistent(pool.engine)
