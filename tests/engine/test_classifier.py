from ipaddress import ip_address, ip_network
from random import Random

import pytest

from admctl.events import Op
from tests.engine import tools
from tests.engine.tools import admit, new_pool


def class_of(pool, **fields):
    admit(pool, **fields)
    return tools.class_of(pool, tools.event(Op.RELEASE, **fields))


@pytest.mark.parametrize(
    ("rule", "matching", "others"),
    [
        ({"dscp": ["EF", 44]}, {"dscp": [46, 44]}, {"dscp": [0, 45, 63]}),
        ({"protocols": ["UDP", 132]}, {"protocol": [17, 132]}, {"protocol": [0, 6, 255]}),
        ({"dst_ports": ["5060-5061"]}, {"dst_port": [5060, 5061]}, {"dst_port": [5059, 5062]}),
        ({"src_ports": [65535]}, {"src_port": [65535]}, {"dst_port": [65535]}),
        (
            {"sources": ["10.0.0.0/8"]},
            {"src": ["10.0.0.0", "10.255.255.255"]},
            {"src": ["9.255.255.255", "11.0.0.0", "::a00:1", ""], "dst": ["10.0.0.1"]},
        ),
        (
            {"destinations": ["2001:db8::/32", "192.0.2.7"]},
            {"dst": ["2001:db8::", "2001:db8:ffff::1", "192.0.2.7"]},
            {"dst": ["2001:db9::", "192.0.2.8"]},
        ),
        ({"sources": ["0.0.0.0/0"]}, {"src": ["0.0.0.0", "255.1.1.1"]}, {"src": ["::1", ""]}),
        ({"sources": ["::/0"]}, {"src": ["::1", "ffff:" * 7 + "ffff"]}, {"src": ["10.0.0.1", ""]}),
    ],
)
def test_a_rule_matches_exactly_its_values(rule, matching, others):
    pool = new_pool({"name": "gold", **rule}, "bulk")
    for expected, cases in (("gold", matching), ("bulk", others)):
        for field, values in cases.items():
            assert {class_of(pool, **{field: value}) for value in values} == {expected}


def test_a_class_with_no_rules_is_chosen_only_by_name_or_default():
    pool = new_pool("named", "usual", {"name": "voice", "dscp": [46]}, default_class="usual")
    assert class_of(pool) == "usual"
    assert class_of(pool, dscp=46) == "voice"
    assert class_of(pool, dscp=46, number=1) == "named"


def test_the_sixty_fourth_class_can_match():
    classes = [{"name": f"dscp {dscp}", "dscp": [dscp]} for dscp in range(64)]
    assert class_of(new_pool(*classes, default_class="dscp 0"), dscp=63) == "dscp 63"


@pytest.mark.parametrize("seed", range(5))
def test_the_first_class_whose_every_key_matches_wins(seed):
    random = Random(seed)
    networks = ["10.0.0.0/8", "10.1.0.0/16", "10.1.1.1/32", "8000::/1", "fd00::/64", "fd00::/120"]
    addresses = ["10.1.1.1", "10.1.2.2", "10.9.9.9", "8.8.8.8", "fd00::1", "fd00::1:0", "fe80::1"]
    choices = {"dscp": [0, 8, 46], "dst_ports": [53, 80, 443], "sources": networks}

    def random_rule():
        keys = random.sample(list(choices), random.randint(1, 3))
        return {key: random.sample(choices[key], random.randint(1, 2)) for key in keys}

    def matches(rule, dscp, dst_port, src):
        return (
            dscp in rule.get("dscp", [dscp])
            and dst_port in rule.get("dst_ports", [dst_port])
            and any(ip_address(src) in ip_network(each) for each in rule.get("sources", [src]))
        )

    rules = [{"name": str(position), **random_rule()} for position in range(8)]
    pool = new_pool(*rules, "rest")
    for _ in range(200):
        values = map(random.choice, (choices["dscp"], choices["dst_ports"], addresses))
        flow = dict(zip(("dscp", "dst_port", "src"), values, strict=True))
        expected = next((rule["name"] for rule in rules if matches(rule, **flow)), "rest")
        assert class_of(pool, **flow) == expected
