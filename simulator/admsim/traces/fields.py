"""The cells that describe a flow: the event record's fields, its size and its source."""

import re
from collections.abc import Callable, Mapping
from typing import Any, Literal

import numpy as np

from admctl.config import MAX_CAPACITY, PoolConfig
from admctl.config.names import DSCP_NAMES, dscp_number, protocol_number
from admctl.core.errors import BadRequest
from admctl.core.jit import Array
from admctl.events import IPV4_PREFIX, MAX_DSCP, MAX_PORT, NO_ADDRESS, pack_address, tenant_id
from admsim.traces import protocols
from admsim.traces.cells import THOUSANDS, Cells, Coded
from admsim.traces.errors import TraceError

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
    "dscp": (lambda text: dscp_number(_whole(text)), "u1"),
}


def read_fields(cells: Cells) -> dict[str, Coded]:
    """Those that the file has. A ToS byte stands in for a missing DSCP."""
    fields = {
        field: cells.decode(field, *parser)
        for field, parser in _PARSERS.items()
        if cells.has(field)
    }
    if cells.has("protocol"):
        fields["protocol"] = _protocols(cells)
    if cells.has("tos") and "dscp" not in fields:
        fields["dscp"] = _dscp_from_tos(cells)
    return fields


def read_sizes(cells: Cells) -> Array | None:
    """In slots. 0, or an empty cell, is the class's own size."""
    if not cells.has("size"):
        return None

    def parse(text: str) -> int:
        if cells.source.separator == ";" and re.fullmatch(THOUSANDS, text):
            raise BadRequest(f"{text[:64]!r} may have a point for its thousands: write it without.")
        return _at_most(MAX_CAPACITY, "a whole number of slots", text)

    return cells.decode("size", parse, np.uint32).expanded()


def read_sources(cells: Cells, fields: Mapping[str, Coded], pool: PoolConfig) -> Array | None:
    """A number for each tenant, or else for each source address's prefix; 0 for neither."""
    sources = None
    if "src_ip" in fields and pool.counts_sources:
        addresses, codes = fields["src_ip"]
        numbers: dict[object, int] = {}
        prefixes = (_prefix(address, *pool.source_prefixes) for address in addresses.tolist())
        numbered = [each and numbers.setdefault(each, len(numbers) + 1) for each in prefixes]
        sources = np.array(numbered, np.uint64)[codes]
    if cells.has("tenant"):
        tenants = _tenants(cells, pool)
        sources = tenants if sources is None else np.where(tenants, tenants, sources)
    return sources


def _tenants(cells: Cells, pool: PoolConfig) -> Array:
    """The daemon's own numbers are slower to work out, and only named tenants need them."""
    if pool.tenants:
        return cells.decode("tenant", tenant_id, np.uint64).expanded()
    # The top bit keeps tenants apart from the addresses' small numbers.
    return cells.select(f"if(tenant IS NULL, 0, hash(tenant) | {1 << 63}::UBIGINT)::UBIGINT")


def _prefix(address: bytes, ipv4_bits: int, ipv6_bits: int) -> tuple[int, int] | Literal[0]:
    if address == NO_ADDRESS:
        return 0
    dropped = 32 - ipv4_bits if address.startswith(IPV4_PREFIX) else 128 - ipv6_bits
    return dropped, int.from_bytes(address) >> dropped


def _protocols(cells: Cells) -> Coded:
    """A name that a person typed may be a typo. One that a collector wrote is only rare."""
    numbers, unknown = protocols.NUMBERS | {"ipip": cells.format.ipip}, []

    def number(text: str) -> int:
        name = _whole(text).lower()
        if name in numbers or name.isdecimal() or cells.format.is_generic:
            return protocol_number(numbers.get(name, name))
        unknown.append(repr(text[:20]))
        return protocols.UNKNOWN

    coded = cells.decode("protocol", number, "u1")
    if unknown:
        some = ", ".join(sorted(unknown)[:5])
        cells.notes.append(f"Unknown protocols count as {protocols.UNKNOWN}: {some}.")
    return coded


def _dscp_from_tos(cells: Cells) -> Coded:
    values, codes = cells.decode("tos", lambda text: _at_most(255, "a ToS byte", text), "u1")
    in_doubt = cells.format.may_hold_dscp_as_tos and "tos" not in cells.layout.stated.columns
    if not in_doubt or not 0 < values.max() <= MAX_DSCP:
        return Coded(values >> 2, codes)
    # Only one reading is likely if the other gives code points that no standard names.
    as_dscp, as_tos = ({*each.tolist()} <= {*DSCP_NAMES.values()} for each in (values, values >> 2))
    name = cells.name("tos")
    if as_dscp == as_tos:
        raise TraceError(
            f"{cells.source.path}: {name} goes no higher than {values.max()}, so it may hold DSCP "
            f"values, as it does under tos_encode_as_dscp. If so, add --column dscp={name}; "
            f"if it holds ToS bytes, --column tos={name}."
        )
    if as_dscp:
        cells.notes.append(f"{name} is read as DSCP values, as tos_encode_as_dscp writes it.")
    return Coded(values if as_dscp else values >> 2, codes)
