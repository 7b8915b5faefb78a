"""A class's match rules as ranges of numbers, whichever way the file spelt them."""

import ipaddress
import re
from collections.abc import Iterable
from typing import NamedTuple

from admctl.core.errors import BadRequest
from admctl.events import IPV4_PREFIX, MAX_PORT

_IPV4_FIRST = int.from_bytes(IPV4_PREFIX + bytes(4))
_IPV4_END = _IPV4_FIRST + (1 << 32)


class Match(NamedTuple):
    """For each field of a flow, the values that match. No ranges at all means any value."""

    dscp: list[range]
    protocols: list[range]
    src_ports: list[range]
    dst_ports: list[range]
    sources: list[range]
    destinations: list[range]


def single_values(numbers: Iterable[int]) -> list[range]:
    return [range(number, number + 1) for number in numbers]


def port_range(value: int | str) -> range:
    if found := re.fullmatch(r"\s*(\d{1,5})\s*(?:[-:]\s*(\d{1,5})\s*)?", str(value)):
        first, last = int(found[1]), int(found[2] or found[1])
        if first <= last <= MAX_PORT:
            return range(first, last + 1)
    raise BadRequest(
        f'{value!r} is not a port: use 0 to {MAX_PORT}, or a range such as "5060-5061".'
    )


def parse_network(cidr: str) -> ipaddress.IPv4Network | ipaddress.IPv6Network:
    try:
        return ipaddress.ip_network(cidr.strip(), strict=False)
    except ValueError:
        raise BadRequest(f"{cidr!r} is not an address or a network such as 10.0.0.0/8.") from None


def address_ranges(cidr: str) -> list[range]:
    """A network as ranges of the event record's 128-bit addresses."""
    network = parse_network(cidr)
    first = int(network.network_address) + (_IPV4_FIRST if network.version == 4 else 0)
    end = first + network.num_addresses
    if first < _IPV4_FIRST < end:
        # ::/0 means all of IPv6: not the IPv4 addresses stored inside it, nor no address at all.
        return [range(max(first, 1), _IPV4_FIRST), range(_IPV4_END, end)]
    return [range(first, end)]
