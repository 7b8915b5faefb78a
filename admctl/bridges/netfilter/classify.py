"""The nftables commands that keep the chain `classify`: the pool's classes, and the floods to shed.

Everything that the bridge sets in the kernel expires unless it is refreshed. Floods are set
entries with a timeout, and so is the heartbeat, without which no packet is queued. So a hung bridge
fails open.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from ipaddress import ip_address, ip_network

from admctl.bridges.netfilter.floods import SAMPLES_PER_SECOND, SHED_SECONDS, Flood
from admctl.bridges.netfilter.rules import DSCP_FIELDS, Rules
from admctl.config.match import parse_network, port_range
from admctl.v1.admission_pb2 import GetMatchRulesResponse, MatchRules

HEARTBEAT_SECONDS = 0.5
_SILENCE_SECONDS = 1.6  # after which the bridge is taken to have hung

_HEADERS = {4: "ip", 6: "ip6"}
_EITHER_VERSION = "ipv4", "ipv6"
_DROPS = re.compile(r"counter dropped_(\d+) {\s*packets (\d+)")


def fill(rules: Rules, pool: GetMatchRulesResponse) -> Iterator[str]:
    """Only numbers are taken from the daemon's text, so none of it can become a command."""
    table, names = rules.table, [each.name for each in pool.classes]
    yield empty(rules)
    yield from _new_set(table, "heartbeat", "nf_proto", _SILENCE_SECONDS)
    yield f"add rule {table} classify meta nfproto != @heartbeat return"
    for position, each in enumerate(pool.classes):
        yield from _class_chain(rules, position, pool.source_prefixes)
        for version in _HEADERS:
            if match := _match(each, version):
                yield f"add rule {table} classify {match} goto class_{position}"
    yield f"add rule {table} classify goto class_{names.index(pool.default_class)}"


def heartbeat(rules: Rules) -> Iterator[str]:
    return _renew(rules.table, "heartbeat", _EITHER_VERSION)


def empty(rules: Rules) -> str:
    return f"flush chain {rules.table} classify"


def shed(rules: Rules, floods: Iterable[Flood]) -> Iterator[str]:
    by_set: defaultdict[str, list[object]] = defaultdict(list)
    for position, source in floods:
        if source:
            address = ip_address(source)
            by_set[f"shed_{position}_ipv{address.version}"].append(address)
        else:
            by_set[f"shed_{position}"] += _EITHER_VERSION
    for name, elements in by_set.items():
        yield from _renew(rules.table, name, elements)


def take_drops(rules: Rules) -> str:
    return f"reset counters table {rules.table}"


def drops_in(output: str) -> Counter[int]:
    """By class position, from what `take_drops` printed."""
    return Counter({int(position): int(count) for position, count in _DROPS.findall(output)})


def _class_chain(rules: Rules, position: int, source_prefixes: Iterable[int]) -> Iterator[str]:
    table, chain, counter = rules.table, f"class_{position}", f"dropped_{position}"
    yield from (*_new_chain(table, chain), f"add counter {table} {counter}")
    sets = {f"shed_{position}": ("nf_proto", "meta nfproto")}
    for version, everywhere, bits in zip(_HEADERS, ("0.0.0.0", "::"), source_prefixes, strict=True):
        source = f"{_HEADERS[version]} saddr & {ip_network((everywhere, bits)).netmask}"
        sets[f"shed_{position}_ipv{version}"] = f"ipv{version}_addr", source
    # The burst lets the daemon see, and learn from, the whole of a surge that soon ends.
    excess = f"limit rate over {SAMPLES_PER_SECOND}/second burst {SAMPLES_PER_SECOND} packets"
    drop = f"counter name {counter} drop"
    for name, (kind, field) in reversed(sets.items()):
        yield from _new_set(table, name, kind, SHED_SECONDS)
        yield f"add rule {table} {chain} {field} @{name} {excess} {drop}"
    yield f"add rule {table} {chain} {rules.marking(position)} accept"


def _match(rules: MatchRules, version: int) -> str:
    """Empty if no packet of this IP version can match."""
    field, shift = DSCP_FIELDS[version]
    wanted = {
        f"{field} & {63 << shift:#x}": [str(dscp << shift) for dscp in rules.dscp],
        "meta l4proto": list(map(str, rules.protocols)),
        "th sport": list(map(_ports, rules.src_ports)),
        "th dport": list(map(_ports, rules.dst_ports)),
    }
    for end, cidrs in (("saddr", rules.sources), ("daddr", rules.destinations)):
        ours = [str(each) for each in map(parse_network, cidrs) if each.version == version]
        if cidrs and not ours:
            return ""
        wanted[f"{_HEADERS[version]} {end}"] = ours
    return " ".join(
        f"{what} {{ {', '.join(values)} }}" for what, values in wanted.items() if values
    )


def _ports(text: str) -> str:
    ports = port_range(text)
    return f"{ports[0]}-{ports[-1]}" if len(ports) > 1 else str(ports[0])


def _new_chain(table: str, name: str) -> tuple[str, str]:
    return f"add chain {table} {name}", f"flush chain {table} {name}"


def _new_set(table: str, name: str, kind: str, seconds: float) -> tuple[str, str]:
    declaration = f"type {kind}; timeout {round(1000 * seconds)}ms;"
    return f"add set {table} {name} {{ {declaration} }}", f"flush set {table} {name}"


def _renew(table: str, name: str, elements: Iterable[object]) -> Iterator[str]:
    """Restart their timeouts. Only deleting does that, and deleting a missing element fails."""
    listed = ", ".join(map(str, elements))
    return (f"{verb} element {table} {name} {{ {listed} }}" for verb in ("add", "delete", "add"))
