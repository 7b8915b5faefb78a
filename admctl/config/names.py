"""The names people use for DSCP values and IP protocols, and help with misspelt names."""

import difflib
from collections.abc import Collection, Iterable, Mapping
from itertools import islice

from admctl.core.errors import BadRequest
from admctl.events import MAX_DSCP, MAX_PROTOCOL

_CLOSE = 0.66  # the share of two names' letters that match
_SHORTEST_STEM = 3
_MOST_LISTED = 8

DSCP_NAMES = {
    **{"be": 0, "df": 0, "le": 1, "va": 44, "voice-admit": 44, "ef": 46},
    **{f"cs{selector}": 8 * selector for selector in range(8)},
    **{f"af{tier}{drop}": 8 * tier + 2 * drop for tier in (1, 2, 3, 4) for drop in (1, 2, 3)},
}
PROTOCOL_NAMES = {
    **{"icmp": 1, "igmp": 2, "ipip": 4, "tcp": 6, "udp": 17, "dccp": 33, "ipv6": 41, "rsvp": 46},
    **{"gre": 47, "esp": 50, "ah": 51, "icmp6": 58, "icmpv6": 58, "ipv6-icmp": 58, "eigrp": 88},
    **{"ospf": 89, "pim": 103, "vrrp": 112, "l2tp": 115, "sctp": 132, "udplite": 136},
}


def close_name(word: str, valid: Iterable[str]) -> str | None:
    """The name that was probably meant, if one is close: misspelt, or cut short."""
    word, names = word[:64].casefold(), {name.casefold(): name for name in valid}
    whole = [name for name in names if len(word) >= _SHORTEST_STEM and word in name]
    close = sorted(whole, key=len) or difflib.get_close_matches(word, names, n=1, cutoff=_CLOSE)
    return names[close[0]] if close else None


def hint(word: str, valid: Collection[str]) -> str:
    """A clause to follow "There is no ...;": the name that was probably meant, or what there is."""
    if close := close_name(word, valid):
        return f"the nearest is {close!r}"
    listed = ", ".join(map(repr, islice(valid, _MOST_LISTED)))
    more = len(valid) - _MOST_LISTED
    return f"choose from {listed}" + (f" and {more} more" if more > 0 else "")


def dscp_number(value: int | str) -> int:
    return _number(value, DSCP_NAMES, MAX_DSCP, "a DSCP", "EF or AF41")


def protocol_number(value: int | str) -> int:
    return _number(value, PROTOCOL_NAMES, MAX_PROTOCOL, "a protocol", "tcp or udp")


def _number(value: int | str, names: Mapping[str, int], most: int, what: str, such_as: str) -> int:
    text = str(value).strip().lower()[:64]
    number = int(text) if text.isdecimal() else names.get(text, -1)
    if not 0 <= number <= most:
        raise BadRequest(f"{text!r} is not {what}: use 0 to {most}, or a name such as {such_as}.")
    return number
