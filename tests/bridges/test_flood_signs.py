"""What counts as a flood. Every decision is of class 1, and time stands still unless given."""

from ipaddress import ip_address

from admctl.bridges.netfilter.floods import Flood, Floods
from admctl.client import Decision, Flow
from admctl.events import Cause, Outcome

ADMITTED = Decision(True, Outcome.ADMITTED)
SHADOWED = Decision(True, Outcome.SHADOW_REJECTED, cause=Cause.LIMIT)
NO_DAEMON = Decision(False, None, fallback=True)
NO_ROOM, OVER_SHARE = (
    Decision(False, Outcome.REJECTED_RESERVED, cause=cause)
    for cause in (Cause.LIMIT, Cause.FAIR_SHARE)
)


def notice(floods, decisions, source="192.0.2.7", now=0):
    return floods.detect(1, [(Flow(source).identity(), each) for each in decisions], now)


def test_a_class_is_shed_once_in_each_period_in_which_it_floods():
    floods = Floods([32, 128])
    assert notice(floods, 255 * [NO_ROOM]) == set()
    assert notice(floods, [NO_ROOM]) == {Flood(1)}
    assert notice(floods, 1000 * [NO_ROOM], now=0.4) == set()
    assert notice(floods, 256 * [NO_ROOM], now=0.5) == {Flood(1)}


def test_a_source_is_shed_alone_and_by_its_prefix():
    floods = Floods([24, 64])
    for source, network in (("192.0.2.7", "192.0.2.0"), ("2001:db8::7", "2001:db8::")):
        assert notice(floods, 1000 * [OVER_SHARE], source) == {Flood(1, ip_address(network).packed)}


def test_overload_is_no_flood_while_one_flow_in_ten_gets_in():
    for refusal in (NO_ROOM, OVER_SHARE):
        assert notice(Floods([32, 128]), 1000 * [ADMITTED, *9 * [refusal]]) == set()


def test_slow_refusals_never_add_up_to_a_flood():
    floods = Floods([32, 128])
    assert not any(notice(floods, 20 * [OVER_SHARE, NO_ROOM], now=now) for now in range(100))


def test_only_the_daemons_real_refusals_count():
    assert notice(Floods([32, 128]), 1000 * [SHADOWED, NO_DAEMON]) == set()
