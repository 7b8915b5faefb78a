"""Flows as people type and read them."""

import re

from admctl.config.names import PROTOCOL_NAMES, protocol_number
from admctl.errors import BadRequest
from admctl.events import MAX_PORT
from admctl.v1 import admission_pb2 as pb

_PROTOCOLS = {number: name for name, number in reversed(PROTOCOL_NAMES.items())}


def parse_flow(source: str, destination: str, protocol: str, id_: int) -> pb.Flow:
    (src_ip, src_port), (dst_ip, dst_port) = _parse(source), _parse(destination)
    return pb.Flow(
        src_ip=src_ip,
        dst_ip=dst_ip,
        src_port=src_port,
        dst_port=dst_port,
        protocol=protocol_number(protocol or 0),
        id=id_,
    )


def endpoint(address: str, port: int) -> str:
    if not port:
        return address
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"


def protocol_name(number: int) -> str:
    return _PROTOCOLS.get(number, str(number or ""))


def _parse(text: str) -> tuple[str, int]:
    found = re.fullmatch(r"(?:\[(.*)\]|([^:]*))(?::([^:]*))?", text.strip())
    if not found:
        return text.strip(), 0  # IPv6, with no port
    port = found[3] or "0"
    if not (port.isdecimal() and len(port) <= 5 and int(port) <= MAX_PORT):
        raise BadRequest(f"{port!r} in {text!r} is not a port: use 0 to {MAX_PORT}.")
    return found[1] or found[2] or "", int(port)
