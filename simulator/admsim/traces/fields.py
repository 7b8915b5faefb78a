"""The cells that say which flow a record is about, as the event record's fields."""

import re
from collections.abc import Callable
from typing import Any

from admctl.config.names import dscp_number, protocol_number
from admctl.errors import BadRequest
from admctl.events import MAX_PORT, pack_address
from admsim.traces.cells import Cells, Coded

FIVE_TUPLE = ("src_ip", "dst_ip", "src_port", "dst_port", "protocol")

_DECIMAL = re.compile(r"\d+(\.\d*)?([eE][+-]?\d+)?")
_HEXADECIMAL = re.compile(r"0x[0-9a-fA-F]{1,4}")
# nfdump's port for ICMP.
_ICMP_TYPE_AND_CODE = re.compile(r"([01]?\d?\d|2[0-4]\d|25[0-5])\.([1-9]\d?)", re.ASCII)


def _whole(text: str) -> str:
    """A spreadsheet may have made 443.0 or 4.43E+02 of 443. Empty is 0, as in a request."""
    if _DECIMAL.fullmatch(text) and float(text).is_integer():
        return str(int(float(text)))
    return str(int(text, 16)) if _HEXADECIMAL.fullmatch(text) else text or "0"


def _port(text: str) -> int:
    if icmp := _ICMP_TYPE_AND_CODE.fullmatch(text):
        return int(icmp[1]) << 8 | int(icmp[2])
    return _at_most(MAX_PORT, "a port", text)


def _at_most(most: int, what: str, text: str) -> int:
    whole = _whole(text)
    if whole.isdecimal() and float(whole) <= most:
        return int(whole)
    raise BadRequest(f"{text[:64]!r} is not {what}: use 0 to {most}.")


_PARSERS: dict[str, tuple[Callable[[str], Any], str]] = {
    "src_ip": (pack_address, "V16"),
    "dst_ip": (pack_address, "V16"),
    "src_port": (_port, "u2"),
    "dst_port": (_port, "u2"),
    "protocol": (lambda text: protocol_number(_whole(text)), "u1"),
    "dscp": (lambda text: dscp_number(_whole(text)), "u1"),
    "tos": (lambda text: _at_most(255, "a ToS byte", text) >> 2, "u1"),
}


def read_fields(cells: Cells) -> dict[str, Coded]:
    """Those that the file has. A ToS byte stands in for a missing DSCP."""
    fields = {
        field: cells.decode(field, *parser)
        for field, parser in _PARSERS.items()
        if cells.has(field)
    }
    if "tos" in fields:
        fields.setdefault("dscp", fields.pop("tos"))
    return fields
